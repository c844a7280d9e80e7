"""Creates, resumes and forks sessions in whichever store is mounted, and announces their events."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice

from cordis import Context, Disposer, Effect, Registry, Service
from dsh.core.data import new_id
from dsh.core.session import SESSION_EVENT, SESSIONS, STORE, Journal, Logged, Session, SessionError, SessionHeader
from dsh.core.session.closing import FORKED, close_turn
from dsh.core.session.events import FORMAT_VERSION, SEED_END, SeedEnd

#: Finding out where a session has moved takes reading its whole log, so only this many are checked.
_RECENT = 50


class SessionService(Service):
    key = SESSIONS
    inject = [STORE]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._store = ctx[STORE]
        self._open: set[Session] = set()
        self._redactors = Registry[Callable[[bytes], bytes]]("redactor")

    def start(self) -> Disposer:
        def close_all() -> None:
            for session in list(self._open):
                self.close(session)

        return close_all

    def create(self, cwd: str, *, session_id: str | None = None, parent: Session | None = None) -> Session:
        with self._opening(self._store.create(_header(session_id, cwd, parent))) as session:
            return session

    def resume(self, session_id: str) -> Session:
        with self._opening(self._store.open(session_id, write=True)) as session:
            close_turn(session)
            for repair in session.journal.repairs:
                session.notice(repair)
            if skipped := session.surface.skipped:
                session.notice(f"The log is damaged: {len(skipped)} of its messages are left out of the history.")
            return session

    def fork(self, session_id: str, *, through: int | None = None, parent: Session | None = None) -> Session:
        with closing(self._store.open(session_id, write=False)) as source:
            length = len(source) if through is None else through + 1
            if not 0 <= length <= len(source):
                raise SessionError(f"session '{session_id}' has no event {through}; its last is {len(source) - 1}.")
            header = _header(None, source.header.cwd, parent, forked_from=session_id, seed_length=length)
            with self._opening(self._store.create(header, islice(source.read(), length))) as session:
                for digest in source.digests():
                    session.attach(source.attachment(digest))
                close_turn(session, FORKED)
                session.append(SEED_END, SeedEnd())
                for repair in source.repairs:
                    session.notice(repair)
                return session

    def read(self, session_id: str) -> Session:
        with self._opening(self._store.open(session_id, write=False)) as session:
            return session

    def close(self, session: Session) -> None:
        self._open.discard(session)
        session.journal.close()

    def exists(self, session_id: str) -> bool:
        return self._store.exists(session_id)

    def latest(self, cwd: str) -> str | None:
        return self._latest(cwd, thorough=False) or self._latest(cwd, thorough=True)

    def _latest(self, cwd: str, *, thorough: bool) -> str | None:
        """Unless `thorough`, a session is taken not to have moved if the folder that it began in still exists."""
        for age, stored in enumerate(self._store.listing()):
            with suppress(SessionError):  # A damaged log must not hide the others.
                header = self._store.header(stored.id)
                may_have_moved = age < _RECENT and (thorough or not os.path.isdir(header.cwd))
                if header.parent:
                    continue
                if cwd == (self._folder_now(stored.id) if may_have_moved else header.cwd):
                    return stored.id
        return None

    def redact(self, owner: Context, name: str, redactor: Callable[[bytes], bytes]) -> Effect:
        return self._redactors.add(owner, name, redactor)

    def _folder_now(self, session_id: str) -> str:
        with closing(self._store.open(session_id, write=False)) as journal:
            return Session(journal).cwd

    @contextmanager
    def _opening(self, journal: Journal) -> Iterator[Session]:
        """The session stays open, unless the block fails."""
        scope = self.ctx.scoped(journal.header.id)
        session = Session(journal, lambda *logged: scope.notify(SESSION_EVENT, Logged(*logged)), self._redacted)
        self._open.add(session)
        try:
            yield session
        except BaseException:
            self.close(session)
            raise

    def _redacted(self, raw: bytes) -> bytes:
        for entry in self._redactors.visible().values():
            raw = entry.value(raw)
        return raw


def _header(
    session_id: str | None, cwd: str, parent: Session | None, forked_from: str | None = None, seed_length: int = 0
) -> SessionHeader:
    now = time.time_ns() // 1_000_000
    lineage = (parent.id, parent.header.depth + 1) if parent else (None, 0)
    return SessionHeader(FORMAT_VERSION, session_id or new_id(), now, cwd, forked_from, seed_length, *lineage)


apply = SessionService
