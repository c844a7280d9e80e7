"""Sessions as JSONL files in the home. The format is described in docs/sessions.md."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from cordis import Context, did_you_mean
from dsh.core.session import STORE, Event, SessionError, SessionHeader, Stored
from dsh.core.session.journal import FileJournal, read_header, storage_errors, write_log
from dsh.core.session.lock import Lock
from dsh.launch import HOST

inject = [HOST]

_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}")


class JsonlStore:
    """A log is `ID.jsonl`. A recovery or an upgrade leaves that as it is and adds `ID~1.jsonl`, and so on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def create(self, header: SessionHeader, seed: Iterable[Event] = ()) -> FileJournal:
        path = self._path(header.id, 0)
        with storage_errors(path):
            lock = self._lock(header.id)
            try:
                if self.exists(header.id):
                    raise SessionError(f"a session '{header.id}' exists already.")
                write_log(path, header, seed)
                return FileJournal(path, lock)
            except BaseException:
                lock.release()
                raise

    def open(self, session_id: str, *, write: bool) -> FileJournal:
        path = self._current(session_id)
        with storage_errors(path):
            if not write:
                return FileJournal(path, None)
            lock = self._lock(session_id)
            try:
                return FileJournal(self._current(session_id), lock)
            except BaseException:
                lock.release()
                raise

    def exists(self, session_id: str) -> bool:
        return any(self._path(session_id, generation).exists() for generation in (0, 1))

    def header(self, session_id: str) -> SessionHeader:
        path = self._current(session_id)
        with storage_errors(path), path.open("rb") as file:
            return read_header(path, file.readline())

    def listing(self) -> list[Stored]:
        found: dict[str, tuple[int, Stored]] = {}
        with storage_errors(self._folder):
            for entry in os.scandir(self._folder) if self._folder.exists() else ():
                if entry.name.endswith(".jsonl"):
                    session_id, _, suffix = entry.name.removesuffix(".jsonl").partition("~")
                    generation = int(suffix) if suffix.isdecimal() else 0
                    if session_id not in found or found[session_id][0] < generation:
                        stat = entry.stat()
                        found[session_id] = (
                            generation,
                            Stored(session_id, stat.st_mtime, f"{generation}:{stat.st_size}"),
                        )
        return sorted((stored for _, stored in found.values()), key=lambda stored: -stored.modified)

    def _path(self, session_id: str, generation: int) -> Path:
        if not _ID.fullmatch(session_id):
            raise SessionError(f"{session_id!r} cannot be a session's id. Use up to 128 of A-Z a-z 0-9 . _ -")
        return self._folder / (f"{session_id}~{generation}.jsonl" if generation else f"{session_id}.jsonl")

    def _current(self, session_id: str) -> Path:
        if not self.exists(session_id):
            hint = did_you_mean(session_id, [stored.id for stored in self.listing()])
            raise SessionError(f"there is no session '{session_id}' in {self._folder}.{hint}")
        generation = 0
        while self._path(session_id, generation + 1).exists():
            generation += 1
        return self._path(session_id, generation)

    def _lock(self, session_id: str) -> Lock:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        try:
            return Lock(self._folder / ".locks" / session_id)
        except BlockingIOError:
            raise SessionError(f"session '{session_id}' is open in another dsh. Close it there, or fork it.") from None


def apply(ctx: Context) -> None:
    ctx.provide(STORE, JsonlStore(ctx[HOST].home / "sessions"))
