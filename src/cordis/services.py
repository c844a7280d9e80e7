"""Services: typed keys, the realms that give a name its slot, and who holds each slot."""

from __future__ import annotations

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import msgspec

from cordis.errors import CordisError

if TYPE_CHECKING:
    from cordis.context import Context
    from cordis.fiber import Fiber

T = TypeVar("T")

#: A service's name, and the label of the realm that it is looked up in.
Slot = tuple[str, Hashable]


class Key(Generic[T]):
    """Names a service and carries its type. Keys compare by name, so they survive a reload."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"Key({self.name!r})"


def names(keys: Iterable[Key[Any] | str]) -> tuple[str, ...]:
    """The distinct service names in an `inject` list."""
    return tuple(dict.fromkeys(key if isinstance(key, str) else key.name for key in keys))


class Realm(msgspec.Struct, eq=False):
    """What a subtree sees differently from its parent: private slots, and settings for services."""

    parent: Realm | None = None
    labels: Mapping[str, Hashable] = {}
    intercepts: Mapping[str, Mapping[str, object]] = {}

    def slot(self, name: str) -> Slot:
        if name in self.labels:
            return name, self.labels[name]
        return self.parent.slot(name) if self.parent else (name, None)

    def settings(self, name: str) -> dict[str, object]:
        return {**(self.parent.settings(name) if self.parent else {}), **self.intercepts.get(name, {})}


class Provision:
    """One act of providing. Its id is never reused, so a dependent can tell that it must reload."""

    _ids = itertools.count(1)

    def __init__(self, ctx: Context, name: str, value: object) -> None:
        self.id = next(self._ids)
        self.ctx = ctx
        self.name = name
        self.value = value
        self.slot = ctx.realm.slot(name)
        self.users: set[Fiber] = set()
        self._unused = asyncio.Event()

    def release(self, user: Fiber) -> None:
        self.users.discard(user)
        if not self.users:
            self._unused.set()

    async def unused(self) -> None:
        """Wait until every plugin that started with this service has unloaded."""
        while self.users:
            self._unused.clear()
            await self._unused.wait()


class Services:
    """Every provision in one kernel, and the plugins that inject each name."""

    def __init__(self) -> None:
        self._slots: dict[Slot, Provision] = {}
        self._dependents: defaultdict[str, dict[Fiber, None]] = defaultdict(dict)

    def __iter__(self) -> Iterator[Provision]:
        return iter(list(self._slots.values()))

    def active(self, slot: Slot) -> Provision | None:
        provision = self._slots.get(slot)
        return provision if provision and provision.ctx.fiber.active else None

    def add(self, provision: Provision) -> None:
        _claim(self._slots, provision.slot, provision)
        provision.ctx.fiber.provided.append(provision)
        if provision.ctx.fiber.active:
            self.announce(provision.name)

    def remove(self, provision: Provision) -> None:
        del self._slots[provision.slot]
        provision.ctx.fiber.provided.remove(provision)
        self.announce(provision.name)

    def follow(self, fiber: Fiber) -> None:
        for name in fiber.inject:
            self._dependents[name][fiber] = None

    def unfollow(self, fiber: Fiber) -> None:
        for name in fiber.inject:
            del self._dependents[name][fiber]
            if not self._dependents[name]:
                del self._dependents[name]

    def announce(self, name: str) -> None:
        """Have the plugins that inject `name` look again at what provides it."""
        for fiber in list(self._dependents.get(name, ())):
            fiber.refresh()

    def realms_changed(self) -> None:
        """Move each provision to its new slot. Raises, and moves nothing, if two would share one."""
        slots: dict[Slot, Provision] = {}
        for provision in self:
            _claim(slots, provision.ctx.realm.slot(provision.name), provision)
        self._slots = slots
        for slot, provision in slots.items():
            provision.slot = slot
        for name in list(self._dependents):
            self.announce(name)


def _claim(slots: dict[Slot, Provision], slot: Slot, provision: Provision) -> None:
    holder = slots.setdefault(slot, provision)
    if holder is not provision:
        raise CordisError(
            f"service '{provision.name}' is already provided by plugin {holder.ctx.fiber.name}; "
            "disable one of the two, or isolate them"
        )
