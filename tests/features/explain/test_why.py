import json
import time

import pytest

from dsh.core.commands import COMMANDS
from dsh.core.llm import AssistantMessage, Text, Usage, text_of
from dsh.core.prompt import PROMPT, Section
from dsh.core.session import SessionError
from dsh.core.session.events import ASSISTANT_MESSAGE, STEP_START, AssistantSaid, StepMark
from dsh.core.tools import TOOLS, TOOLS_PRE_EXECUTE, TOOLS_REWRITE, Ask, Deny
from dsh.features.compaction.rewrite import substitute
from dsh.features.explain.calls import explain_calls
from dsh.features.explain.requests import explain_requests, seen_at
from dsh.safety.approval import Answer
from dsh.testing import Step


def write(name):
    return "write", {"file_path": name, "content": "x"}


async def test_each_decision_is_put_down_to_its_plugin(boot):
    app = await boot()

    async def gate(call, next):
        decisions = {"denied": Deny("not that one."), "asked": Ask("Sure?")}
        return decisions.get(call.arguments["file_path"]) or await next()

    async def rename(call, next):
        arguments = await next()
        return {**arguments, "file_path": "new"} if arguments["file_path"] == "old" else arguments

    def guard(call):
        return "never." if call.arguments["file_path"] == "guarded" else None

    await app.mount(lambda ctx: ctx.on(TOOLS_PRE_EXECUTE, gate), name="gate")
    await app.mount(lambda ctx: ctx.on(TOOLS_REWRITE, rename), name="renamer")
    await app.mount(lambda ctx: ctx[TOOLS].guard(ctx, guard), TOOLS, name="warden")
    app.answer(Answer("rejected", "too risky"))
    await app.run(Step(calls=list(map(write, ["plain", "denied", "asked", "old", "guarded", "~/out"]))), Step(text="."))
    stories = explain_calls((await app.resume()).session)
    assert [(story.outcome, [(act.kind, act.by) for act in story.acts]) for story in stories] == [
        ("ran", []),
        ("refused", [("refused", "gate")]),
        ("refused", [("asked", "gate"), ("answered", "root")]),
        ("ran", [("rewrote", "renamer")]),
        ("refused", [("refused", "warden")]),
        ("refused", [("refused", "sandbox")]),
    ]
    assert "too risky" in stories[2].acts[1].text
    assert stories[3].rewritten["file_path"] == "new"


async def test_rules_and_hooks_are_named(boot, home):
    hook = {"matcher": "glob", "hooks": [{"type": "command", "command": "echo no globbing >&2; exit 2"}]}
    (home / "hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [hook]}}))
    app = await boot(settings="permissions: {deny: ['bash(curl *)']}")
    run = await app.run(
        Step(calls=[("bash", {"command": "curl --version"}), ("glob", {"pattern": "*"})]), Step(text=".")
    )
    ruled, hooked = explain_calls(run.agent.session)
    assert "bash(curl *)" in ruled.acts[0].text
    assert [(act.kind, act.by) for act in hooked.acts] == [("hook", str(home / "hooks.json")), ("refused", "hooks")]


async def test_what_changed_the_prefix_and_what_the_model_saw(boot):
    app = await boot()
    first = await app.run(Step(calls=[write("a")]), Step(text="One."), prompt="Begin.")
    agent = first.agent
    await app.mount(lambda ctx: ctx[PROMPT].section(ctx, Section("extra", "Be brief.")), PROMPT)
    app[TOOLS].mask(app.ctx, deny=["grep"])
    await app.run(Step(text="Two."))
    await app[COMMANDS].run(agent, "/model deepseek-official/other")
    substitute(agent.session, agent.session.surface.seqs[0], agent.session.surface.messages[0], [Text("Shortened.")])
    await app.run(Step(text="Three."))
    stories = explain_requests(agent.session)
    kinds = [[cause.kind for cause in story.causes if cause.kind != "unknown"] for story in stories]
    assert kinds == [["first"], [], ["system", "tools"], ["model", "pruning"]]
    assert "Be brief." in stories[2].causes[0].text
    assert "grep removed" in stories[2].causes[1].text

    seen = seen_at(agent.session, 1, 2)
    assert "Be brief." not in seen.header.system
    assert "Shortened." not in text_of(seen.messages[0].content)
    assert seen.messages[-1].call_id == explain_calls(agent.session)[0].call_id
    assert text_of(seen_at(agent.session, 3, 1).messages[0].content) == "Shortened."
    with pytest.raises(SessionError, match="no request at step 9"):
        seen_at(agent.session, 1, 9)


async def test_a_pause_is_blamed_only_for_a_miss(boot, monkeypatch):
    session = (await (await boot()).agent()).session
    for step, (minute, cached) in enumerate([(0, 0), (30, 9000), (60, 0), (61, 0)], 1):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time_ns", lambda minute=minute: minute * 60 * 10**9)
            session.append(STEP_START, StepMark(1, step))
            usage = Usage(input=9000 - cached, cache_read=cached)
            session.append(ASSISTANT_MESSAGE, AssistantSaid(AssistantMessage([Text(".")], "p", "m"), usage))
    found = [(story.missed, [cause.kind for cause in story.causes]) for story in explain_requests(session)]
    assert found == [(None, ["first"]), (False, []), (True, ["pause"]), (True, ["unknown"])]


async def test_a_rule_that_spared_a_question_is_named(boot):
    app = await boot(settings="permissions: {allow: [network, bash(git reset --hard *), bash(true)]}")
    calls = [
        {"command": "git reset --hard"},
        {"command": "true", "sandbox_permissions": "network"},
        {"command": "true"},
    ]
    run = await app.run(Step(calls=[("bash", arguments) for arguments in calls]), Step(text="."))
    reset, networked, plain = (story.acts for story in explain_calls(run.agent.session))
    assert ["bash(git reset --hard *) allowed" in act.text for act in reset] == [True]
    assert ["network allowed" in act.text for act in networked] == [True]
    assert plain == []
