import asyncio

import pytest

from cordis import Context, CordisError, Key, Plugin, Registry, Service, State, Waterfall

MODEL, LOOP, SHELL, TOOLS = Key("model"), Key("loop"), Key("shell"), Key("tools")


def provider(key, value, name="provider", inject=()):
    return Plugin(lambda ctx: ctx.provide(key, value), name, inject)


def consumer(key, log):
    def body(ctx):
        log.append(f"start {ctx[key]}")
        return lambda: log.append(f"stop {ctx[key]}")

    return Plugin(body, "consumer", [key])


@pytest.mark.parametrize("order", [1, -1])
async def test_mount_order_is_irrelevant(root, order):
    log = []
    for plugin in [provider(MODEL, "flash"), consumer(MODEL, log)][::order]:
        root.plugin(plugin)
    await root.settle()
    assert log == ["start flash"]


async def test_a_dependent_waits_for_the_start_hook(root):
    began, proceed = asyncio.Event(), asyncio.Event()

    class Slow(Service):
        key = MODEL

        async def start(self):
            began.set()
            await proceed.wait()

    root.plugin(Slow)
    await began.wait()
    waiting = await root.plugin(consumer(MODEL, []))
    assert (waiting.state, waiting.missing, root.get(MODEL)) == (State.PENDING, ["model"], None)
    proceed.set()
    await root.settle()
    assert waiting.active


async def test_losing_a_dependency_unloads_transitively_and_regaining_it_reruns(root):
    log = []
    model = root.plugin(provider(MODEL, "flash"))
    fibers = [root.plugin(provider(LOOP, "loop", inject=[MODEL])), root.plugin(consumer(LOOP, log))]
    await root.settle()
    await model.dispose()
    assert [fiber.state for fiber in fibers] == [State.PENDING] * 2
    root.plugin(provider(MODEL, "pro"))
    await root.settle()
    assert log == ["start loop", "stop loop", "start loop"]


async def test_only_injected_or_provided_services_can_be_read(root):
    await root.plugin(provider(MODEL, "flash"))
    injecting = await root.plugin(Plugin(lambda ctx: ctx.provide(LOOP, "loop"), inject=[MODEL]))
    child = await injecting.ctx.plugin(lambda ctx: None)
    assert (child.ctx[MODEL], child.ctx[LOOP], root[LOOP]) == ("flash", "loop", "loop")
    stranger = await root.plugin(Plugin(lambda ctx: None, "stranger"))
    with pytest.raises(CordisError, match="plugin stranger uses service 'model' without listing it"):
        stranger.ctx[MODEL]


async def test_get_never_reloads_and_inject_follows_in_a_child(root):
    log = []

    def body(ctx):
        log.append(f"got {ctx.get(MODEL)}")
        ctx.inject([MODEL], consumer(MODEL, log).apply)

    await root.plugin(body)
    withdraw = root.provide(MODEL, "flash")
    await root.settle()
    await withdraw()
    assert log == ["got None", "start flash", "stop flash"]


async def test_a_second_provider_fails_and_names_the_holder(root):
    log = []
    root.plugin(provider(MODEL, "flash", "A"))
    root.plugin(consumer(MODEL, log))
    await root.settle()
    with pytest.raises(CordisError, match="service 'model' is already provided by plugin A"):
        await root.plugin(provider(MODEL, "pro", "B"))
    assert (log, root[MODEL]) == (["start flash"], "flash")


async def test_providing_again_reloads_dependents(root):
    log = []
    withdraw = root.provide(MODEL, "same")
    await root.plugin(consumer(MODEL, log))
    withdraw()
    root.provide(MODEL, "same")
    await root.settle()
    assert log == ["start same", "stop same", "start same"]


async def test_a_provider_outlasts_its_dependents_on_update_and_disposal(root):
    log = []

    def model(ctx, name):
        log.append(f"A start {name}")
        ctx.provide(MODEL, lambda: name)
        return lambda: log.append("A cleanup")

    def loop(ctx):
        async def cleanup():
            await asyncio.sleep(0)
            log.append(f"loop cleanup {ctx[MODEL]()}")

        log.append(f"loop start {ctx[MODEL]()}")
        return cleanup

    a, looping = root.plugin(model, "flash"), root.plugin(Plugin(loop, inject=[MODEL]))
    await root.settle()
    log.clear()
    a.update("pro")
    await root.settle()
    assert log == ["loop cleanup flash", "A cleanup", "A start pro", "loop start pro"]
    await a.dispose()
    assert (log[4:], looping.state) == (["loop cleanup pro", "A cleanup"], State.PENDING)

    root.plugin(model, "C")
    crasher = root.plugin(lambda ctx: 1 / 0)
    await root.settle()
    with pytest.raises(ZeroDivisionError):
        await crasher
    assert looping.active


