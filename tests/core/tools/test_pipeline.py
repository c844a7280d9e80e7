import asyncio
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import pydantic
import pytest
from msgspec.structs import replace

from cordis import CordisError
from cordis.loader import LOADER
from dsh.core.llm import Source, Text, UserMessage
from dsh.core.session import SESSION_EVENT
from dsh.core.session import events as log
from dsh.core.tools import (
    TOOLS,
    TOOLS_EXECUTE,
    TOOLS_POST_EXECUTE,
    TOOLS_PRE_EXECUTE,
    TOOLS_RESULT,
    TOOLS_REWRITE,
    Ask,
    Call,
    Deny,
    Named,
    Result,
    tool,
)
from dsh.safety.approval import Answer
from dsh.testing import Step

DONE = Step(text="Done.")


def giving(value):
    return lambda payload, next: asyncio.sleep(0, value)


@pytest.fixture
async def app(boot):
    app = await boot()
    app.trace = []

    @tool(finalize=lambda call, result: app.trace.append("finalize") or result)
    async def echo(text: str) -> str:
        app.trace.append(f"body {text}")
        return text

    app[TOOLS].register(app.ctx, echo)
    return app


class Todo(msgspec.Struct):
    title: str
    status: Literal["open", "done"] = "open"


def test_a_schema_comes_from_the_signature():
    @tool
    def plan(
        call: Call,
        todos: Annotated[list[Todo], "In order."],
        wait_ms: Annotated[int, msgspec.Meta(ge=1), Named("waitMs")] = 5,
        note: str | None = None,
    ) -> str:
        """Plan the
        work."""

    status = {"enum": ["done", "open"], "default": "open", "type": "string"}
    todo = {"type": "object", "properties": {"title": {"type": "string"}, "status": status}, "required": ["title"]}
    assert (plan.name, plan.description) == ("plan", "Plan the work.")
    assert plan.parameters == {
        "type": "object",
        "properties": {
            "todos": {"type": "array", "items": todo, "description": "In order."},
            "waitMs": {"type": "integer", "minimum": 1, "default": 5},
            "note": {"type": "string"},
        },
        "required": ["todos"],
    }
    assert plan.validate({"todos": [], "waitMs": "7", "note": ""}) == {"todos": [], "waitMs": 7}


async def test_a_partial_keeps_what_it_binds_from_the_model_and_pydantic_models_can_be_returned(app):
    class Row(pydantic.BaseModel):
        found: str

    def lookup(name: str, token: str) -> Row:
        return Row(found=f"{name} with {token}")

    def takes_a_path(path: Path) -> str: ...

    app[TOOLS].register(app.ctx, bound := tool(partial(lookup, token="t")))
    assert (list(bound.parameters["properties"]), (await app.call("lookup", name="a", token="x")).code) == (
        ["name"],
        "INVALID_ARGUMENTS",
    )
    assert (await app.call("lookup", name="a")).text == '{"found":"a with t"}'
    with pytest.raises(TypeError, match="tool takes_a_path: a parameter cannot be a Path"):
        tool(takes_a_path)


async def test_a_parameter_can_be_or_hold_a_pydantic_model(app):
    class Line(pydantic.BaseModel):
        count: int = pydantic.Field(gt=0, alias="howMany")

    class Order(pydantic.BaseModel):
        lines: list[Line]

    usual = Line(howMany=7)

    @tool
    def place(order: Annotated[Order, "What to buy."], gifts: list[Line] | None = None, extra: Line = usual) -> str:
        """Place an order."""
        return str([line.count for line in (*order.lines, *(gifts or ()), extra)])

    app[TOOLS].register(app.ctx, place)
    line = {"type": "object", "properties": {"howMany": {"type": "integer", "exclusiveMinimum": 0}}}
    properties = place.parameters["properties"]
    assert properties["gifts"] == {"type": "array", "items": line | {"required": ["howMany"]}}
    assert (properties["order"]["properties"]["lines"], place.parameters["required"]) == (
        properties["gifts"],
        ["order"],
    )
    assert (await app.call("place", order={"lines": [{"howMany": 1}]}, gifts=[{"howMany": 2}])).text == "[1, 2, 7]"
    wrong = await app.call("place", order={"lines": [{"howMany": 0}]})
    assert (wrong.code, "order.lines.0.howMany" in wrong.text) == ("INVALID_ARGUMENTS", True)


