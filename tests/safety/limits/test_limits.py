import threading

import pytest
from long_session import start, work

from dsh.core.agent import AGENTS
from dsh.core.llm import Source
from dsh.core.session import SESSIONS
from dsh.core.session.events import TOOL_CALL
from dsh.core.tools import TOOLS, tool
from dsh.safety.limits import LIMITS, Budget
from dsh.testing.model import Step

DONE = Step(text="Done.")
DEAR = "prices: {input: 100, output: 100}"


async def child_of(dsh, parent):
    return await dsh[AGENTS].create(dsh[SESSIONS].create(str(dsh.workspace), parent=parent.session))


async def test_only_the_user_renews_the_steps_and_waiting_input_is_kept(boot):
    dsh = await start(boot, settings="limits: {steps: 3}")
    run = await dsh.run(*work(5), DONE)
    assert (run.reason.kind, run.reason.cause, len(run.requests)) == ("blocked", "limit", 3)
    run.agent.steer("Another round.", Source("goal"))
    assert (await run.agent.idle()).cause == "limit"
    again = await dsh.run(*work(2), DONE)
    assert again.reason.kind == "completed"
    assert "Another round." in again.requests[0].raw.decode()


async def test_the_default_limits_only_steps_and_a_budget_lies_over_the_settings(boot):
    dsh = await start(boot, settings="limits: {seconds: 60}")
    agent = await dsh.agent()
    dsh[LIMITS].set_budget(agent, Budget(cost=2))
    assert dsh[LIMITS].budget(await child_of(dsh, agent)) == Budget(1000, 60, 2)


@pytest.mark.parametrize("limit", ["steps: 6", "cost: 1"])
async def test_a_subagent_uses_up_the_budget_of_its_root(boot, limit):
    dsh = await start(boot, fields=DEAR, settings=f"limits: {{{limit}}}")
    ended = []

    @tool
    async def delegate() -> str:
        """Have a subagent do it."""
        child = await child_of(dsh, await dsh.agent())
        ended.append((await dsh.run(*work(50), DONE, agent=child)).reason.cause)
        await child.dispose()
        return "Back."

    dsh[TOOLS].register(dsh.ctx, delegate)
    run = await dsh.run(Step(calls=[("delegate", {})]), DONE)
    assert [*ended, run.reason.cause] == ["limit", "limit"]
    assert 2 < len(run.requests) < 15
    assert (await dsh.run(DONE)).reason.kind == "completed"


async def test_the_time_limit_stops_a_running_command_and_a_subagents_stream(boot):
    dsh = await start(boot, settings="limits: {seconds: 1}")
    root, called = await dsh.agent(), dsh.expect(TOOL_CALL)
    root.followup(dsh.script(Step(calls=[("bash", {"command": "sleep 100"})])))
    await called
    run = await dsh.run(Step(text="Slow.", hold=(hold := threading.Event())), agent=await child_of(dsh, root))
    hold.set()
    for reason in (run.reason, await root.idle()):
        assert (reason.kind, reason.cause) == ("aborted", "limit")
        assert "--max-time" in reason.message
    dsh[LIMITS].set_budget(root, Budget(seconds=60))
    assert (await dsh.run(DONE)).reason.kind == "completed"


async def test_a_spend_limit_without_a_price_stops_before_spending(boot):
    run = await (await start(boot, settings="limits: {cost: 5}")).run(DONE)
    assert (run.reason.cause, run.requests) == ("limit", [])
    assert "the price of mock/m is unknown" in run.reason.message


def test_headless_exits_with_3_names_the_limit_and_can_carry_on(cli):
    steps = [Step(calls=[("glob", {"pattern": f"*.{n}"})]) for n in range(3)]
    stopped = cli("headless", "--max-steps", "2", "--max-time", "5m", "--max-cost", "1.5", cli.script(*steps, DONE))
    assert stopped.returncode == 3
    assert "limit of 2 steps" in stopped.stderr
    resumed = cli("headless", "--continue", "Go on.")
    assert (resumed.returncode, resumed.stdout) == (0, "Done.\n")
    assert cli("headless", "--max-cost", "nan", "Go.").returncode == 2


@pytest.mark.parametrize("cycle", [1, 2, 5])
async def test_a_cycle_of_calls_is_warned_once_and_then_stopped(boot, cycle):
    run = await (await start(boot)).run(*work(cycle) * 20, DONE)
    assert (run.reason.kind, run.reason.cause, len(run.requests)) == ("blocked", "limit", 8 * cycle)
    warnings = [request.raw.count(b"the same calls") for request in run.requests]
    assert warnings == [0] * 4 * cycle + [1] * 4 * cycle


async def test_polling_with_changing_results_is_not_repetition(boot):
    dsh, ticks = await start(boot), iter(range(99))

    @tool
    def poll() -> str:
        """Look again."""
        return f"{next(ticks)}% done"

    dsh[TOOLS].register(dsh.ctx, poll)
    run = await dsh.run(*[Step(calls=[("poll", {})])] * 12, DONE)
    assert (run.reason.kind, run.notices) == ("completed", [])


@pytest.mark.parametrize("kind", ["text", "reasoning"])
async def test_one_phrase_without_end_is_warned_and_then_stopped(boot, kind):
    dsh = await start(boot)
    run = await dsh.run(Step(**{kind: "Well. " + "Let me check that. " * 3000}, piece=200))
    assert (run.reason.kind, run.reason.cause, len(run.requests)) == ("aborted", "limit", 2)
    assert "repeated one phrase" in run.requests[1].history[-1].text
    table = "".join(f"| row | {n} |\n" for n in range(5000))
    assert (await dsh.run(Step(text=table, piece=200))).text == table
