import pytest
from steps import call, speakers

from dsh.core.commands import COMMANDS
from dsh.core.session import SESSIONS
from dsh.core.session import events as log
from dsh.features.schedules import Pending
from dsh.testing import Step

DONE = Step(text="Done.")


@pytest.fixture
async def app(boot):
    return await boot("[{id: schedules, config: {minIntervalSeconds: 0.01}}]")


async def test_a_schedule_sends_a_logged_follow_up_once(app):
    run = await app.run(call("schedule", action="create", prompt="Check the build.", after_seconds=0.05), DONE)
    while "schedule" not in speakers(run.agent):
        await app.expect(log.TURN_END)
    await run.agent.idle()
    assert "Check the build." in app.model.exchanges[-1].history[-1].text
    assert run.agent.session.view(Pending).schedules == {}


async def test_a_repeating_schedule_survives_a_resume_but_not_a_fork_or_a_cancel(app):
    await app.call("schedule", action="create", prompt="Tick.", every_seconds=0.05)
    agent = await app.resume()
    while speakers(agent).count("schedule") < 2:
        await app.expect(log.TURN_END)
    assert app[SESSIONS].fork(agent.id).view(Pending).schedules == {}
    (schedule_id,) = agent.session.view(Pending).schedules
    await app[COMMANDS].run(agent, f"/schedules cancel {schedule_id}")
    assert (await app[COMMANDS].run(agent, "/schedules")).text == "Nothing is scheduled."


@pytest.mark.parametrize("when", [{}, {"every_seconds": 0.001}, {"at": "2001-01-01T00:00:00Z"}, {"at": "soon"}])
async def test_an_impossible_schedule_is_refused(app, when):
    assert (await app.call("schedule", action="create", prompt="x", **when)).code
    assert (await app.agent()).session.view(Pending).schedules == {}
