"""`usage.db`: sums of what the logs record. It can be rebuilt from them, less the sessions that were deleted."""

import sqlite3
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from dsh.core.llm import Usage
from dsh.core.session import SessionHeader
from dsh.features.usage import Grouping, Spend, Tally
from dsh.features.usage.charges import Statement

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, created INT, parent TEXT, stamp TEXT, next_seq INT, turn INT);
CREATE TABLE IF NOT EXISTS spending (
    session TEXT, turn INT, day TEXT, provider TEXT, model TEXT, counted INT, began INT,
    requests INT, input INT, cache_read INT, cache_write INT, output INT, cost REAL,
    UNIQUE (session, turn, day, provider, model, counted)
);
CREATE INDEX IF NOT EXISTS by_parent ON sessions (parent);
CREATE INDEX IF NOT EXISTS by_day ON spending (day);
"""
_ADD = """
INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?, ?, ?)
ON CONFLICT (session, turn, day, provider, model, counted) DO UPDATE SET
    requests = requests + 1, input = input + excluded.input, cache_read = cache_read + excluded.cache_read,
    cache_write = cache_write + excluded.cache_write, output = output + excluded.output, cost = cost + excluded.cost
"""
_SUMS = """sum(requests), sum(input), sum(cache_read), sum(cache_write), sum(output), total(cost),
    sum(requests * (cost IS NULL))"""
_FAMILY = """WITH RECURSIVE family(id) AS (
    SELECT :id UNION SELECT s.id FROM sessions s, family WHERE parent = family.id)"""
_ROOTS = """WITH RECURSIVE roots(id, root) AS (
    SELECT id, id FROM sessions WHERE parent IS NULL OR parent NOT IN (SELECT id FROM sessions)
    UNION SELECT s.id, root FROM sessions s, roots WHERE parent = roots.id)"""
_REPORTS = {
    "day": f"SELECT day, {_SUMS} FROM spending WHERE day >= ? GROUP BY 1 ORDER BY 1",
    "model": f"SELECT provider || '/' || model, {_SUMS} FROM spending WHERE day >= ? GROUP BY 1 ORDER BY 7 DESC, 1",
    "session": f"""{_ROOTS} SELECT root, {_SUMS} FROM roots CROSS JOIN spending ON session = id
        WHERE day >= ? GROUP BY 1 ORDER BY 7 DESC, 1""",
}


def day_of(when_ms: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(when_ms / 1000))


class Ledger:
    """For one thread, though several processes may share the file."""

    def __init__(self, path: Path) -> None:
        path.touch(mode=0o600)
        self._db = sqlite3.connect(path, timeout=30)
        try:
            self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self._db.close()
            raise

    def close(self) -> None:
        self._db.close()

    def stamps(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT id, stamp FROM sessions"))

    def position(self, header: SessionHeader) -> tuple[int, int]:
        """The first `seq` that has not been read, and the turn that was open there."""
        query = "SELECT next_seq, turn FROM sessions WHERE id = ? AND created = ?"  # A deleted log's id can come back.
        row = self._db.execute(query, [header.id, header.created_at]).fetchone()
        return (row[0], row[1]) if row else (0, 0)

    def enter(self, statements: Iterable[Statement]) -> None:
        with self._db as db:
            db.execute("BEGIN IMMEDIATE")
            for statement in statements:
                header = statement.header
                known, _ = self.position(header)  # Another process may have got here first.
                if statement.next_seq < known:
                    continue
                place = header.id, header.created_at, header.parent, statement.stamp, statement.next_seq, statement.turn
                db.execute("INSERT OR REPLACE INTO sessions VALUES (?, ?, ?, ?, ?, ?)", place)
                for charge in statement.charges:
                    if charge.seq >= known:
                        used = charge.usage or Usage()
                        key = header.id, charge.turn, day_of(charge.time), charge.provider, charge.model
                        tokens = used.input, used.cache_read, used.cache_write, used.output
                        db.execute(_ADD, (*key, bool(charge.usage), charge.time, *tokens, charge.cost))

    def unpriced_models(self) -> list[tuple[str, str]]:
        return self._db.execute("SELECT DISTINCT provider, model FROM spending WHERE cost IS NULL").fetchall()

    def reprice(self, provider: str, model: str, cost: Callable[[Usage, int], float]) -> None:
        """Fill in the costs that were unknown."""
        with self._db as db:
            db.create_function("price", 5, lambda began, *tokens: cost(Usage(*tokens), began))
            db.execute(
                """UPDATE spending SET cost = price(began, input, cache_read, cache_write, output)
                WHERE cost IS NULL AND counted AND provider = ? AND model = ?""",
                (provider, model),
            )

    def tally(self, session_id: str, turn: int, turn_began: int) -> Tally:
        values = {"id": session_id, "turn": turn, "began": turn_began, "day": day_of(time.time() * 1000)}
        session = f"{_FAMILY} SELECT {_SUMS} FROM spending WHERE session IN family"
        queries = (
            f"{session} AND CASE session WHEN :id THEN turn = :turn ELSE began >= :began END",
            session,
            f"SELECT {_SUMS} FROM spending WHERE day = :day",
        )
        rows = (self._db.execute(query, values).fetchone() for query in queries)
        return Tally(*(Spend(*row) if row[0] else Spend() for row in rows))

    def report(self, by: Grouping, since: str) -> dict[str, Spend]:
        return {label: Spend(*sums) for label, *sums in self._db.execute(_REPORTS[by], [since])}
