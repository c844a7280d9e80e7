"""The library's answers, from the store, the index and the labels. This blocks."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from msgspec.structs import force_setattr, replace

from cordis.errors import log
from dsh.core.session import SessionError, Store, Stored
from dsh.features.library import Entry, Hit
from dsh.features.library.index import Index, rowids, with_index
from dsh.features.library.labels import UNLABELLED, Label, Labels
from dsh.features.library.reading import MAX_TITLE, as_title, flattened
from dsh.features.library.search import Term, words_of

_COLUMNS = "id, number, prompt, workspace, created, turns, parent, forked_from, state"


class Catalogue:
    def __init__(self, home: Path, store: Store, mask: Callable[[str], str]) -> None:
        self._index = home / "cache" / "sessions-1.sqlite"
        self._labels = Labels(home / "session-labels.json")
        self._store = store
        self._mask = mask

    def listing(self, workspace: str | None, archived: bool | None, subagents: bool, limit: int | None) -> list[Entry]:
        def work(index: Index) -> list[Entry]:
            stored = self._store.listing()
            index.catch_up(stored)
            entries = islice(self._entries(index, stored, workspace, archived, subagents), limit)
            return self._titled([entry for _, entry in entries])

        return with_index(self._index, self._store, work)

    def find(self, prefix: str) -> Entry:
        stored = self._store.listing()
        matches = [each for each in stored if each.id == prefix] or [s for s in stored if s.id.startswith(prefix)]
        if not matches or not prefix:
            raise SessionError(f"there is no session '{prefix}'. See: dsh sessions list --all")
        if len(matches) > 1:
            some = ", ".join(each.id for each in matches[:5]) + ", …" * (len(matches) > 5)
            raise SessionError(f"{len(matches)} sessions start with '{prefix}': {some}. Give more of the id.")

        def work(index: Index) -> list[Entry]:
            index.catch_up(matches, complete=False)
            return self._titled([entry for _, entry in self._entries(index, matches, None, None, True)])

        return with_index(self._index, self._store, work)[0]

    def search(self, query: str, workspace: str | None, subagents: bool, limit: int) -> list[Hit]:
        if not (words := words_of(query)):
            return []

        def work(index: Index) -> list[Hit]:
            stored = self._store.listing()
            index.catch_up(stored, texts=True)
            terms = [Term(index.db, word) for word in words]
            entries = self._entries(index, stored, workspace, None, subagents)
            return list(islice(filter(None, (self._hit(terms, *numbered) for numbered in entries)), limit))

        return with_index(self._index, self._store, work)

    def label(self, session_id: str, title: str | None, pinned: bool | None, archived: bool | None) -> None:
        if not self._store.exists(session_id):
            raise SessionError(f"there is no session '{session_id}'. See: dsh sessions list --all")
        title = title and self._mask(flattened(title))
        if title and len(title) > MAX_TITLE:
            raise SessionError(f"a title can be up to {MAX_TITLE} characters long.")
        given = {"title": title, "pinned": pinned, "archived": archived}
        changes = {name: value for name, value in given.items() if value is not None}
        self._labels.change(session_id, lambda label: replace(label, **changes))

    def delete(self, session_id: str) -> None:
        entries, labels = self.listing(None, None, True, None), self._readable_labels()
        doomed = [session_id]
        for each in doomed:  # Which grows, so that a refusal for the session itself comes before any deletion.
            self._store.delete(each)
            doomed += [entry.id for entry in entries if entry.parent == each and entry.id not in doomed]
            if each in labels:
                self._labels.change(each, lambda _: UNLABELLED)
        with_index(self._index, self._store, lambda index: index.forget(doomed))

    def _entries(
        self, index: Index, stored: list[Stored], workspace: str | None, archived: bool | None, subagents: bool
    ) -> Iterator[tuple[int, Entry]]:
        """Each with its number in the index. Titles are still to be masked and shortened."""
        labels = self._readable_labels()
        pinned = {session_id for session_id, label in labels.items() if label.pinned}
        ordered = sorted(stored, key=lambda each: each.id not in pinned) if pinned else stored
        for session, row in index.rows(ordered, _COLUMNS):
            _, number, prompt, folder, created, turns, parent, forked_from, state = row
            label = labels.get(session.id, UNLABELLED)
            # A log whose folder is unknown shows in every one, or its damage would go unseen.
            is_here = workspace in (None, folder) or not folder
            if is_here and archived in (None, label.archived) and (subagents or not parent):
                title, modified = label.title or prompt, int(session.modified * 1000)
                facts = turns, parent, forked_from, state, label.pinned, label.archived
                yield number, Entry(session.id, title, folder, created, modified, *facts)

    def _titled(self, entries: list[Entry]) -> list[Entry]:
        """Masked in one go, which is many times faster than one by one."""
        masked = self._mask("\0".join(entry.title for entry in entries)).split("\0")
        for entry, title in zip(entries, masked, strict=False):
            force_setattr(entry, "title", as_title(title))  # Nobody else has them yet, and copies are slow.
        return entries

    def _hit(self, terms: list[Term], number: int, entry: Entry) -> Hit | None:
        places = []
        for term in terms:
            rowid = term.first_in(number)
            places.append(rowid)
            if rowid is None and not term.pattern.search(entry.title):
                return None
        [entry] = self._titled([entry])
        for term, rowid in zip(terms, places, strict=True):
            if rowid is not None:
                return Hit(entry, rowid - rowids(number)[0], term.snippet_at(rowid, self._mask))
        return Hit(entry, -1, terms[0].snippet(entry.title))

    def _readable_labels(self) -> dict[str, Label]:
        try:
            return self._labels.read()
        except SessionError as error:
            log.warning("%s", error)
            return {}
