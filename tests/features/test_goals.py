import pytest
from steps import call, speakers

from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.session import SESSIONS
from dsh.core.session import events as log
from dsh.features.goals import GOAL_CHANGE
from dsh.testing import Step

DONE = Step(text="Done.")


@pytest.fixture
async def app(boot):
    return await boot()


async def test_a_goal_gives_rounds_until_it_is_complete(app):
    finish = call("update_goal", revision=1, action="complete")
    run = await app.run(call("create_goal", objective="Ship it"), DONE, DONE, finish, DONE)
    goal = run.agent.session.last(GOAL_CHANGE)
    assert (speakers(run.agent), goal.status, goal.rounds) == (["human", "goal", "goal"], "complete", 2)


async def test_automatic_rounds_may_only_complete_or_later_block(app):
    give_up = call("update_goal", revision=1, action="blocked", blocked_reason="No access.")
    run = await app.run(
        call("create_goal", objective="Ship it"), DONE,
        call("update_goal", revision=1, action="edit", objective="Rest"), give_up, DONE,
        call("update_goal", revision=7, action="complete"), call("create_goal", objective="More"), DONE,
        give_up, DONE,
    )  # fmt: skip
    assert [result.code for result in run.results] == [None, *["FAILED"] * 4, None]
    goal = run.agent.session.last(GOAL_CHANGE)
    assert (goal.objective, goal.status, goal.rounds) == ("Ship it", "blocked", 3)


async def test_a_person_goes_first_and_rounds_run_out(app):
    agent = await app.agent()
    agent.followup(app.script(call("create_goal", objective="Ship it", max_goal_rounds=2), DONE))
    agent.followup("Meanwhile.")
    await agent.idle()
    assert speakers(agent) == ["human", "human", "goal", "goal"]
    assert "all of its rounds" in agent.session.last(log.NOTICE).text


async def test_a_stopped_or_resumed_goal_waits_for_the_user(app):
    agent, asked = await app.agent(), app.expect(log.REQUEST_HEADER)
    await app[COMMANDS].run(agent, "/goal " + app.script(Step(text="Working", faults=["stall"])))
    await asked
    fork = await app[AGENTS].create(app[SESSIONS].fork(agent.id))
    agent.cancel()
    await agent.idle()
    assert agent.session.last(GOAL_CHANGE).status == "paused"
    await app.run(DONE, agent=fork)
    assert (speakers(fork), fork.session.last(GOAL_CHANGE).status) == (["goal", "human"], "active")
    await app[COMMANDS].run(fork, "/goal resume")
    assert fork.status == "running"


async def test_a_new_objective_edits_the_open_goal_and_resumes_it(app):
    run = await app.run(call("create_goal", objective="Ship it", max_goal_rounds=1), DONE, DONE)
    assert run.agent.session.last(GOAL_CHANGE).status == "paused"
    await app[COMMANDS].run(run.agent, "/goal Test it")
    goal = run.agent.session.last(GOAL_CHANGE)
    assert (goal.objective, goal.status, run.agent.status) == ("Test it", "active", "running")
