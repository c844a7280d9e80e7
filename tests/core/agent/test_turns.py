"""The contract that every loop keeps."""

import asyncio
from itertools import groupby

import pytest
from msgspec.structs import replace

from cordis import CordisError
from cordis.loader import LOADER
from dsh.core.agent import AGENT_CREATED, AGENT_REQUEST, AGENTS, PRE_STEP, REQUEST_ERROR, TURN_STOPPING, Reject
from dsh.core.llm import LLM_STREAM, Source, Text, text_of
from dsh.core.prompt import PROMPT, PROMPT_ASSEMBLE, Section
from dsh.core.session import SESSION_EVENT, SESSIONS, SessionError
from dsh.core.session import events as log
from dsh.core.tools import TOOLS, Call, Result, tool
from dsh.testing import Step
from loops import LOOPS

PLUGIN = Source("plugin", "test")
PING = Step(calls=[("ping", {})])


@pytest.fixture(params=LOOPS)
async def app(boot, request):
    """With `ping`, and `hang`, which waits for `app.release`."""
    app = await boot(LOOPS[request.param])
    app.loop_row = request.param
    app.hanging, app.release = asyncio.Event(), asyncio.Event()

    @tool
    async def ping() -> str:
        return "pong"

    @tool(parallel=True)
    async def hang(call: Call) -> str:
        app.hanging.set()
        try:
            await app.release.wait()
        except asyncio.CancelledError:
            return "got this far"
        return "released"

    for each in (ping, hang):
        app[TOOLS].register(app.ctx, each)
    return app


def said(agent):
    """What people and plugins said, by turn and step."""
    places, place = [], None
    for event in agent.session.events():
        place = log.STEP_START.match(event) or place
        if (user := log.USER_MESSAGE.match(event)) and user.message.source.kind != "fact":
            places.append((place.turn, place.step, text_of(user.message.content).rpartition("]] ")[2]))
    return places


async def test_a_turn_passes_its_extension_points_in_order(app):
    order = []

    def note(name):
        return lambda payload, next: order.append(name) or next()

    for event in (PROMPT_ASSEMBLE, PRE_STEP, AGENT_REQUEST, LLM_STREAM):
        app.ctx.on(event, note(event.name))
    app.ctx.on(TURN_STOPPING, lambda turn: order.append("agent/turn-stopping"))
    core = {kind.name for kind in vars(log).values() if isinstance(kind, log.EventType)}
    app.ctx.on(SESSION_EVENT, lambda logged: order.append(logged.event.type) if logged.event.type in core else None)
    await app.run(PING, Step(text="Done."))
    assert [name for name, _ in groupby(order)] == [
        "turn/start", "system-prompt/assemble", "agent/pre-step", "step/start", "user/message", "agent/request",
        "request/header", "llm/stream", "assistant/message", "tool/call", "tool/result", "step/end",
        "system-prompt/assemble", "agent/pre-step", "step/start", "agent/request", "llm/stream", "assistant/chunk",
        "assistant/message", "step/end", "agent/turn-stopping", "turn/end",
    ]  # fmt: skip


async def test_pre_step_can_rewrite_input(app):
    async def shout(proposal, next):
        return [replace(message, content=[*message.content, Text("PLEASE")]) for message in await next()]

    app.ctx.on(PRE_STEP, shout)
    run = await app.run(Step(text="Yes."))
    assert run.requests[0].history[-1].text.endswith("PLEASE")
    assert run.agent.inbox.waiting() == []


@pytest.mark.parametrize(("decision", "kind"), [(Reject("Not that."), "blocked"), ([], "completed")])
async def test_rejected_or_emptied_input_is_consumed_without_a_request(app, decision, kind):
    app.ctx.on(PRE_STEP, lambda proposal, next: asyncio.sleep(0, decision))
    run = await app.run(Step(text="Unheard."))
    assert (run.reason.kind, run.requests, run.agent.inbox.waiting()) == (kind, [], [])


async def test_input_survives_a_failure_before_its_step(app):
    broken = await app.mount(lambda ctx: ctx.on(PROMPT_ASSEMBLE, lambda agent, next: 1 / 0), name="broken")
    run = await app.run(Step(text="At last."))
    assert (run.reason.kind, run.reason.message) == ("error", "ZeroDivisionError: division by zero (in plugin broken)")
    await broken.fiber.dispose()
    run.agent.wake()
    await run.agent.idle()
    assert run.text == "At last."


async def test_a_stopping_listener_extends_the_turn_by_steering(app):
    app.ctx.once(TURN_STOPPING, lambda turn: turn.agent.steer("Check again.", PLUGIN) and None)
    run = await app.run(Step(text="Done?"), Step(text="Done."), prompt="go")
    assert (said(run.agent), run.text) == ([(1, 1, "go"), (1, 2, "Check again.")], "Done.")


