import json
import time
from datetime import UTC, datetime

import pytest
from long_session import start, work

from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.llm import LLM, Usage
from dsh.core.session import SESSIONS
from dsh.core.session.events import ASSISTANT_MESSAGE
from dsh.features.library import LIBRARY
from dsh.features.usage import USAGE, USAGE_SPENT, Spent
from dsh.testing.model import Step

PRICED = "prices: {input: 1000, output: 2000, cacheRead: 100}"
DONE = Step(text="Done.")


def cost(run):
    used = [said.usage for said in run.logged(ASSISTANT_MESSAGE)]
    return sum(usage.input * 1000 + usage.output * 2000 + usage.cache_read * 100 for usage in used) / 1e6


async def test_subagents_count_for_their_root_and_forks_are_not_counted_twice(boot, workspace):
    dsh = await start(boot, fields=PRICED)
    first = await dsh.run(*work(2), DONE)
    root = first.agent
    await dsh[USAGE].tally(root)
    second = await dsh.run(DONE)
    child = await dsh[AGENTS].create(dsh[SESSIONS].fork(root.id, parent=root.session))
    grandchild = await dsh[AGENTS].create(dsh[SESSIONS].create(str(workspace), parent=child.session))
    delegated = cost(await dsh.run(DONE, agent=child)) + cost(await dsh.run(DONE, agent=grandchild))
    await grandchild.dispose()
    fork = await dsh.run(DONE, agent=await dsh[AGENTS].create(dsh[SESSIONS].fork(root.id)))

    tally = await dsh[USAGE].tally(root)
    assert (tally.turn.requests, tally.session.requests, tally.today.requests) == (3, 6, 7)
    assert tally.turn.cost == pytest.approx(cost(second) + delegated)
    assert tally.session.cost == pytest.approx(cost(first) + delegated)
    by_session = await dsh[USAGE].report("session")
    assert {name: spend.requests for name, spend in by_session.items()} == {root.id: 6, fork.agent.id: 1}


async def test_deleting_a_session_keeps_what_it_spent(boot):
    dsh = await start(boot, fields=PRICED)
    run = await dsh.run(DONE)
    spent = cost(run)
    await run.agent.dispose()
    await dsh[LIBRARY].delete(run.agent.id)
    assert (await dsh[USAGE].report("model"))["mock/m"].cost == pytest.approx(spent)


async def test_two_processes_share_the_ledger_and_a_deleted_session_still_counts(boot, home):
    one, other = await start(boot, fields=PRICED), await start(boot, fields=PRICED)
    agent = (await one.run(DONE)).agent
    await one[USAGE].tally(agent)
    await one.run(DONE)
    await other[USAGE].refresh()
    assert (await one[USAGE].tally(agent)).session.requests == 2
    await agent.dispose()
    (home / "sessions" / f"{agent.id}.jsonl").unlink()
    assert (await one[USAGE].report("model"))["mock/m"].requests == 2
    namesake = await one[AGENTS].create(one[SESSIONS].create(str(one.workspace), session_id=agent.id))
    await one.run(DONE, agent=namesake)
    assert (await one[USAGE].tally(namesake)).today.requests == 3


@pytest.mark.parametrize(
    ("when", "factor"), [("2027-01-04T01:00", 1), ("2027-01-04T04:00", 0.5), ("2027-01-02T07:00", 0.5)]
)
async def test_deepseek_costs_half_outside_its_peak_hours(boot, monkeypatch, when, factor):
    dsh = await boot()
    agent, model = await dsh.agent(), dsh[LLM].choose()
    with monkeypatch.context() as clock:
        clock.setattr(time, "time_ns", lambda: int(datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp() * 1e9))
        used = Usage(input=10**6, cache_read=3 * 10**6, output=10**6)
        agent.session.append(USAGE_SPENT, Spent("test", model.provider, model.model, used))
    spend = (await dsh[USAGE].tally(agent)).session
    assert spend.cost == pytest.approx((0.30 + 0.018 + 1.20) * factor)
    assert spend.cache_hit_rate == 0.75


async def test_other_providers_are_priced_from_the_public_list(boot):
    dsh = await boot()
    agent = await dsh.agent()
    used = Usage(input=1000, cache_read=10_000, output=1000)
    agent.session.append(USAGE_SPENT, Spent("test", "anthropic", "claude-haiku-4-5", used))
    assert (await dsh[USAGE].tally(agent)).session.money == "$0.0070"
    agent.session.append(USAGE_SPENT, Spent("test", "anthropic", "claude-haiku-4-5", None))
    assert (await dsh[USAGE].tally(agent)).session.money == "$0.0070 + unknown"


async def test_an_unknown_price_shows_as_unknown_until_it_is_set(boot, home):
    dsh = await start(boot)
    run = await dsh.run(DONE)
    assert [row[-1] for row in (await dsh[COMMANDS].run(run.agent, "/cost")).cards[0].rows] == ["unknown"] * 3
    (home / "settings.yml").write_text((home / "settings.yml").read_text().replace("true,", f"true, {PRICED}"))
    assert (await dsh[USAGE].report("model"))["mock/m"].cost == pytest.approx(cost(run))


def test_the_command_reports_around_a_damaged_log_and_rebuilds_its_ledger(cli, home):
    cli("headless", cli.script(DONE))
    (home / "sessions" / "broken.jsonl").write_text("nonsense\n")
    (home / "usage.db").write_text("nonsense" * 100)
    assert "delete it" in cli("usage").stderr
    (home / "usage.db").unlink()
    done = cli("usage", "--by", "model", "--json")
    (row,) = json.loads(done.stdout)["rows"]
    assert (row["model"], row["requests"]) == ("deepseek-official/deepseek-flash", 1)
    assert row["cost"] > 0
    assert "broken.jsonl is damaged" in done.stderr
    assert cli("usage", "--since", "yesterday").returncode == 2
