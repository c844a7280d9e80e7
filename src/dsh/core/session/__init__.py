"""Sessions. The log is the state: history, resume, fork and every front end derive from it.

The types of events are in `dsh.core.session.events`.
"""

from collections.abc import Callable
from typing import Protocol

import msgspec

from cordis import Context, Effect, Emit, Key
from dsh.core.session.events import Event, EventType, SessionHeader
from dsh.core.session.log import Session, View
from dsh.core.session.store import STORE, Journal, SessionError, Store, Stored
from dsh.core.session.surface import Surface

__all__ = [
    "SESSIONS", "SESSION_EVENT", "STORE", "Event", "EventType", "Journal", "Logged", "Session", "SessionError",
    "SessionHeader", "Sessions", "Store", "Stored", "Surface", "View",
]  # fmt: skip


class Sessions(Protocol):
    """A session from `create`, `resume` or `fork` is held for writing until `close`. All raise `SessionError`."""

    def create(self, cwd: str, *, session_id: str | None = None, parent: Session | None = None) -> Session:
        """`parent` is the session that delegates to this one."""

    def resume(self, session_id: str) -> Session:
        """Also closes a turn that a crash left open."""

    def fork(self, session_id: str, *, through: int | None = None, parent: Session | None = None) -> Session:
        """A new session that starts with a copy of the events up to and including `seq` `through`."""

    def read(self, session_id: str) -> Session:
        """The log as it is now, for reading only, whoever holds it. Close this too."""

    def close(self, session: Session) -> None: ...

    def exists(self, session_id: str) -> bool: ...

    def latest(self, cwd: str) -> str | None:
        """The id of the session that a person last used in a folder."""

    def redact(self, owner: Context, name: str, redactor: Callable[[bytes], bytes]) -> Effect:
        """Pass each event's JSON through `redactor` before it is stored, and so before the model sees it."""


SESSIONS = Key[Sessions]("sessions")


class Logged(msgspec.Struct, frozen=True):
    session: Session
    event: Event


#: An event has been stored. A listener cannot append from here, and one that fails affects nobody.
SESSION_EVENT: Emit[Logged] = Emit("session/event")
