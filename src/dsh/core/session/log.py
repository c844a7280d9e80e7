"""A session: an append-only log, and views that are kept up to date from it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator
from typing import Any, Protocol, TypeVar, cast

import msgspec

from cordis import describe
from cordis.errors import log
from dsh.core.data import clean, encode
from dsh.core.session.events import NOTICE, TURN_START, WORKING_DIRECTORY, Event, EventType, Notice, TurnStart
from dsh.core.session.store import Journal, SessionError
from dsh.core.session.surface import Surface

D = TypeVar("D")


class View(Protocol):
    """State that is derived from the log, one event at a time. It must be made without arguments."""

    @property
    def types(self) -> Collection[str]:
        """The names of the events that it wants."""

    def apply(self, event: Event) -> None: ...


V = TypeVar("V", bound=View)


class Session:
    """Events stay on disk; memory holds only the views that were asked for."""

    def __init__(
        self,
        journal: Journal,
        announce: Callable[[Session, Event], None] = lambda session, event: None,
        redact: Callable[[bytes], bytes] = lambda raw: raw,
    ) -> None:
        self.journal = journal
        self.header = journal.header
        self.id = journal.header.id
        #: The `seq` of the first event that this process logs.
        self.opened_at = len(journal)
        self._announce = announce
        self._redact = redact
        self._announcing = False
        self._views: dict[str, View] = {}
        self._latest: dict[str, tuple[type[Any], Any]] = {}

    def __repr__(self) -> str:
        return f"<Session {self.id}>"

    @property
    def next_seq(self) -> int:
        return len(self.journal)

    @property
    def cwd(self) -> str:
        return (self.last(WORKING_DIRECTORY) or self.header).cwd

    @property
    def turn_number(self) -> int:
        """Of the latest turn, open or not; 0 before the first."""
        return (self.last(TURN_START) or TurnStart(0)).turn

    @property
    def surface(self) -> Surface:
        """The history as the model sees it."""
        return self.view(Surface)

    def append(self, kind: EventType[D], data: D) -> Event:
        """Store an event, then announce it. Raises `SessionError`, and stores nothing, if it could not be read back."""
        if self._announcing:
            raise SessionError(f"'{kind.name}' cannot be logged from a session/event listener; log it from a task")
        raw = self._redact(_lossless(kind, data))
        event = Event(self.next_seq, time.time_ns() // 1_000_000, kind.name, msgspec.Raw(raw))
        if kind.name in Surface.types:
            self.surface.check(event)
        self.journal.append(event)
        self._latest.pop(kind.name, None)
        self._announcing = True
        try:
            self._update_views(event)
            self._announce(self, event)
        finally:
            self._announcing = False
        return event

    def as_logged(self, data: D) -> D:
        """`data` as it would come back from the log: cleaned, and with secrets masked."""
        return msgspec.json.decode(self._redact(encode(data)), type=type(data))

    def notice(self, text: str) -> None:
        """Warn the user, in whichever front end shows this session."""
        self.append(NOTICE, Notice(text))

    def last(self, kind: EventType[D]) -> D | None:
        """The data of the latest event of a type: the usual way to keep a setting in the log."""
        cached = self._latest.get(kind.name)
        if cached is None or cached[0] is not kind.shape:
            cached = self._latest[kind.name] = kind.shape, next(self.all(kind, since=self.last_seq(kind)), None)
        return cast("D | None", cached[1])

    def last_seq(self, kind: EventType[Any]) -> int:
        """Where the latest event of a type is, or -1."""
        return self.journal.last_seq(kind.name)

    def all(self, kind: EventType[D], since: int = 0) -> Iterator[D]:
        """The data of each event of a type, from `seq` `since` on."""
        return map(kind.read, self.journal.read([kind.name], since))

    def events(self, since: int = 0) -> Iterator[Event]:
        return self.journal.read(None, since)

    def view(self, kind: type[V]) -> V:
        """This session's one instance of a view. It is built from the log on first use, and then follows it."""
        name = f"{kind.__module__}.{kind.__qualname__}"
        view = self._views.get(name)
        if not isinstance(view, kind):  # Also after a reload, which makes a new class of the same name.
            view = kind()
            for event in self.journal.read(view.types):
                view.apply(event)
            self._views[name] = view
        return view

    def attach(self, data: bytes) -> str:
        """Store an image's bytes beside the log, and give the digest that names them."""
        return self.journal.attach(data)

    async def sync(self) -> None:
        """Make the log so far survive a power cut. Call it before a side effect."""
        await self.journal.sync()

    def _update_views(self, event: Event) -> None:
        for name, view in list(self._views.items()):
            try:
                if event.type in view.types:
                    view.apply(event)
            except Exception as error:
                # It is built anew on its next use, where the error reaches its own plugin and nobody else.
                del self._views[name]
                log.error("the view %s failed: %s", name, describe(error), exc_info=error)


def _lossless(kind: EventType[D], data: D) -> bytes:
    try:
        raw = encode(data)
        back = msgspec.json.decode(raw, type=kind.shape)
        if back == data or clean(msgspec.to_builtins(back)) == clean(msgspec.to_builtins(data)):
            return raw
        problem = "it changes on the way through JSON, as NaN does"
    except (TypeError, RecursionError, msgspec.MsgspecError) as error:
        problem = str(error)
    raise SessionError(f"'{kind.name}' was not logged, as its data could not be read back: {problem}")
