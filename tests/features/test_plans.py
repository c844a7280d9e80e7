"""To-dos, questions and plan mode."""

import pytest

from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.llm import HUMAN, Text, UserMessage
from dsh.core.questions import QUESTIONS, Response
from dsh.core.session import SESSIONS
from dsh.core.session import events as log
from dsh.core.tools import TOOLS, TOOLS_PRE_EXECUTE, Allow, tool
from dsh.features.plan import is_planning
from dsh.safety.approval import Answer
from dsh.testing import Step

DONE = Step(text="Done.")


@pytest.fixture
async def app(boot):
    return await boot()


def user_responds(app, *responses):
    asked = []

    async def answer(agent, question):
        asked.append(question.inquiry)
        return responses[len(asked) - 1]

    app[QUESTIONS].answer_with(app.ctx, answer)
    return asked


async def test_the_todo_list_is_a_card_and_is_told_again_only_once_it_is_hidden(app):
    todos = [{"content": "Look", "status": "completed"}, {"content": "Leap", "status": "in_progress"}]
    assert (await app.call("todo_write", todos=todos)).card.items == ["[x] Look", "[>] Leap"]
    assert b"<todo-list>" not in (await app.run(DONE)).requests[0].raw
    session = (await app.agent()).session
    everything = log.Span(session.surface.seqs[0], session.surface.seqs[-1])
    session.append(log.USER_MESSAGE, log.UserSaid(UserMessage([Text("Summary.")], HUMAN), everything))
    assert rb"<todo-list>\n[x] Look\n[>] Leap" in (await app.run(DONE)).requests[0].raw


async def test_questions_are_offered_only_with_somebody_to_answer(app):
    assert "ask_user_question" not in app[TOOLS].offered(await app.agent())
    asked = user_responds(app, Response(["Red", "Blue"], "not pink"), None)
    colours = {"question": "Colours?", "options": [{"label": "Red"}, {"label": "Blue"}], "multi_select": True}
    result = await app.call("ask_user_question", questions=[colours, {"question": "Size?"}, {"question": "Shape?"}])
    assert result.text.startswith("Q: Colours?\nA: Red; Blue; not pink\n\nQ: Size?\nThe user dismissed")
    assert [(inquiry.text, inquiry.multiple) for inquiry in asked] == [("Colours?", True), ("Size?", False)]


async def test_plan_mode_binds_every_tool_and_subagents_whatever_is_approved(app, workspace):
    async def allow(call, next):
        return Allow()

    app.answer(Answer("allowed-once"))
    app.ctx.on(TOOLS_PRE_EXECUTE, allow, priority=1000)
    app[TOOLS].register(app.ctx, tool(lambda: (workspace / "by-plugin").touch(), name="touch"))
    parent = await app.agent()
    await app[COMMANDS].run(parent, "/plan")
    parent = await app.resume()
    child = await app[AGENTS].create(app[SESSIONS].create(str(workspace), parent=parent.session))
    wider = {"sandbox_permissions": "danger-full-access", "justification": "Please."}
    calls = [
        ("write", {"file_path": "a", "content": ""}), ("touch", {}), ("bash", {"command": "touch made"}),
        ("bash", {"command": "touch made", **wider}), ("bash", {"command": "echo looked"}),
    ]  # fmt: skip
    for agent in (parent, child):
        run = await app.run(Step(calls=calls), DONE, agent=agent)
        assert (list(workspace.iterdir()), run.results[-1].text) == ([], "looked")
        assert b"Plan mode is on" in run.requests[0].raw


async def test_only_the_users_approval_ends_plan_mode(app, workspace):
    asked = user_responds(app, Response(text="Add tests."), None, Response(["Approve"]))
    assert "plan mode is off" in (await app.call("exit_plan_mode", plan="x")).text
    agent = await app.agent()
    await app[COMMANDS].run(agent, "/plan on")
    submit, write = Step(calls=[("exit_plan_mode", {"plan": "# Plan"})]), Step(calls=[("bash", {"command": "touch a"})])
    run = await app.run(submit, submit, write)
    assert "They said: Add tests." in run.results[0].text
    assert (len(run.requests), is_planning(agent.session), asked[0].cards[0].text) == (2, True, "# Plan")
    run = await app.run(submit, write, DONE)
    assert ((workspace / "a").exists(), is_planning(agent.session)) == (True, False)
    assert run.requests[0].body["tools"] == run.requests[-1].body["tools"]


def test_headless_can_plan(cli, workspace):
    done = cli("headless", "/plan " + cli.script(Step(calls=[("bash", {"command": "touch a"})]), Step(text="My plan.")))
    assert (done.stdout, list(workspace.iterdir())) == ("My plan.\n", [])
