import asyncio

import pytest

from cordis import CordisError, Key, Plugin, timers


@pytest.fixture
async def advance(monkeypatch):
    """Moves a virtual clock, and lets whatever falls due run."""
    now = [asyncio.get_running_loop().time()]
    monkeypatch.setattr(asyncio.get_running_loop(), "time", lambda: now[0])

    async def advance(seconds):
        for _ in range(round(seconds * 100)):
            now[0] += 0.01001
            for _ in range(3):
                await asyncio.sleep(0)

    return advance


@pytest.fixture
async def owner(root):
    return (await root.plugin(Plugin(lambda ctx: None, "owner"))).ctx


async def test_a_heartbeat_stops_with_its_owner_unless_it_is_unregistered(owner, advance):
    owned, stray = [], []
    timers.interval(owner, 0.2, lambda: owned.append(1))
    asyncio.get_running_loop().call_later(1, stray.append, 1)
    await advance(0.5)
    await owner.fiber.dispose()
    await advance(1)
    assert (owned, stray) == ([1, 1], [1])


async def test_a_timeout_fires_once_or_not_at_all(owner, advance):
    fired = []
    early = timers.timeout(owner, 0.1, lambda: fired.append("early"))
    timers.timeout(owner, 0.5, lambda: fired.append("late"))
    await advance(0.3)
    assert early not in owner.fiber.effects
    await owner.fiber.dispose()
    await advance(0.5)
    assert fired == ["early"]


@pytest.mark.parametrize(("trailing", "expected"), [(True, [1, 3, 4]), (False, [1, 4])])
async def test_throttle_passes_the_leading_call(owner, advance, trailing, expected):
    calls = []
    throttled = timers.throttle(owner, 0.1, calls.append, trailing=trailing)
    throttled(1), throttled(2), throttled(3)
    await advance(0.3)
    throttled(4), throttled(5)
    await owner.fiber.dispose()
    await advance(0.3)
    throttled(6)
    assert calls == expected


async def test_debounce_passes_the_last_call(owner, advance):
    calls = []
    debounced = timers.debounce(owner, 0.1, calls.append)
    for number in range(3):
        debounced(number)
        await advance(0.05)
    await advance(0.1)
    debounced(9)
    await owner.fiber.dispose()
    await advance(0.2)
    assert calls == [2]


async def test_a_pending_sleep_or_tick_raises_on_unload(owner, advance):
    ticks = asyncio.Queue()

    async def count():
        async for _ in timers.ticks(owner, 0.1):
            ticks.put_nowait(1)

    waits = asyncio.gather(timers.sleep(owner, 60), count(), return_exceptions=True)
    await advance(0.26)
    await owner.fiber.dispose()
    assert [(type(error), str(error)) for error in await waits] == [(CordisError, "plugin owner was unloaded")] * 2
    assert ticks.qsize() == 2


async def test_a_task_may_tick_while_its_owner_waits_for_a_dependent_to_unload(root, owner, advance, caplog):
    key, release = Key[int]("number"), asyncio.Event()
    owner.provide(key, 1)
    await root.plugin(Plugin(lambda ctx: release.wait, "slow to stop", [key]))

    async def tick():
        async for _ in timers.ticks(owner, 0.1):
            pass

    task = owner.spawn(tick())
    await advance(0.05)
    unloading = owner.fiber.dispose()
    await advance(0.25)
    release.set()
    await unloading
    assert (task.cancelled(), caplog.text) == (True, "")


async def test_spawned_tasks_are_cancelled_and_awaited(owner):
    began, ended = asyncio.Event(), []

    async def work():
        try:
            began.set()
            await asyncio.Future()
        finally:
            await asyncio.sleep(0)
            ended.append(True)

    task = owner.spawn(work())
    await began.wait()
    await owner.fiber.dispose()
    assert (task.cancelled(), ended) == (True, [True])


async def test_a_failed_task_is_logged_with_its_plugin(owner, caplog):
    async def work():
        raise ValueError("no")

    await asyncio.wait([owner.spawn(work(), "the poller")])
    assert caplog.messages == ["the poller of plugin owner failed: ValueError: no"]
