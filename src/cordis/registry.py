"""A table of named things that plugins contribute, for services to build on."""

from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

import msgspec

from cordis.context import Context
from cordis.effects import Disposer, Effect
from cordis.errors import CordisError

T = TypeVar("T")


class Entry(msgspec.Struct, Generic[T], frozen=True):
    owner: Context
    value: T


class Registry(Generic[T]):
    """Each entry is an effect of its owner. One added through a scoped context shadows a global one in that scope."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._scopes: dict[Hashable, dict[str, Entry[T]]] = {}
        self._views: dict[Hashable, Mapping[str, Entry[T]]] = {}

    def add(self, owner: Context, name: str, value: T) -> Effect:
        """Raises if the name is taken in the owner's scope."""
        scope = owner.scope

        def remove() -> None:
            del self._scopes[scope][name]
            if not self._scopes[scope]:
                del self._scopes[scope]
            self._changed(scope)

        def setup() -> Disposer:
            if holder := self._scopes.get(scope, {}).get(name):
                raise CordisError(f"{self._kind} '{name}' is already registered by plugin {holder.owner.fiber.name}")
            self._scopes.setdefault(scope, {})[name] = Entry(owner, value)
            self._changed(scope)
            return remove

        return owner.effect(setup, f"{self._kind} {name}")

    def visible(self, scope: Hashable = None) -> Mapping[str, Entry[T]]:
        """What `scope` sees, sorted by name. It stays the same object until that changes, so it can key a cache."""
        if scope not in self._scopes:
            scope = None
        if scope not in self._views:
            entries = {**self._scopes.get(None, {}), **self._scopes.get(scope, {})}
            self._views[scope] = {name: entries[name] for name in sorted(entries)}
        return self._views[scope]

    def _changed(self, scope: Hashable) -> None:
        if scope is None:
            self._views.clear()
        else:
            self._views.pop(scope, None)
