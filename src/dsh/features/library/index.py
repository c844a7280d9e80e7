"""A SQLite index of the logs. It holds nothing of its own, so a damaged one is simply built again. This blocks."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from dsh.core.session import Journal, SessionError, Store, Stored
from dsh.core.session.events import TURN_START
from dsh.core.session.store import NewerFormatError
from dsh.features.library import reading

T = TypeVar("T")

#: A text's rowid is its session's number shifted by this, plus its `seq`. So a search needs no join.
SHIFT = 32
#: Sessions in one transaction, which another process has to wait for.
_BATCH = 500
_FIRST = 200
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS sessions (
        number INTEGER PRIMARY KEY, id TEXT UNIQUE, stamp TEXT, state TEXT, prompt TEXT DEFAULT '',
        workspace TEXT DEFAULT '', created INTEGER DEFAULT 0, turns INTEGER DEFAULT 0, parent TEXT, forked_from TEXT,
        text_stamp TEXT, next_seq INTEGER DEFAULT 0
    );
    CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5(text, tokenize = trigram, columnsize = 0);
    CREATE VIRTUAL TABLE IF NOT EXISTS trigrams USING fts5vocab(texts, row);
    PRAGMA user_version = 1;
    COMMIT;
"""
_PASSING = {sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED}
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}


def with_index(path: Path, store: Store, work: Callable[["Index"], T]) -> T:
    def attempt(database: Path | str = path) -> T:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if not path.exists():
            path.touch(0o600)
        with closing(sqlite3.connect(database, timeout=60, isolation_level=None)) as db:
            db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA mmap_size = 1000000000")
            if not db.execute("PRAGMA user_version").fetchone()[0]:
                db.executescript(_SCHEMA)
            return work(Index(db, store))

    try:
        try:
            return attempt()
        except sqlite3.DatabaseError as error:
            if (code := getattr(error, "sqlite_errorcode", 0) & 0xFF) in _NO_ROOM:
                return attempt(":memory:")
            if code in _PASSING:
                raise
            for suffix in ("", "-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            return attempt()
    except (sqlite3.Error, OSError) as error:
        raise SessionError(f"the index {path} cannot be used: {error}. It is safe to delete.") from None


class Index:
    def __init__(self, db: sqlite3.Connection, store: Store) -> None:
        self.db = db
        self._store = store

    def catch_up(self, stored: list[Stored], *, texts: bool = False, complete: bool = True) -> None:
        """Read the logs that have changed. If `stored` is `complete`, forget the sessions that are not in it."""
        stamps = dict(self.db.execute(f"SELECT id, {'text_stamp' if texts else 'stamp'} FROM sessions"))
        behind = iter([session for session in stored if stamps.pop(session.id, None) != session.stamp])
        if complete:
            self.forget(list(stamps))
        while batch := list(islice(behind, _BATCH)):
            with self._transaction():
                for session in batch:
                    self._read(session, texts)

    def rows(self, stored: list[Stored], columns: str) -> Iterator[tuple[Stored, Any]]:
        """`columns` starts with `id`. Most callers want only the first few, so those are fetched on their own."""
        first, rest = stored[:_FIRST], stored[_FIRST:]
        for part, ids in ((first, [session.id for session in first]), (rest, [])):
            if part:
                only = f"WHERE id IN ({', '.join('?' * len(ids))})" if ids else ""
                found = {row[0]: row for row in self.db.execute(f"SELECT {columns} FROM sessions {only}", ids)}
                yield from ((session, found[session.id]) for session in part if session.id in found)

    def forget(self, session_ids: list[str]) -> None:
        if session_ids:
            with self._transaction():
                for session_id in session_ids:
                    if row := self._row(session_id, "number"):
                        self._drop_texts(row[0])
                        self.db.execute("DELETE FROM sessions WHERE number = ?", row)

    def _read(self, session: Stored, texts: bool) -> None:
        self.db.execute("INSERT OR IGNORE INTO sessions (id) VALUES (?)", [session.id])
        number, created, next_seq = self._row(session.id, "number, created, next_seq")
        fields: dict[str, object] = {"stamp": session.stamp} | ({"text_stamp": session.stamp} if texts else {})
        try:
            with closing(self._store.open(session.id, write=False)) as journal:
                if created != journal.header.created_at or len(journal) < next_seq:  # It is not the log that it was.
                    self._drop_texts(number)
                    fields["next_seq"] = next_seq = 0
                fields |= _summary(journal)
                if texts:
                    rows = (((number << SHIFT) + seq, text) for seq, text in reading.texts(journal, next_seq))
                    self.db.executemany("INSERT OR REPLACE INTO texts (rowid, text) VALUES (?, ?)", rows)
                    fields["next_seq"] = len(journal)
        except SessionError as error:  # What was known of it stays, which helps to recognise and to repair it.
            fields["state"] = "newer" if isinstance(error, NewerFormatError) else "damaged"
        columns = ", ".join(f"{name} = ?" for name in fields)
        self.db.execute(f"UPDATE sessions SET {columns} WHERE number = ?", [*fields.values(), number])

    def _row(self, session_id: str, columns: str) -> Any:
        return self.db.execute(f"SELECT {columns} FROM sessions WHERE id = ?", [session_id]).fetchone()

    def _drop_texts(self, number: int) -> None:
        # Even a deletion of nothing makes FTS5 write out what it has gathered, which slows a rebuild severalfold.
        if self.db.execute("SELECT 1 FROM texts_content WHERE id BETWEEN ? AND ?", rowids(number)).fetchone():
            self.db.execute("DELETE FROM texts WHERE rowid BETWEEN ? AND ?", rowids(number))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield


def rowids(number: int) -> tuple[int, int]:
    """The first and the last that a session's texts can have."""
    return number << SHIFT, ((number + 1) << SHIFT) - 1


def _summary(journal: Journal) -> dict[str, object]:
    header = journal.header
    return {
        "state": "damaged" if journal.repairs else "ok",
        "prompt": reading.first_prompt(journal),
        "workspace": reading.workspace_of(journal),
        "created": header.created_at,
        "turns": sum(1 for _ in journal.read([TURN_START.name])),
        "parent": header.parent,
        "forked_from": header.forked_from,
    }
