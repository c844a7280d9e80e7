"""Typed events. An event's class is its dispatch mode, and fixes what its listeners look like."""

from collections.abc import Awaitable, Callable
from typing import ClassVar, Generic, TypeVar

P = TypeVar("P")
R = TypeVar("R")
L = TypeVar("L", bound=Callable[..., object])

#: Runs the rest of a waterfall and gives its result.
Next = Callable[[], Awaitable[R]]


class Event(Generic[L]):
    """An event with listeners of type `L`. Listeners are found by the event's name."""

    synchronous: ClassVar[bool] = False
    arguments: ClassVar[tuple[str, ...]] = ("payload",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class Emit(Event[Callable[[P], None]], Generic[P]):
    """Listeners run at once, in order, and their results are ignored."""

    synchronous = True


class Parallel(Event[Callable[[P], Awaitable[None] | None]], Generic[P]):
    """Listeners run concurrently, and all of them finish."""


class Serial(Event[Callable[[P], Awaitable[R | None] | R | None]], Generic[P, R]):
    """Listeners are awaited in order until one gives something other than `None` or `False`."""


class Bail(Event[Callable[[P], R | None]], Generic[P, R]):
    """The synchronous form of `Serial`."""

    synchronous = True


class Waterfall(Event[Callable[[P, Next[R]], Awaitable[R]]], Generic[P, R]):
    """Listeners nest around a default, first outermost. Each returns `await next()` or an answer of its own."""

    arguments = ("payload", "next")
