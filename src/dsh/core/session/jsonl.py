"""Sessions as JSONL files in the home. The format is described in docs/sessions.md."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from weakref import WeakValueDictionary

from cordis import Context, did_you_mean
from dsh.core.session import STORE, Event, SessionError, SessionHeader, Stored
from dsh.core.session.events import FORMAT_VERSION
from dsh.core.session.journal import FileJournal, read_header, recover, storage_errors, write_log
from dsh.core.session.lock import Lock
from dsh.core.session.store import NewerFormatError
from dsh.launch import HOST

inject = [HOST]

_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,127}")
_LOG = re.compile(rf"({_ID.pattern})(?:~([0-9]+))?\.jsonl")


class JsonlStore:
    """A log is `ID.jsonl`. A recovery or an upgrade leaves that as it is and adds `ID~1.jsonl`, and so on."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writers = WeakValueDictionary[str, FileJournal]()

    def create(self, header: SessionHeader, seed: Iterable[Event] = ()) -> FileJournal:
        path = self._path(header.id, 0)
        with storage_errors(path):
            lock = self._lock(header.id)
            try:
                if self.exists(header.id):
                    raise SessionError(f"a session '{header.id}' exists already.")
                write_log(path, header, seed)
                journal = self._writers[header.id] = FileJournal(path, lock)
                return journal
            except BaseException:
                lock.release()
                raise

    def open(self, session_id: str, *, write: bool) -> FileJournal:
        path = self._current(session_id)
        with storage_errors(path):
            if not write:
                writer = self._writers.get(session_id)
                return writer.reader() if writer is not None and writer.is_open else FileJournal(path, None)
            lock = self._lock(session_id)
            try:
                journal = self._writers[session_id] = FileJournal(self._current(session_id), lock)
                return journal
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
        found: dict[str, Stored] = {}
        generations: dict[str, int] = {}
        with storage_errors(self._folder), _entries_of(self._folder) as entries:
            for entry in entries:
                if not (named := _LOG.fullmatch(entry.name)):
                    continue
                session_id, generation = named[1], int(named[2] or 0)
                if generation > generations.get(session_id, -1):
                    try:
                        stat = entry.stat()
                    except OSError:  # Deleted just now, or a link to nothing.
                        continue
                    generations[session_id] = generation
                    stamp = f"{generation}:{stat.st_size}:{stat.st_ctime_ns}"
                    found[session_id] = Stored(session_id, stat.st_mtime, stamp)
        return sorted(found.values(), key=attrgetter("modified"), reverse=True)

    def delete(self, session_id: str) -> None:
        import shutil

        path = self._current(session_id)
        its_own = re.compile(rf"{re.escape(session_id)}(~\d+)?\.jsonl(\.torn-\d+)?")
        with storage_errors(path), self._held(session_id):
            self._has_header(session_id)
            with suppress(FileNotFoundError):
                shutil.rmtree(self._folder / f"{session_id}.files")
            # The first generation goes last, so that a deletion that is cut short can be repeated.
            for name in sorted(filter(its_own.fullmatch, os.listdir(self._folder)), key=_by_number, reverse=True):
                (self._folder / name).unlink()

    def repair(self, session_id: str, cwd: str) -> list[str]:
        with storage_errors(self._current(session_id)), self._held(session_id) as lock:
            path, repairs = self._current(session_id), []
            if not self._has_header(session_id):
                header = SessionHeader(FORMAT_VERSION, session_id, path.stat().st_mtime_ns // 1_000_000, cwd)
                with path.open("rb") as file:
                    successor, outcome = recover(path, header, file)
                repairs.append(f"The log {path} has no header. {outcome} The new header names the folder {cwd}.")
                path = successor
            with closing(FileJournal(path, lock)) as journal:
                return repairs + journal.repairs

    def _has_header(self, session_id: str) -> bool:
        """Raises `NewerFormatError` for one that is not ours to judge."""
        path = self._current(session_id)
        with path.open("rb") as file:
            try:
                read_header(path, file.readline())
            except NewerFormatError:
                raise
            except SessionError:
                return False
        return True

    @contextmanager
    def _held(self, session_id: str) -> Iterator[Lock]:
        lock = self._lock(session_id)
        try:
            yield lock
        finally:
            lock.release()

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


@contextmanager
def _entries_of(folder: Path) -> Iterator[Iterable[os.DirEntry[str]]]:
    """Through a descriptor where that is possible, so that each `stat` need not walk the whole path."""
    with ExitStack() as stack:
        if not folder.exists():
            yield ()
        elif os.scandir in os.supports_fd:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            yield stack.enter_context(os.scandir(descriptor))
        else:
            yield stack.enter_context(os.scandir(folder))


def _by_number(name: str) -> tuple[int, str]:
    return len(name), name


def apply(ctx: Context) -> None:
    ctx.provide(STORE, JsonlStore(ctx[HOST].home / "sessions"))
