"""The running plugins: looking at them, and changing which run."""

from typing import Any, Literal, Protocol

import msgspec

from cordis import CordisError, Key
from dsh.core.data import Json

#: A `pending` plugin waits for a service.
State = Literal["active", "pending", "loading", "unloading", "failed", "disposed", "disabled"]


class Wait(msgspec.Struct, frozen=True, rename="camel"):
    service: str
    #: The service that is there and has the most similar name.
    nearest: str | None = None


class Node(msgspec.Struct, frozen=True, rename="camel"):
    """A mounted plugin. That of a row has the row's name."""

    name: str
    state: State
    error: str = ""
    waits_for: list[Wait] = []
    provides: list[str] = []
    injects: list[str] = []
    #: Such as "tool read" or "listener tools/execute", oldest first.
    effects: list[str] = []
    children: list["Node"] = []


class RowInfo(msgspec.Struct, frozen=True, rename="camel"):
    #: Empty for a row that has none, and so cannot be managed.
    id: str
    module: str
    #: A bundle, or a file and line.
    origin: str
    required: bool
    built_in: bool
    plugin: Node
    summary: str = ""
    #: Why it is enabled and yet not running, in a sentence.
    problem: str = ""
    #: As written, with `{"!expr": SOURCE}` for an expression.
    config: Any = None
    #: A JSON Schema; absent if it takes no config, or is not imported.
    config_schema: Json | None = None


class ListenerInfo(msgspec.Struct, frozen=True, rename="camel"):
    plugin: str
    priority: int
    #: The agent that it is limited to.
    scope: str | None = None


class EventInfo(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    mode: str
    #: In the order of calling.
    listeners: list[ListenerInfo]


class Tree(msgspec.Struct, frozen=True, rename="camel"):
    rows: list[RowInfo]
    #: The name of the row or plugin that provides each; `launcher` for the launcher's own.
    services: dict[str, str]
    events: list[EventInfo]


#: Whose patch a change is written to: the running profile's, or the home's, which every profile has.
Where = Literal["profile", "home"]


class Changed(msgspec.Struct, frozen=True, rename="camel"):
    #: The ids of the rows that were changed, added or removed.
    rows: list[str]
    #: The folder in whose files the change is kept.
    folder: str
    #: Such as the rows that now wait for a service.
    warnings: list[str] = []


class PluginError(CordisError):
    pass


class Plugins(Protocol):
    """Looks at the running rows, and changes them.

    A change is first tried on a second copy of the profile. If that would not start, or a row would fail, the method
    raises `CordisError` and writes nothing. Otherwise it returns once hot reload has applied the change.
    """

    def tree(self) -> Tree:
        """As of now. `cordis.FIBER_STATE` says when to look again."""

    async def enable(self, row_id: str, where: Where = "home", *, instead_of: str | None = None) -> Changed:
        """`instead_of` is a row to disable in the same step, as when swapping a provider."""

    async def disable(self, row_id: str, where: Where = "home") -> Changed: ...

    async def configure(self, row_id: str, config: Json, where: Where = "home") -> Changed:
        """Replace a row's config whole."""

    async def add(self, source: str, where: Where = "home") -> Changed:
        """Install, or update, a file, a folder, a git URL or a package. This runs its code, outside the sandbox."""

    async def remove(self, name: str, where: Where = "home") -> Changed:
        """Take out a row that a patch inserts, or an added package, and every entry that names it."""


PLUGINS = Key[Plugins]("plugins")
