import asyncio

import pytest

from cordis import Bail, CordisError, Emit, Key, Parallel, Plugin, Serial, Waterfall, culprit, describe

EMIT, PARALLEL, SERIAL, BAIL, FALL = Emit("e"), Parallel("p"), Serial("s"), Bail("b"), Waterfall("w")


async def test_listeners_run_by_priority_then_row_then_registration(root):
    order = []
    late, early = await root.plugin(lambda ctx: None), await root.plugin(lambda ctx: None)
    early.row_position, late.row_position = 1, 2
    late.ctx.on(EMIT, lambda _: order.append("late"))
    early.ctx.on(EMIT, lambda _: order.append("early 1"))
    early.ctx.on(EMIT, lambda _: order.append("early 2"))
    late.ctx.on(EMIT, lambda _: order.append("urgent"), priority=5)
    late.ctx.on(EMIT, lambda _: order.append("prepended"), prepend=True)
    root.emit(EMIT, None)
    assert order == ["prepended", "urgent", "early 1", "early 2", "late"]


async def test_dispatch_uses_a_snapshot(root):
    heard = []

    def first(_):
        second()
        root.on(EMIT, lambda _: heard.append("new"))

    root.on(EMIT, first)
    second = root.on(EMIT, lambda _: heard.append("removed"))
    root.emit(EMIT, None)
    assert heard == ["removed"]


async def test_once_detaches_before_running(root):
    heard = []

    def listener(number):
        heard.append(number)
        root.emit(EMIT, number + 1)

    root.once(EMIT, listener)
    root.emit(EMIT, 1)
    assert (heard, root.bus.events()) == ([1], [])


async def test_emit_raises_the_first_error_and_names_its_plugin(root):
    heard = []
    await root.plugin(Plugin(lambda ctx: ctx.on(EMIT, lambda _: 1 / 0), "faulty"))
    root.on(EMIT, heard.append)
    with pytest.raises(ZeroDivisionError) as caught:
        root.emit(EMIT, 1)
    assert describe(caught.value) == "ZeroDivisionError: division by zero (in plugin faulty)"
    root.notify(EMIT, 2)
    assert heard == [2]


async def test_a_listener_of_the_wrong_shape_is_refused_at_registration(root):
    async def asynchronous(payload): ...

    for event in (EMIT, BAIL):
        with pytest.raises(CordisError, match="is async, but this event is synchronous"):
            root.on(event, asynchronous)
    with pytest.raises(CordisError, match=r"plugin root for 'w' must take \(payload, next\)"):
        root.on(FALL, asynchronous)


async def test_parallel_waits_for_all_then_raises_every_failure(root):
    started, finished = asyncio.Event(), []

    async def waiting(_):
        await started.wait()
        finished.append(True)

    for listener in (waiting, lambda _: 1 / 0, lambda _: started.set() or {}["x"]):
        root.on(PARALLEL, listener)
    with pytest.raises(ExceptionGroup) as caught:
        await root.parallel(PARALLEL, None)
    assert [type(error) for error in caught.value.exceptions] == [ZeroDivisionError, KeyError]
    assert finished == [True]


@pytest.mark.parametrize("answer", [0, "", "yes"])
async def test_serial_and_bail_give_the_first_answer(root, answer):
    assert (await root.serial(SERIAL, None), root.bail(BAIL, None)) == (None, None)
    for value in (None, False, answer, "too late"):
        root.on(SERIAL, lambda _, value=value: asyncio.sleep(0, value))
        root.on(BAIL, lambda _, value=value: value)
    assert await root.serial(SERIAL, None) is answer
    assert root.bail(BAIL, None) is answer


@pytest.mark.parametrize(("number", "expected"), [(5, 20), (500, 8)])
async def test_a_waterfall_nests_first_outermost(root, number, expected):
    async def add(n, next):
        return await next() + 10

    async def double(n, next):
        return await next() * 2

    async def cap(n, next):
        return -1 if n > 100 else await next()

    for listener in (add, double, cap):
        root.on(FALL, listener)
    assert await root.waterfall(FALL, number, number) == expected


@pytest.mark.parametrize(("text", "expected", "runs"), [("hello", "HELLO", 1), ("blocked words", "** BLOCKED **", 0)])
async def test_skipping_next_skips_everything_inside(root, text, expected, runs):
    defaults, deciders = [], []

    async def shout(text, next):
        return (await next()).upper()

    async def block(text, next):
        return "** blocked **" if "blocked" in text else await next()

    async def default():
        defaults.append(text)
        return text

    await root.plugin(Plugin(lambda ctx: ctx.on(FALL, shout), "shout"))
    await root.plugin(Plugin(lambda ctx: ctx.on(FALL, block), "block"))
    assert await root.waterfall(FALL, text, default, decided=lambda fiber: deciders.append(fiber.name)) == expected
    assert (len(defaults), deciders) == (runs, ["shout"] if runs else ["block", "shout"])


async def twice(_, next):
    await next()
    return await next()


async def forgets_next(_, next): ...


async def forgets_return(_, next):
    await next()


@pytest.mark.parametrize(
    ("listener", "problem"),
    [(twice, "twice"), (forgets_next, "returned nothing"), (forgets_return, "returned nothing")],
)
async def test_misusing_next_names_the_plugin(root, listener, problem):
    await root.plugin(Plugin(lambda ctx: ctx.on(FALL, listener), "careless"))
    with pytest.raises(CordisError, match=f"plugin careless for 'w' .*{problem}"):
        await root.waterfall(FALL, None, 1)


async def test_a_listener_is_not_blamed_for_an_error_that_it_passes_on(root):
    async def default():
        raise ValueError

    root.on(FALL, lambda _, next: next())
    with pytest.raises(ValueError, match=r"^$") as caught:
        await root.waterfall(FALL, None, default)
    assert culprit(caught.value) is None


async def test_filters_and_scopes_pick_listeners_unless_they_listen_everywhere(root):
    shell, heard = Key("shell"), []
    private = root.isolate(shell)
    root.on(EMIT, lambda _: heard.append("outside"))
    private.on(EMIT, lambda _: heard.append("inside"))
    root.scoped("a").on(EMIT, lambda _: heard.append("scoped"))
    root.scoped("b").on(EMIT, lambda _: heard.append("everywhere"), everywhere=True)
    private.emit(EMIT, None, where=private.same_realm(shell))
    assert heard == ["inside", "everywhere"]
    root.scoped("a").emit(EMIT, None)
    assert heard[2:] == ["outside", "inside", "scoped", "everywhere"]