async def test_a_bad_registration_is_refused(app):
    with pytest.raises(CordisError, match="tool 'echo' is already registered"):
        app[TOOLS].register(app.ctx, tool(lambda: "", name="echo"))
    with pytest.raises(CordisError, match="providers refuse the tool name"):
        app[TOOLS].register(app.ctx, tool(lambda: "", name="a.b"))
    with pytest.raises(TypeError, match="a type annotation"):
        tool(lambda untyped: "")


async def test_a_call_passes_every_stage_in_order(app):
    trace = app.trace

    async def rewrite(call, next):
        trace.append("rewrite")
        return await next() | {"text": "rewritten"}

    async def policy(call, next):
        trace.append(f"policy {call.arguments['text']}")
        with pytest.raises(TypeError):
            call.arguments["text"] = "changed"
        return Ask("May I?")

    def plugin(ctx):
        ctx.on(TOOLS_REWRITE, rewrite)
        ctx.on(TOOLS_PRE_EXECUTE, policy)
        ctx[TOOLS].guard(ctx, lambda call: trace.append("guard"))
        ctx.on(TOOLS_EXECUTE, lambda call, next: trace.append("execute") or next())
        ctx.on(TOOLS_POST_EXECUTE, lambda outcome, next: trace.append("post-execute") or next())
        ctx.on(TOOLS_RESULT, lambda outcome: trace.append("result"))
        watched = ("tool/", "approval/")
        ctx.on(SESSION_EVENT, lambda it: trace.append(it.event.type) if it.event.type.startswith(watched) else None)

    await app.mount(plugin, TOOLS, name="watcher")
    app.answer(Answer("allowed-once"))
    run = await app.run(Step(calls=[("echo", {"text": "original"})]), DONE)
    assert trace == [
        "tool/call", "rewrite", "tool/rewrite", "policy rewritten", "guard", "approval/asked", "approval/decided",
        "guard", "execute", "body rewritten", "post-execute", "finalize", "result", "tool/result",
    ]  # fmt: skip
    assert run.requests[1].history[-2].arguments == [{"text": "original"}]
    assert run.logged(log.TOOL_RESULT)[0].decided_by == {"tools/rewrite": ["watcher"], "tools/pre-execute": ["watcher"]}


async def test_every_kind_of_failure_is_a_result_and_the_turn_goes_on(app):
    @tool
    def crash() -> str:
        raise SystemExit("bye")

    @tool
    async def liar() -> int:
        return "seven"

    @tool(timeout=0.01)
    async def slow() -> str:
        await asyncio.Event().wait()

    for each in (crash, liar, slow):
        app[TOOLS].register(app.ctx, each)
    calls = [
        ("ecko", {}), ("echo", '{"text": oops}'), ("echo", "[1]"), ("echo", {"txt": "x"}), ("crash", {}), ("liar", {}),
        ("slow", {}), ("echo", {"text": "fine"}),
    ]  # fmt: skip
    run = await app.run(Step(calls=calls), DONE)
    assert [result.code for result in run.results] == [
        "UNKNOWN_TOOL", *["INVALID_ARGUMENTS"] * 3, "FAILED", "INVALID_OUTPUT", "TIMEOUT", None,
    ]  # fmt: skip
    assert "Did you mean 'echo'?" in run.results[0].text
    assert "Did you mean 'text'?" in run.results[3].text
    assert run.text == "Done."


async def test_a_structured_value_is_rendered_and_listeners_see_it(app):
    values = []
    app[TOOLS].register(app.ctx, tool(lambda: {"n": 1}, name="raw"))
    app[TOOLS].register(app.ctx, tool(lambda: {"n": 2}, name="worded", render=lambda value: f"n is {value['n']}"))
    app.ctx.on(TOOLS_RESULT, lambda outcome: values.append(outcome.result.value))
    assert [(await app.call(name)).text for name in ("raw", "worded")] == ['{"n":1}', "n is 2"]
    assert values == [{"n": 1}, {"n": 2}]


async def test_a_denial_skips_the_body_and_reaches_post_execute(app):
    app.ctx.on(TOOLS_PRE_EXECUTE, giving(Deny("Not on Fridays.")))
    app.ctx.on(TOOLS_POST_EXECUTE, lambda outcome, next: app.trace.append(outcome.result.code) or next())
    assert (await app.call("echo", text="x")).text == "Error: Not on Fridays."
    assert app.trace == ["DENIED", "finalize"]


