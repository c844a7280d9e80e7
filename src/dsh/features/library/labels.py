"""What the user has said of sessions. It is kept apart from the logs, which another process may hold. This blocks."""

from collections.abc import Callable
from pathlib import Path

from dsh.core.data import Data
from dsh.core.session import SessionError
from dsh.safety.ledger import Ledger


class Label(Data, gc=False):
    title: str = ""
    pinned: bool = False
    archived: bool = False


UNLABELLED = Label()


class Labels:
    def __init__(self, path: Path) -> None:
        remedy = "Mend the file, or delete it to do without its titles, pins and archive marks."
        self._ledger = Ledger(path, dict[str, Label], remedy, SessionError)

    def read(self) -> dict[str, Label]:
        return self._ledger.load()

    def change(self, session_id: str, change: Callable[[Label], Label]) -> None:
        def update(labels: dict[str, Label]) -> None:
            labels[session_id] = change(labels.get(session_id, UNLABELLED))
            if labels[session_id] == UNLABELLED:
                del labels[session_id]

        self._ledger.update_blocking(update)
