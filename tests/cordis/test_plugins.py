import asyncio
from types import SimpleNamespace

import pytest

from cordis import (
    CONFIG_UPDATE,
    FIBER_STATE,
    ConfigError,
    CordisError,
    Emit,
    Key,
    Options,
    Plugin,
    Registry,
    Service,
    State,
    timers,
)

PING = Emit("ping")
THING = Key("thing")


async def test_functions_objects_and_classes_are_plugins(root):
    seen = []

    class Thing(Service):
        key = THING

        async def start(self):
            seen.append("class")

    await root.plugin(lambda ctx, config: seen.append(config), "function")
    named = await root.plugin(SimpleNamespace(name="mine", apply=lambda ctx: seen.append("object")))
    await root.plugin(Thing)
    assert seen == ["function", "object", "class"]
    assert named.name == "mine"
    assert isinstance(root[THING], Thing)


@pytest.mark.parametrize("source", [42, "text", SimpleNamespace(apply=1)])
async def test_anything_else_is_refused_at_mount(root, source):
    with pytest.raises(TypeError, match="not a plugin"):
        root.plugin(source)


async def test_each_mount_is_independent_and_starts_later(root):
    seen = []

    def body(ctx, config):
        seen.append(config)
        return lambda: seen.append(-config)

    first, second = root.plugin(body, 1), root.plugin(body, 2)
    assert seen == []
    await first, await second
    await first.dispose()
    assert seen == [1, 2, -1]
    assert second.active


async def test_transitions_are_observable(root):
    states = []
    root.on(FIBER_STATE, lambda fiber: states.append(fiber.state.value))
    fiber = root.plugin(lambda ctx: None)
    assert fiber.state is State.PENDING
    await fiber
    await fiber.dispose()
    assert states == ["loading", "active", "unloading", "disposed"]
    with pytest.raises(CordisError, match="disposed"):
        fiber.update(None)


async def test_setup_may_return_or_yield_disposers_sync_or_async(root):
    undone = []

    def stages():
        yield lambda: undone.append("yielded")

    async def later():
        return lambda: undone.append("awaited")

    async def async_stages():
        yield lambda: undone.append("async yielded")

    for setup in (lambda: None, lambda: lambda: undone.append("returned"), stages, later, async_stages):
        effect = root.effect(setup)
        await effect
        await effect()
    assert undone == ["returned", "yielded", "awaited", "async yielded"]


async def test_any_other_result_is_a_type_error(root):
    with pytest.raises(TypeError, match="gave int"):
        root.effect(lambda: 3)
    with pytest.raises(TypeError, match="gave str"):
        await root.plugin(lambda ctx: "done")


async def test_effects_are_listed_and_unloading_restores_every_registry(root):
    registry = Registry("tool")

    def body(ctx):
        ctx.on(PING, print)
        ctx.provide(THING, 1)
        ctx.plugin(Plugin(lambda ctx: None, "child"))
        timers.interval(ctx, 60, print)
        registry.add(ctx, "read", 1)

    fiber = await root.plugin(body)
    labels = [effect.label for effect in fiber.effects]
    assert labels[:5] == ["listener ping", "service thing", "plugin child", "interval", "tool read"]
    assert {effect.owner for effect in fiber.effects} == {fiber}
    await fiber.dispose()
    assert (root.bus.events(), list(root.services), registry.visible(), root.fiber.effects) == ([], [], {}, [])


async def test_a_disposer_runs_once_and_its_owner_waits_for_it(root):
    release, runs = asyncio.Event(), []

    async def cleanup():
        runs.append("began")
        await release.wait()
        runs.append("ended")

    fiber = await root.plugin(lambda ctx: None)
    effect = fiber.ctx.defer(cleanup)
    effect(), effect()
    assert effect not in fiber.effects
    disposal = asyncio.ensure_future(fiber.dispose())
    await asyncio.wait([disposal], timeout=0.01)
    assert fiber.state is State.UNLOADING
    release.set()
    await disposal
    assert runs == ["began", "ended"]