async def test_a_result_can_conclude_the_turn(app):
    app[TOOLS].register(app.ctx, tool(lambda: Result([Text("Bye.")], concludes=True), name="leave"))
    run = await app.run(Step(calls=[("leave", {})]), Step(text="Unheard."))
    assert (run.reason.kind, len(run.requests)) == ("completed", 1)


async def test_cut_off_calls_never_run_and_are_retried_only_so_often(app):
    run = await app.run(*[Step(calls=[("ping", {})], truncated=True)] * 5)
    assert [result.code for result in run.results] == ["TRUNCATED"] * 3
    assert run.reason.kind == "max-tokens"


async def test_a_failed_request_commits_no_reply_and_leaves_the_agent_usable(app):
    failed = await app.run(Step(text="No.", faults=["400"]))
    assert (failed.reason.kind, failed.logged(log.ASSISTANT_MESSAGE)) == ("error", [])
    app.ctx.on(REQUEST_ERROR, lambda failure, next: asyncio.sleep(0, not failure.earlier))
    retried = await app.run(Step(text="Yes.", faults=["400"]))
    assert (retried.text, len(retried.logged(log.STEP_START))) == ("Yes.", 1)


async def test_the_lanes_feed_the_next_step_and_the_next_turn(app):
    agent = await app.agent()
    agent.inject("quiet", PLUGIN)
    assert agent.status == "idle"
    agent.followup(app.script(Step(calls=[("hang", {})]), Step(text="One."), Step(text="Two.")) + " first")
    await app.hanging.wait()
    agent.followup("second")
    agent.followup("third")
    agent.steer("steered")
    agent.inject("injected", PLUGIN)
    app.release.set()
    await agent.idle()
    assert said(agent) == [
        (1, 1, "quiet"), (1, 1, "first"), (1, 2, "steered"), (1, 2, "injected"), (2, 1, "second"), (3, 1, "third"),
    ]  # fmt: skip


async def test_waiting_input_survives_a_restart(app):
    agent = await app.agent()
    agent.followup(app.script(Step(calls=[("hang", {})])))
    await app.hanging.wait()
    agent.followup("queued")
    agent = await app.resume()
    assert (agent.status, [text_of(message.content) for message in agent.inbox.waiting()]) == ("idle", ["queued"])
    agent.wake()
    await agent.idle()
    assert said(agent)[-1] == (2, 1, "queued")


@pytest.mark.parametrize("keep", [False, True])
async def test_cancelling_during_tools_answers_every_call(app, keep):
    agent = await app.agent()
    agent.followup(app.script(Step(calls=[("ping", {}), ("hang", {}), ("ping", {}), ("ping", {})])))
    await app.hanging.wait()
    agent.followup("queued")
    agent.cancel("user", keep_inbox=keep)
    assert await agent.idle() == log.EndReason("aborted", "user")
    results = list(agent.session.all(log.TOOL_RESULT))
    assert [result.code for result in results] == [None, "ABORTED", *["ABORTED_BEFORE_DISPATCH"] * 2]
    assert "got this far" in text_of(results[1].message.content)
    assert len(list(agent.session.all(log.TOOL_CALL))) == 4
    assert (
        agent.session.last_seq(log.TOOL_RESULT)
        < agent.session.last_seq(log.STEP_END)
        < agent.session.last_seq(log.TURN_END)
    )
    assert len(agent.inbox.waiting()) == keep


async def test_cancelling_mid_stream_keeps_the_text_and_no_calls(app):
    agent, chunk = await app.agent(), app.expect(log.ASSISTANT_CHUNK)
    agent.followup(app.script(Step(reasoning="Hm.", text="word " * 200, calls=[("ping", {})], faults=["stall"])))
    await chunk
    await app.model.stalled()
    agent.cancel()
    agent.followup(app.script(Step(text="A fresh turn.")))
    assert (await agent.idle()).kind == "completed"
    partial, fresh = agent.session.all(log.ASSISTANT_MESSAGE)
    assert (partial.interrupted, partial.message.calls, partial.message.content[0].text) == (True, [], "Hm.")
    assert text_of(fresh.message.content) == "A fresh turn."


async def test_cancelling_an_idle_agent_does_not_touch_its_next_turn(app):
    (await app.agent()).cancel()
    assert (await app.run(Step(text="Fine."))).reason.kind == "completed"


