"""The library: every stored session, whether or not it is open, here or in another process."""

from typing import Literal, Protocol

import msgspec

from cordis import Emit, Key


class Entry(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """Times are in milliseconds since 1970."""

    id: str
    #: The name that the user gave it, or else the start of its first prompt.
    title: str
    workspace: str
    created: int
    modified: int
    turns: int
    #: The session that delegated to this one.
    parent: str | None
    forked_from: str | None
    #: A `newer` log is from a later dsh, and is left alone.
    state: Literal["ok", "damaged", "newer"]
    pinned: bool = False
    archived: bool = False


class Hit(msgspec.Struct, frozen=True):
    session: Entry
    #: The event that the snippet is from; -1 if it is from the title.
    seq: int
    #: The text before the match, the match, and the text after it, on one line.
    snippet: tuple[str, str, str]


Format = Literal["markdown", "html"]


class Library(Protocol):
    """All raise `SessionError`. `archived=None` means with and without; `workspace=None` means every one."""

    async def listing(
        self,
        *,
        workspace: str | None = None,
        archived: bool | None = False,
        subagents: bool = False,
        limit: int | None = None,
    ) -> list[Entry]:
        """The pinned first, then the latest changed."""

    async def find(self, prefix: str) -> Entry:
        """The session with that id, or the only one whose id starts so."""

    async def search(
        self, query: str, *, workspace: str | None = None, subagents: bool = False, limit: int = 20
    ) -> list[Hit]:
        """Sessions that hold every word or "quoted phrase", in the order of `listing`, archived ones too."""

    async def label(
        self, session_id: str, *, title: str | None = None, pinned: bool | None = None, archived: bool | None = None
    ) -> None:
        """Rename, pin or archive. An empty title brings back the one from the first prompt."""

    async def fork(self, session_id: str, *, through: int | None = None) -> str:
        """The id of the copy, which is not open."""

    async def delete(self, session_id: str) -> None:
        """For good, with its subagents' sessions. Refused while it is open."""

    async def repair(self, session_id: str, *, workspace: str | None = None) -> list[str]:
        """Mend it on a copy, and say what was done. `workspace` is for a log that has lost its header."""

    async def export(self, session_id: str, format: Format) -> str: ...


LIBRARY = Key[Library]("library")

#: The id of a session that this process has labelled, made by forking, repaired or deleted.
LIBRARY_CHANGED: Emit[str] = Emit("library/changed")