async def test_disposers_of_one_effect_run_in_sequence_and_effects_overlap(root):
    order = []

    async def slow(name):
        order.append(f"{name}+")
        await asyncio.sleep(0)
        order.append(f"{name}-")

    def two_stages():
        yield lambda: slow("a1")
        yield lambda: slow("a2")

    def body(ctx):
        ctx.effect(two_stages)
        ctx.defer(lambda: slow("b"))

    await (await root.plugin(body)).dispose()
    assert order == ["b+", "a2+", "b-", "a2-", "a1+", "a1-"]


@pytest.mark.parametrize("first", [0, 1])
async def test_an_adopted_effect_ends_with_either_owner_and_leaves_both(root, first):
    undone = []
    owners = [await root.plugin(lambda ctx: None) for _ in range(2)]
    owners[0].ctx.adopt(owners[1].ctx.defer(lambda: undone.append(1), "shared"))
    await owners.pop(first).dispose()
    assert (undone, [effect for effect in owners[0].effects if effect.label == "shared"]) == ([1], [])


async def test_a_setup_that_raises_undoes_what_it_yielded(root):
    undone = []

    def setup():
        yield lambda: undone.append("sync")
        raise ValueError("no")

    async def async_setup():
        yield lambda: undone.append("async")
        raise ValueError("no")

    with pytest.raises(ValueError, match="no"):
        root.effect(setup)
    with pytest.raises(ValueError, match="no"):
        await root.effect(async_setup)
    assert undone == ["sync", "async"]
    assert root.fiber.effects == []


async def test_a_failing_disposer_is_logged_and_the_rest_unwind(root, caplog):
    undone = []

    def body(ctx):
        ctx.defer(lambda: undone.append(1))
        ctx.defer(lambda: 1 / 0, "the fragile part")
        ctx.defer(lambda: undone.append(3))

    await (await root.plugin(Plugin(body, "clumsy"))).dispose()
    assert undone == [3, 1]
    assert "plugin clumsy could not undo the fragile part: ZeroDivisionError" in caplog.text


async def test_disposal_is_idempotent_waits_for_descendants_and_leaves_the_root_usable(root):
    undone = []

    async def cleanup():
        await asyncio.sleep(0)
        undone.append("grandchild")

    def nested(ctx, depth):
        if not depth:
            return cleanup
        ctx.plugin(nested, depth - 1)
        return None

    fiber = root.plugin(nested, 2)
    await root.settle()
    await asyncio.gather(root.fiber.dispose(), fiber.dispose(), fiber.dispose())
    assert undone == ["grandchild"]
    assert root.fiber.children == {}
    assert (await root.plugin(lambda ctx: None)).active


async def test_nothing_can_be_registered_while_or_after_unloading(root, caplog):
    fiber = await root.plugin(lambda ctx: lambda: ctx.on(PING, print))
    await fiber.dispose()
    assert "is unloading and cannot register listener ping" in caplog.text
    with pytest.raises(CordisError, match="is disposed"):
        fiber.ctx.plugin(lambda ctx: None)
    assert root.bus.events() == []


async def test_a_raising_body_is_logged_once_undone_and_isolated(root, caplog):
    def body(ctx):
        ctx.on(PING, print)
        raise ValueError("broken")

    broken, sibling = root.plugin(Plugin(body, "crasher")), root.plugin(lambda ctx: None)
    with pytest.raises(ValueError, match="broken"):
        await broken
    assert (broken.state, (await sibling).state) == (State.FAILED, State.ACTIVE)
    assert root.bus.events() == []
    assert caplog.messages == ["plugin crasher failed: ValueError: broken"]


async def test_only_an_update_retries_a_failed_plugin(root):
    tries = []

    def body(ctx, config):
        tries.append(config)
        assert config == "good"

    withdraw = root.provide(THING, 1)
    fiber = root.plugin(Plugin(body, inject=[THING]), "bad")
    await root.settle()
    await withdraw()
    root.provide(THING, 2)
    await root.settle()
    assert (tries, fiber.state) == (["bad"], State.FAILED)
    await fiber.update("good")
    assert (tries, fiber.state) == (["bad", "good"], State.ACTIVE)