async def test_one_transition_runs_at_a_time(root):
    log, gates = [], {name: asyncio.Event() for name in ("loading", "load", "unloading", "unload")}

    async def body(ctx):
        async def cleanup():
            gates["unloading"].set()
            await gates["unload"].wait()
            log.append("unloaded")

        gates["loading"].set()
        await gates["load"].wait()
        log.append(f"loaded {ctx[MODEL]}")
        return cleanup

    withdraw = root.provide(MODEL, 1)
    fiber = root.plugin(Plugin(body, inject=[MODEL]))
    await gates["loading"].wait()
    withdraw()
    gates["load"].set()
    await gates["unloading"].wait()
    root.provide(MODEL, 2)
    gates["unload"].set()
    await fiber
    assert log == ["loaded 1", "unloaded", "loaded 2"]


async def test_a_tool_follows_its_shell(root):
    tools, shells = Registry("tool"), []

    def bash(ctx):
        shells.append(ctx[SHELL])
        tools.add(ctx, "bash", None)

    fiber = root.plugin(Plugin(bash, inject=[SHELL]))

    async def observed():
        await root.settle()
        return fiber.state, list(tools.visible())

    assert await observed() == (State.PENDING, [])
    local = root.plugin(provider(SHELL, "local"))
    assert await observed() == (State.ACTIVE, ["bash"])
    local.dispose()
    assert await observed() == (State.PENDING, [])
    root.plugin(provider(SHELL, "sandbox"))
    assert await observed() == (State.ACTIVE, ["bash"])
    assert shells == ["local", "sandbox"]


async def test_a_loop_waits_obeys_a_gate_and_survives_a_model_swap(root):
    calling = Waterfall("calling")

    def loop(ctx):
        ctx.provide(LOOP, lambda tool: ctx.waterfall(calling, tool, f"{ctx[MODEL]} ran {tool}"))

    async def gate(tool, next):
        return "blocked" if tool == "weather" else await next()

    fiber = await root.plugin(Plugin(loop, inject=[TOOLS, MODEL]))
    assert fiber.missing == ["tools", "model"]
    root.plugin(provider(TOOLS, "tools"))
    flash = root.plugin(provider(MODEL, "flash"))
    blocker = root.plugin(lambda ctx: ctx.on(calling, gate))
    await root.settle()
    assert await root[LOOP]("weather") == "blocked"
    await blocker.dispose()
    assert await root[LOOP]("weather") == "flash ran weather"
    await flash.dispose()
    assert root.get(LOOP) is None
    root.plugin(provider(MODEL, "pro"))
    await root.settle()
    assert await root[LOOP]("weather") == "pro ran weather"


async def test_an_isolated_name_has_its_own_slot_and_no_fallback(root):
    root.provide(SHELL, "outer")
    root.provide(MODEL, "shared")
    private = root.isolate(SHELL)
    assert (private.get(SHELL), private.get(MODEL)) == (None, "shared")
    private.provide(SHELL, "inner")
    assert (root[SHELL], private[SHELL], root.isolate(SHELL).get(SHELL)) == ("outer", "inner", None)
    root.isolate(SHELL, "team").provide(SHELL, "team's")
    assert root.isolate(SHELL, "team").get(SHELL) == "team's"


def test_intercepts_merge_from_the_outside_in():
    ctx = Context().intercept(SHELL, {"a": 1, "b": 1}).intercept(SHELL, {"b": 2})
    assert (ctx.intercepted(SHELL), ctx.intercepted(MODEL)) == ({"a": 1, "b": 2}, {})


async def test_a_scoped_entry_shadows_a_global_one_in_its_scope_only(root):
    tools = Registry("tool")
    tools.add(root, "read", "global")
    before = tools.visible("b")
    tools.add(root.scoped("a"), "read", "scoped")
    assert (tools.visible("a")["read"].value, tools.visible("b")["read"].value) == ("scoped", "global")
    assert tools.visible("b") is before
    with pytest.raises(CordisError, match="tool 'read' is already registered by plugin root"):
        tools.add(root, "read", "again")