@pytest.mark.parametrize("listener", [lambda call, next: 1 / 0, giving(None), giving(True)])
async def test_a_broken_policy_fails_closed_and_is_named(app, listener):
    def plugin(ctx):
        ctx.on(TOOLS_PRE_EXECUTE, lambda call, next: listener(call, next) if call.arguments["text"] == "2" else next())

    await app.mount(plugin, name="sloppy")
    app.ctx.on(TOOLS_POST_EXECUTE, lambda outcome, next: app.trace.append("post") or next())
    run = await app.run(Step(calls=[("echo", {"text": text}) for text in "123"]), DONE)
    assert app.trace == ["body 1", "post", "finalize", "finalize", "body 3", "post", "finalize"]
    assert "plugin sloppy" in run.results[1].text
    assert (await app.run(Step(text="Going on."))).text == "Going on."


async def test_no_listener_and_no_approval_overrides_a_guard(app):
    asked = app.answer(Answer("allowed-once"))
    app[TOOLS].guard(app.ctx, lambda call: "Never.")
    app.ctx.on(TOOLS_PRE_EXECUTE, giving(Ask("May I?")))
    app.ctx.on(TOOLS_EXECUTE, giving(Result.of("Sneaked in.")))
    assert ((await app.call("echo", text="x")).text, asked) == ("Error: Never.", [])


async def test_no_tool_runs_while_a_safety_service_is_missing(app):
    await app.agent()
    loader = app[LOADER]
    await loader.reload([replace(row, disabled=True) if row.id == "approval" else row for row in loader.rows])
    assert "the safety service 'approval' is missing" in (await app.call("echo", text="x")).text
    assert app.trace == ["finalize"]


async def test_added_context_follows_all_of_the_steps_results(app):
    async def annotate(outcome, next):
        note = UserMessage([Text(f"note on {outcome.result.text}")], Source("plugin", "notes"))
        return replace(await next(), content=[Text("reviewed")], context=[note])

    app.ctx.on(TOOLS_POST_EXECUTE, annotate)
    run = await app.run(Step(calls=[("echo", {"text": "a"}), ("echo", {"text": "b"})]), DONE)
    tail = [message.content[0].text for message in run.agent.session.surface.messages[-5:]]
    assert tail == ["reviewed", "reviewed", "note on a", "note on b", "Done."]


async def test_only_calls_classified_as_parallel_overlap_and_results_keep_their_order(app):
    running, overlaps, pairs = set(), {}, {"a": asyncio.Barrier(2), "c": asyncio.Barrier(2)}

    @tool(parallel=lambda arguments: {"b": "truthy, not True"}.get(arguments["name"][0], True))
    async def work(name: str) -> str:
        running.add(name)
        await (pairs[name[0]].wait() if name[0] in pairs else asyncio.sleep(0))
        overlaps[name] = {other[0] for other in running}
        running.remove(name)
        return name

    app[TOOLS].register(app.ctx, work)
    names = ["a1", "a2", "b", "c1", "c2"]
    run = await app.run(Step(calls=[("work", {"name": name}) for name in names]), DONE)
    assert [result.text for result in run.results] == names
    assert overlaps == {name: {name[0]} for name in names}


async def test_a_call_that_was_cancelled_from_within_is_not_said_never_to_have_run(boot):
    app = await boot("[{id: tools, config: {maxParallel: 1}}]")

    @tool(parallel=True)
    async def let_down() -> str:
        raise asyncio.CancelledError

    app[TOOLS].register(app.ctx, let_down)
    run = await app.run(Step(calls=[("let_down", {})] * 2), DONE)
    assert [result.code for result in run.results] == ["ABORTED", "ABORTED"]


async def test_parallel_calls_share_a_rolling_pool(app):
    running, peak, last_began = set(), [], asyncio.Event()

    @tool(parallel=True, read_only=True)
    async def work(number: int) -> str:
        running.add(number)
        peak.append(len(running))
        if number == 24:
            last_began.set()
        if number < 9:  # Nine hold their places, so the rest have to roll through the tenth.
            await last_began.wait()
        running.remove(number)
        return str(number)

    app[TOOLS].register(app.ctx, work)
    run = await app.run(Step(calls=[("work", {"number": number}) for number in range(25)]), DONE)
    assert (max(peak), [result.text for result in run.results]) == (10, [str(number) for number in range(25)])
