import asyncio

import pytest

from dsh.core.tools import TOOLS, TOOLS_PRE_EXECUTE, Ask, tool
from dsh.safety.approval import APPROVAL, APPROVAL_ASKED, APPROVAL_DECIDED, APPROVAL_REQUEST, Answer
from dsh.testing import Step

LAUNCH = Step(calls=[("launch", {})]), Step(text="Done.")


@pytest.fixture
async def app(boot):
    app = await boot()
    app[TOOLS].register(app.ctx, tool(lambda: "launched", name="launch"))
    app.ctx.on(TOOLS_PRE_EXECUTE, lambda call, next: asyncio.sleep(0, Ask("Really launch?", ["network"])))
    return app


@pytest.mark.parametrize("outcome", ["allowed-once", "rejected", "cancelled", "unavailable"])
async def test_only_one_outcome_permits_and_the_question_stays_out_of_the_history(app, outcome):
    app.answer(Answer(outcome))
    run = await app.run(*LAUNCH)
    (question,), (decided,) = run.logged(APPROVAL_ASKED), run.logged(APPROVAL_DECIDED)
    assert (decided.id, decided.answer.outcome) == (question.id, outcome)
    assert (run.results[0].text == "launched") is (outcome == "allowed-once")
    # With nobody to ask, the model has to be able to tell the user what is needed.
    assert (b"Really launch?" in run.requests[1].raw) is (outcome == "unavailable")


@pytest.mark.parametrize("answerer", [None, lambda asking, next: 1 / 0, lambda asking, next: asyncio.sleep(0, "yes")])
async def test_an_absent_or_broken_answerer_denies(app, answerer):
    if answerer:
        app.ctx.on(APPROVAL_REQUEST, answerer)
    run = await app.run(*LAUNCH)
    assert (run.results[0].code, run.logged(APPROVAL_DECIDED)[0].answer.outcome) == ("DENIED", "unavailable")


async def test_a_refusal_carries_the_users_reason(app):
    app.answer(Answer("rejected", "Use the staging pad."))
    assert "They said: Use the staging pad." in (await app.call("launch")).text


async def test_the_policy_never_refuses_without_asking(app):
    asked = app.answer(Answer("allowed-once"))
    app[APPROVAL].set_policy(await app.agent(), "never")
    await app.resume()
    assert ((await app.call("launch")).code, asked) == ("DENIED", [])


async def test_a_grant_covers_one_call_unless_it_is_remembered(app):
    asked = app.answer(Answer("allowed-once"), Answer("allowed-once", remember="session"))
    for _ in range(2):
        await app.call("launch")
    await app.resume()
    assert ((await app.call("launch")).text, len(asked)) == ("launched", 2)


async def test_cancelling_withdraws_the_question(app):
    app.ctx.on(APPROVAL_REQUEST, lambda asking, next: asyncio.Future())
    agent, asked = await app.agent(), app.expect(APPROVAL_ASKED)
    run = asyncio.ensure_future(app.run(*LAUNCH))
    await asked
    agent.cancel()
    assert (await run).results[0].code == "ABORTED_BEFORE_DISPATCH"
    assert agent.session.last(APPROVAL_DECIDED).answer.outcome == "cancelled"
