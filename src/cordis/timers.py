"""Timers that stop with their owner. All times are in seconds."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import ParamSpec

from cordis.context import Context
from cordis.effects import Effect
from cordis.errors import CordisError, describe, log

P = ParamSpec("P")


class _Alarm:
    """One pending call that can be set again and again."""

    def __init__(self, owner: Context, label: str) -> None:
        self._handle: asyncio.TimerHandle | None = None
        self.effect = owner.defer(self._clear, label)

    @property
    def pending(self) -> bool:
        return self._handle is not None

    def set(self, delay: float, callback: Callable[[], object]) -> None:
        self._clear()
        if not self.effect.undone:
            self._handle = asyncio.get_running_loop().call_later(delay, self._ring, callback)

    def _clear(self) -> None:
        if self._handle:
            self._handle.cancel()
        self._handle = None

    def _ring(self, callback: Callable[[], object]) -> None:
        self._handle = None
        try:
            callback()
        except Exception as error:
            effect = self.effect
            log.error("%s of plugin %s failed: %s", effect.label, effect.owner.name, describe(error), exc_info=error)


def timeout(owner: Context, delay: float, callback: Callable[[], object]) -> Effect:
    """Call `callback` once, after `delay`."""
    alarm = _Alarm(owner, "timeout")

    def ring() -> None:
        alarm.effect.undo()
        callback()

    alarm.set(delay, ring)
    return alarm.effect


def interval(owner: Context, period: float, callback: Callable[[], object]) -> Effect:
    """Call `callback` every `period`."""
    alarm = _Alarm(owner, "interval")

    def ring() -> None:
        alarm.set(period, ring)
        callback()

    alarm.set(period, ring)
    return alarm.effect


def debounce(owner: Context, delay: float, callback: Callable[P, object]) -> Callable[P, None]:
    """A function that passes its latest call on once `delay` has gone by without another."""
    alarm = _Alarm(owner, "debounce")

    def debounced(*args: P.args, **kwargs: P.kwargs) -> None:
        alarm.set(delay, partial(callback, *args, **kwargs))

    return debounced


def throttle(
    owner: Context, period: float, callback: Callable[P, object], *, trailing: bool = True
) -> Callable[P, None]:
    """A function that passes a call on at once, then at most one each `period`: the latest, if `trailing`."""
    alarm = _Alarm(owner, "throttle")
    held_back: list[Callable[[], object]] = []

    def release() -> None:
        if held_back:
            alarm.set(period, release)
            held_back.pop()()

    def throttled(*args: P.args, **kwargs: P.kwargs) -> None:
        if alarm.effect.undone or (alarm.pending and not trailing):
            return
        held_back[:] = [partial(callback, *args, **kwargs)]
        if not alarm.pending:
            release()

    return throttled


async def sleep(owner: Context, delay: float) -> None:
    """`asyncio.sleep`, but raises `CordisError` if the owner unloads first."""
    async with aclosing(ticks(owner, delay)) as each:
        await anext(each)


async def ticks(owner: Context, period: float) -> AsyncGenerator[None, None]:
    """Yield every `period`; raises as `sleep` does."""
    unloaded = asyncio.Event()
    # One effect for all the ticks: an owner that has begun to unload can register no more.
    effect = owner.defer(unloaded.set, "sleep")
    try:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(period):
                    await unloaded.wait()
            if unloaded.is_set():
                raise CordisError(f"plugin {owner.fiber.name} was unloaded")
            yield
    finally:
        effect.forget()
