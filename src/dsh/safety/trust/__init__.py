"""Trust: a project's own configuration does nothing until the user has accepted exactly that content."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Literal, Protocol

import msgspec

from cordis import Context, Effect, Key, Parallel
from dsh.core.agent import Agent
from dsh.core.ui import Card


class Content(msgspec.Struct, frozen=True):
    """Something in a project that would run, or steer what runs. Use these very bytes, never a second read."""

    #: Such as "plugins".
    kind: str
    #: The file that declares it, as an absolute path.
    path: str
    #: That file and the scripts that it names, by path. A change to any of them needs trust again.
    files: Mapping[str, bytes]
    #: What trusting it does, in a sentence for the user.
    effect: str
    #: What the user is shown. They are logged, so leave secrets out.
    cards: list[Card] = []


State = Literal["trusted", "declined", "changed", "new"]
#: Gives what a workspace holds. It runs nothing.
Finder = Callable[[str], Awaitable[Iterable[Content]]]


class Trust(Protocol):
    def find_with(self, owner: Context, kind: str, finder: Finder) -> Effect:
        """Let `dsh trust` and `/trust` find a kind of content."""

    async def found(self, workspace: str) -> list[Content]: ...

    def state(self, content: Content) -> State: ...

    async def require(self, agent: Agent, content: Content) -> bool:
        """Whether it may be used. Once in a session, the user is asked if they are there, and otherwise told."""

    async def grant(self, content: Content) -> None: ...

    async def revoke(self, folder: str) -> list[str]:
        """Forget every decision about files in or below a folder, and give their paths."""

    def trusted(self) -> list[tuple[str, str]]:
        """The path and the kind of all that has been trusted."""


TRUST = Key[Trust]("trust")

#: Trust in a path was granted or revoked through this process.
TRUST_CHANGED: Parallel[str] = Parallel("trust/changed")