async def test_an_agents_scope_is_its_own_and_ends_with_it(app):
    mine, other, heard = await app.new_agent(), await app.new_agent(), []
    app[TOOLS].register(mine.ctx, tool(lambda: "shadowed", name="ping"))
    app[PROMPT].section(mine.ctx, Section("private", "Only for me."))
    mine.ctx.on(SESSION_EVENT, lambda logged: heard.append(logged.session.id))
    runs = [await app.run(PING, Step(text="Done."), agent=agent) for agent in (mine, other)]
    assert [run.results[0].text for run in runs] == ["shadowed", "pong"]
    assert [b"Only for me." in run.requests[0].raw for run in runs] == [True, False]
    assert set(heard) == {mine.id}
    await mine.dispose()
    assert not [
        each for name in app.ctx.bus.events() for each in app.ctx.bus.listeners(name) if each.ctx.scope == mine.id
    ]


async def test_masks_intersect_and_hide_global_tools_from_schemas_and_execution(app):
    agent = await app.agent()
    app[TOOLS].mask(agent.ctx, allow=["ping", "hang"])
    app[TOOLS].mask(agent.ctx, deny=["ping"])
    app[TOOLS].register(agent.ctx, tool(lambda: "mine", name="own"))
    run = await app.run(PING, Step(text="Done."))
    assert [each["name"] for each in run.requests[0].body["tools"]] == ["hang", "own"]
    assert run.results[0].code == "UNKNOWN_TOOL"


async def test_creation_is_all_or_nothing(app, workspace):
    app.ctx.on(AGENT_CREATED, lambda agent: 1 / 0)
    session = app[SESSIONS].create(str(workspace))
    listeners = len(app.ctx.bus.listeners(SESSION_EVENT.name))
    with pytest.raises(ZeroDivisionError):
        await app[AGENTS].create(session, lambda agent: agent.ctx.on(SESSION_EVENT, print))
    assert (list(app[AGENTS]), len(app.ctx.bus.listeners(SESSION_EVENT.name))) == ([], listeners)
    assert app[SESSIONS].resume(session.id).id == session.id


async def test_disposal_drains_the_turn_before_it_releases_the_session(app):
    agent = await app.agent()
    agent.followup(app.script(Step(calls=[("hang", {})])))
    await app.hanging.wait()
    await agent.dispose()
    assert app[SESSIONS].resume(agent.id).last(log.TURN_END).reason == log.EndReason("aborted", "closed")
    with pytest.raises(CordisError, match="has been closed"):
        agent.followup("too late")


async def test_an_agent_and_its_inbox_outlive_a_reload_of_the_loop(app):
    agent = await app.agent()
    agent.followup(app.script(Step(calls=[("hang", {})])))
    await app.hanging.wait()
    agent.followup(app.script(Step(text="On the new loop.")))
    await app[LOADER].mounts[app.loop_row].fiber.restart()
    await agent.idle()
    assert [(end.reason.kind, end.reason.cause) for end in agent.session.all(log.TURN_END)] == [
        ("aborted", "reload"), ("completed", ""),
    ]  # fmt: skip


async def test_a_long_turn_is_compacted_and_resumes(app, home):
    app.model.window = 8000
    (home / "settings.yml").write_text(
        "providers: {deepseek-official: {models: {deepseek-flash: {contextWindow: 8000}}}}"
    )
    run = await app.run(
        *[Step(text=f"{n} " * 500, calls=[("bash", {"command": f"echo {n}"})]) for n in range(25)], Step(text="Done.")
    )
    assert (run.text, any(request.summary for request in run.requests)) == ("Done.", True)
    await app.resume()
    assert (await app.run(Step(text="Again."))).text == "Again."
    assert not any(exchange.refusal for exchange in app.model.exchanges)


async def test_a_subagent_works_on_the_same_loop(app):
    task = app.script(PING, Step(text="From the child."))
    assert (await app.call("subagent", description="Ping", prompt=task)).text.startswith("From the child.")


async def test_the_loop_is_a_row_like_any_other(boot, tmp_path):
    (tmp_path / "lazy.py").write_text(
        "from dsh.core.agent import AGENTS\n"
        "from dsh.core.session.events import EndReason\n"
        "inject = [AGENTS]\n"
        "async def decline(turn):\n"
        "    turn.agent.inbox.remove(turn.agent.inbox.waiting())\n"
        "    return EndReason('blocked', message='Not today.')\n"
        "def apply(ctx):\n"
        "    ctx[AGENTS].set_loop(ctx, decline)\n"
    )
    app = await boot("[{id: loop, disabled: true}, {insert: [{name: ./lazy.py}]}]")
    assert (await app.run()).logged(log.TURN_END)[0].reason.message == "Not today."


async def test_no_tool_runs_unless_the_log_has_reached_the_disk(app, monkeypatch):
    async def fail():
        raise SessionError("the disk is gone")

    agent = await app.agent()
    monkeypatch.setattr(agent.session.journal, "sync", fail)
    app.release.set()
    run = await app.run(Step(calls=[("hang", {})]), Step(text="Done."))
    assert (app.hanging.is_set(), run.reason.message) == (False, "the disk is gone")
