"""Who listens to what, and the ways of calling them."""

from __future__ import annotations

import asyncio
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec

from cordis.errors import CordisError, blame, describe, log
from cordis.events import Event, Next

if TYPE_CHECKING:
    from cordis.context import Context
    from cordis.effects import Disposer
    from cordis.fiber import Fiber

_registrations = itertools.count(1)


class Listener(msgspec.Struct, eq=False):
    """A callback, the context that registered it, and its place in line."""

    ctx: Context
    event: Event[Any]
    callback: Callable[..., Any]
    priority: int
    prepend: bool
    everywhere: bool
    number: int = msgspec.field(default_factory=lambda: next(_registrations))

    def __post_init__(self) -> None:
        if self.event.synchronous and inspect.iscoroutinefunction(self.callback):
            raise self.fault("is async, but this event is synchronous; start async work with ctx.spawn()")
        try:
            inspect.signature(self.callback).bind(*self.event.arguments)
        except TypeError:
            raise self.fault(f"must take ({', '.join(self.event.arguments)})") from None
        except ValueError:
            pass  # Some built-in functions have no signature to check.

    def rank(self) -> tuple[int, ...]:
        return (0, -self.number) if self.prepend else (1, -self.priority, self.ctx.fiber.position, self.number)

    def fault(self, problem: str) -> CordisError:
        return CordisError(f"the listener of plugin {self.ctx.fiber.name} for '{self.event.name}' {problem}")

    def call(self, payload: object) -> Any:
        try:
            result = self.callback(payload)
        except Exception as error:
            blame(error, self.ctx.fiber.name)
            raise
        if result is not None and inspect.iscoroutine(result):
            result.close()
            raise self.fault("returned a coroutine, but this event is synchronous")
        return result

    async def acall(self, *arguments: object) -> Any:
        try:
            result = self.callback(*arguments)
            return await result if inspect.isawaitable(result) else result
        except Exception as error:
            blame(error, self.ctx.fiber.name)
            raise


class Bus:
    """Every listener in one kernel. Order is worked out on first use after a change."""

    def __init__(self) -> None:
        self._listeners: dict[str, set[Listener]] = {}
        self._ordered: dict[str, Sequence[Listener]] = {}

    def add(self, listener: Listener) -> Disposer:
        name = listener.event.name
        self._listeners.setdefault(name, set()).add(listener)
        self._ordered.pop(name, None)

        def remove() -> None:
            self._listeners[name].remove(listener)
            self._ordered.pop(name, None)
            if not self._listeners[name]:
                del self._listeners[name]

        return remove

    def events(self) -> list[str]:
        return sorted(self._listeners)

    def listeners(self, name: str) -> Sequence[Listener]:
        """A snapshot, in the order of calling."""
        if name not in self._listeners:
            return ()
        if name not in self._ordered:
            self._ordered[name] = sorted(self._listeners[name], key=Listener.rank)
        return self._ordered[name]

    def positions_changed(self) -> None:
        self._ordered.clear()


def notify(listeners: Sequence[Listener], payload: object) -> None:
    for listener in listeners:
        try:
            listener.call(payload)
        except Exception as error:
            log.error("a listener for '%s' failed: %s", listener.event.name, describe(error), exc_info=error)


async def parallel(listeners: Sequence[Listener], payload: object) -> None:
    results = await asyncio.gather(*(listener.acall(payload) for listener in listeners), return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise BaseExceptionGroup(f"listeners for '{listeners[0].event.name}' failed", errors)


async def serial(listeners: Sequence[Listener], payload: object) -> Any:
    for listener in listeners:
        if (result := await listener.acall(payload)) is not None and result is not False:
            return result
    return None


def bail(listeners: Sequence[Listener], payload: object) -> Any:
    for listener in listeners:
        if (result := listener.call(payload)) is not None and result is not False:
            return result
    return None


async def waterfall(
    listeners: Sequence[Listener],
    payload: object,
    default: Next[Any],
    decided: Callable[[Fiber], object] | None,
    index: int = 0,
) -> Any:
    if index == len(listeners):
        return await default()
    listener = listeners[index]
    called = False
    inner: object = msgspec.UNSET
    inner_error: Exception | None = None

    async def rest() -> Any:
        nonlocal called, inner, inner_error
        if called:
            raise listener.fault("called next() twice")
        called = True
        try:
            inner = await waterfall(listeners, payload, default, decided, index + 1)
        except Exception as error:
            inner_error = error
            raise
        return inner

    try:
        result = await listener.callback(payload, rest)
    except Exception as error:
        if error is not inner_error:
            blame(error, listener.ctx.fiber.name)
        raise
    if result is not inner:
        if result is None:
            raise listener.fault("returned nothing; return `await next()` or an answer of your own")
        if decided:
            decided(listener.ctx.fiber)
    return result
