"""What a place to keep sessions has to offer."""

from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

import msgspec

from cordis import CordisError, Key
from dsh.core.session.events import Event, SessionHeader


class SessionError(CordisError):
    """A session cannot be opened or written. The message says what to do."""


class NewerFormatError(SessionError):
    """A later dsh wrote the log. Nothing reads, repairs or deletes it."""


class Journal(Protocol):
    """One session's storage."""

    header: SessionHeader
    #: What had to be mended on opening, in words for the user.
    repairs: list[str]

    def __len__(self) -> int: ...

    def read(self, types: Collection[str] | None = None, since: int = 0) -> Iterator[Event]:
        """Events in order, from `seq` `since` on."""

    def last_seq(self, type: str) -> int:
        """-1 if there is no event of that type."""

    def append(self, event: Event) -> None:
        """Store the event so that it survives this process, or raise `SessionError` and store none of it."""

    async def sync(self) -> None:
        """Make all that is stored survive a power cut."""

    def attach(self, data: bytes) -> str:
        """Store bytes, and give their digest."""

    def attachment(self, digest: str) -> bytes: ...

    def digests(self) -> list[str]: ...

    def close(self) -> None: ...


class Stored(msgspec.Struct, frozen=True, gc=False):
    """A session in a listing. `stamp` changes whenever the session does."""

    id: str
    modified: float
    stamp: str


class Store(Protocol):
    def create(self, header: SessionHeader, seed: Iterable[Event] = ()) -> Journal:
        """A new session, whole or not at all, held for writing."""

    def open(self, session_id: str, *, write: bool) -> Journal:
        """One writer at a time, across processes. A reader changes nothing and sees the log as it was on opening."""

    def exists(self, session_id: str) -> bool: ...

    def header(self, session_id: str) -> SessionHeader: ...

    def listing(self) -> list[Stored]:
        """Every session, the latest changed first, without reading any."""

    def delete(self, session_id: str) -> None:
        """With its attachments and earlier generations. Refused while the session is held for writing."""

    def repair(self, session_id: str, cwd: str) -> list[str]:
        """Mend a damaged log on a copy, and say what was done. `cwd` is used only if the header is lost."""


STORE = Key[Store]("session-store")
