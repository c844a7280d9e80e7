"""Finding words in the index. Trigrams find any part of a word, and so text in scripts that have no spaces."""

import re
import sqlite3
from collections.abc import Callable

from dsh.core.data import clean
from dsh.core.session import SessionError
from dsh.features.library.index import SHIFT, rowids

_MAX_QUERY = 1000
#: A short word that this many sessions lack is taken to be rare.
_RARE = 200
_MAX_TRIGRAMS = 500
_BEFORE, _AFTER = 40, 80


class Term:
    """A word or a phrase. One under three characters has no trigram, and is looked for session by session."""

    def __init__(self, db: sqlite3.Connection, text: str) -> None:
        self._db = db
        self.pattern = re.compile(re.escape(text), re.IGNORECASE)
        self._spellings = list({text, text.lower(), text.upper(), text.title()})
        self._folded = text.lower()
        self._misses = 0
        self._firsts = self._match([text]) if len(text) >= 3 else None

    def first_in(self, number: int) -> int | None:
        """The rowid of the session's first text that holds it."""
        if self._firsts is not None:
            return self._firsts.get(number)
        holds = " OR ".join(["instr(c0, ?)"] * len(self._spellings))
        query = f"SELECT id FROM texts_content WHERE id BETWEEN ? AND ? AND ({holds}) LIMIT 1"
        row = self._db.execute(query, [*rowids(number), *self._spellings]).fetchone()
        self._misses += not row
        if not row and self._misses == _RARE:  # Then few trigrams start with it, and they lead straight to it.
            query = f"SELECT term FROM trigrams WHERE term >= ?1 AND term <= ?1 || ?2 LIMIT {_MAX_TRIGRAMS}"
            trigrams = [term for (term,) in self._db.execute(query, [self._folded, "\U0010ffff" * 2])]
            self._firsts = self._match(trigrams) if len(trigrams) < _MAX_TRIGRAMS else None
        return row[0] if row else None

    def _match(self, phrases: list[str]) -> dict[int, int]:
        query = f"SELECT rowid >> {SHIFT}, min(rowid) FROM texts WHERE texts MATCH ? GROUP BY 1"
        any_of = " OR ".join('"' + phrase.replace('"', '""') + '"' for phrase in phrases)
        return dict(self._db.execute(query, [any_of])) if phrases else {}

    def snippet(self, text: str) -> tuple[str, str, str]:
        start, end = found.span() if (found := self.pattern.search(text)) else (0, 0)
        before = "…" * (start > _BEFORE) + text[max(start - _BEFORE, 0) : start]
        after = text[end : end + _AFTER] + "…" * (len(text) > end + _AFTER)
        return re.sub(r"\s+", " ", before).lstrip(), re.sub(r"\s+", " ", text[start:end]), re.sub(r"\s+", " ", after)

    def snippet_at(self, rowid: int, mask: Callable[[str], str]) -> tuple[str, str, str]:
        row = self._db.execute("SELECT text FROM texts WHERE rowid = ?", [rowid]).fetchone()
        return self.snippet(mask(row[0]).rstrip() if row else "")


def words_of(query: str) -> list[str]:
    """The longest first, since it rules out the most."""
    if len(query) > _MAX_QUERY:
        raise SessionError(f"a search can be up to {_MAX_QUERY} characters long. Use a few words.")
    found = re.findall(r'"([^"]+)"(?!\S)|(\S+)', clean(query).replace("\0", " "))
    return sorted(dict.fromkeys(phrase or word for phrase, word in found), key=len, reverse=True)
