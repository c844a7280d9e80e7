import asyncio
import fcntl
import os

import pytest

from cordis.loader import LOADER
from dsh.core.session import events as log
from dsh.features.jobs import JOB_CHANGED, JOBS, Ending, JobOutput
from dsh.testing import Step

DONE = Step(text="Done.")
#: Ends when the test writes to the pipe.
WAITER = "echo started; read -r line < gate; echo got $line"


@pytest.fixture
async def app(boot, workspace):
    os.mkfifo(workspace / "gate")
    return await boot()


async def open_gate(app, text="it"):
    await asyncio.to_thread((app.workspace / "gate").write_text, f"{text}\n")


def ended(app):
    event = asyncio.Event()
    app.ctx.on(JOB_CHANGED, lambda job: event.set() if job.state.status != "running" else None)
    return event.wait()


def notices(agent):
    said = [each.message for each in agent.session.all(log.USER_MESSAGE)] + agent.inbox.waiting()
    return [message.content[0].text for message in said if message.source.kind == "job"]


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


async def output_with(app, word):
    while word not in (result := await app.call("job_output", job_id="job-1", wait=True, timeout_ms=20)).text:
        assert result.text.startswith("(no new output)\n[job-1 running")
    return result.text


async def test_a_job_gives_new_output_and_a_wait_that_times_out_leaves_it_running(app):
    assert (await app.call("bash", command=WAITER, run_in_background=True)).text == "Started job-1."
    assert await output_with(app, "started\n") == f"started\n[job-1 running: {WAITER}]"
    waiting, began = asyncio.ensure_future(app.call("job_output", job_id="job-1", wait=True)), app.expect(log.TOOL_CALL)
    await began
    await open_gate(app)
    assert (await waiting).text == f"got it\n[job-1 completed (exit code 0): {WAITER}]"
    assert notices(await app.agent()) == []


async def test_completion_wakes_an_idle_agent_once_and_survives_a_reload_of_the_tool(app):
    start = Step(calls=[("bash", {"command": f"{WAITER}; exit 4", "run_in_background": True})])
    run = await app.run(start, DONE, Step(calls=[("job_output", {"job_id": "job-1"})]), Step(text="It failed."))
    for row in ("tool-bash", "job-tools"):
        await app[LOADER].mounts[row].fiber.restart()
    end = ended(app)
    await open_gate(app)
    await end
    await run.agent.idle()
    assert (run.text, run.results[-1].text.split("\n")[:2]) == ("It failed.", ["started", "got it"])
    (notice,) = notices(run.agent)
    assert "job-1 failed (exit code 4)" in notice


async def test_after_three_wakes_notices_wait_for_a_person(app):
    agent = (await app.run(DONE)).agent
    for _ in range(5):
        end = ended(app)
        app[JOBS].start(agent, "quick", lambda output: asyncio.sleep(0, Ending(True)))
        await end
        await agent.idle()
    assert (agent.session.last(log.TURN_START).turn, len(agent.inbox.waiting())) == (4, 2)


@pytest.mark.parametrize("how", ["kill", "dispose", "unload"])
async def test_ending_a_job_ends_all_that_it_started(app, how):
    await app.call(
        "bash", command="(trap '' TERM; flock lock sh -c 'echo up; sleep 99') & wait", run_in_background=True
    )
    await output_with(app, "up\n")
    agent = await app.agent()
    assert is_locked(app.workspace / "lock")
    if how == "kill":
        assert "job-1 killed" in (await app.call("job_kill", job_id="job-1")).text
        assert notices(agent) == []
    else:
        await (agent.dispose() if how == "dispose" else app[LOADER].mounts["jobs"].fiber.dispose())
    assert not is_locked(app.workspace / "lock")


async def test_jobs_are_private_limited_and_gone_after_a_restart(boot):
    app = await boot("[{id: jobs, config: {maxRunning: 1}}]")
    await app.call("bash", command="sleep 99", run_in_background=True)
    assert "1 jobs are running" in (await app.call("bash", command="true", run_in_background=True)).text
    other = await app.run(Step(calls=[("job_kill", {"job_id": "job-1"})]), DONE, agent=await app.new_agent())
    assert "you have no job 'job-1'" in other.results[0].text
    await app.resume()
    assert "job-1 is over" in (await app.call("job_output", job_id="job-1")).text
    assert (await app.call("bash", command="true", run_in_background=True)).text == "Started job-2."


async def test_a_job_is_sandboxed_and_its_output_is_masked(app, user_home, dsh_env):
    (app.workspace / "key").write_text(dsh_env["DEEPSEEK_API_KEY"])
    await app.call("bash", command=f"cat key; touch {user_home}/outside", run_in_background=True)
    await app.call("job_output", job_id="job-1", wait=True)
    (job,) = app[JOBS].of(await app.agent())
    assert (job.output.tail()[:14], (user_home / "outside").exists()) == ("[masked secret", False)


async def test_without_jobs_bash_does_not_advertise_them(boot):
    app = await boot("[{id: jobs, disabled: true}, {id: job-tools, disabled: true}]", healthy=False)
    run = await app.run(Step(calls=[("bash", {"command": "true", "run_in_background": True})]), DONE)
    (bash,) = [tool for tool in run.requests[0].body["tools"] if tool["name"] == "bash"]
    assert ("run_in_background" in str(bash), "switched off" in run.results[0].text) == (False, True)


def test_output_is_bounded_and_says_what_it_dropped():
    output = JobOutput(bytes.decode)
    for number in range(3000):
        output.write(f"{number:0999}\n".encode())
    output.write(b"unfini")
    first, second, *_, last = output.unread(ended=False).split("\n")
    assert (first, int(second), last) == ("[... 1,001,000 earlier bytes were not kept ...]", 1001, "unfini")
    output.write(b"shed\n")
    assert (output.unread(ended=True), output.unread(ended=True)) == ("unfinished\n", "")