class Limits(Options):
    timeout_ms: int = 5


class Config(Options):
    limits: Limits = Limits()


async def test_config_is_validated_and_defaulted(root):
    starts = []
    plugin = Plugin(lambda ctx, config: starts.append(config.limits.timeout_ms), config=Config)
    with pytest.raises(ConfigError, match=r"limits\.timeoutMs: expected `int`"):
        await root.plugin(plugin, {"limits": {"timeoutMs": "soon"}})

    fiber = await root.plugin(plugin)
    with pytest.raises(ConfigError, match=r"unknown key 'timeoutMss'\. Did you mean 'timeoutMs'\?"):
        fiber.update({"limits": {"timeoutMss": 1}})
    assert fiber.active
    await fiber.update({"limits": {"timeoutMs": 9}})
    assert starts == [5, 9]


async def test_an_update_hook_can_absorb_a_change(root):
    starts, absorbed = [], []

    def body(ctx, config):
        starts.append(config)
        ctx.on(CONFIG_UPDATE, lambda new: absorbed.append(new) or new < 10)

    fiber, _other = await root.plugin(body, 1), await root.plugin(body, 2)
    await fiber.update(3)
    assert (starts, absorbed, fiber.config) == ([1, 2], [3], 3)
    await fiber.update(30)
    assert starts == [1, 2, 30]


async def test_disposal_before_the_body_skips_it(root):
    ran = []
    fiber = root.plugin(ran.append)
    await fiber.dispose()
    assert (ran, fiber.state) == ([], State.DISPOSED)


@pytest.mark.parametrize(("midway", "expected"), [(True, [1, 3, 4, 2]), (False, [1, 3, 5, 6, 4, 2])])
async def test_a_generator_stops_at_its_next_yield(root, midway, expected):
    log, reached, proceed = [], asyncio.Event(), asyncio.Event()

    async def body(ctx):
        log.append(1)
        yield lambda: log.append(2)
        reached.set()
        await proceed.wait()
        log.append(3)
        yield lambda: log.append(4)
        log.append(5)
        yield lambda: log.append(6)

    fiber = root.plugin(body)
    await reached.wait()
    proceed.set()
    if not midway:
        await fiber
    await fiber.dispose()
    assert log == expected


@pytest.mark.parametrize("whom", ["self", "parent", "provider"])
async def test_waiting_for_ones_own_disposal_does_not_deadlock(root, whom):
    provider = await root.plugin(lambda ctx: ctx.provide(THING, 1))

    async def child(ctx):
        ctx.on(PING, print)
        await {"self": ctx.fiber, "parent": ctx.fiber.parent, "provider": provider}[whom].dispose()

    await root.plugin(lambda ctx: ctx.inject([THING], child) and None)
    await root.settle()
    assert root.bus.events() == []


async def test_a_lifecycle_listener_may_dispose_the_plugin(root):
    root.on(FIBER_STATE, lambda fiber: fiber.active and fiber.parent and fiber.dispose())
    fiber = await root.plugin(lambda ctx: ctx.on(PING, print))
    assert fiber.state is State.DISPOSED
    assert root.bus.events() == ["fiber/state"]


async def test_cancelling_a_waiter_leaves_the_transition_running(root):
    began, proceed = asyncio.Event(), asyncio.Event()

    async def body(ctx):
        began.set()
        await proceed.wait()

    fiber = root.plugin(body)
    waiter = asyncio.ensure_future(fiber)
    await began.wait()
    waiter.cancel()
    await asyncio.wait([waiter])
    proceed.set()
    assert (await fiber).active


async def test_loading_three_times_leaves_only_the_last_registration(root):
    tools, heard, fiber = Registry("tool"), [], None

    def body(ctx, version):
        tools.add(ctx, "read_file", f"read_file#{version}")
        ctx.on(PING, lambda _: heard.append(version))

    for version in (1, 2, 3):
        if fiber:
            await fiber.dispose()
        fiber = await root.plugin(body, version)
    root.emit(PING, None)
    assert ([entry.value for entry in tools.visible().values()], heard) == (["read_file#3"], [3])
