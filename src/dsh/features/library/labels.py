"""What the user has said of sessions. It is kept apart from the logs, which another process may hold. This blocks."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from cordis.files import write_whole
from dsh.core.data import Data, encode
from dsh.core.session import SessionError


class Label(Data, gc=False):
    title: str = ""
    pinned: bool = False
    archived: bool = False


UNLABELLED = Label()


class Labels:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> dict[str, Label]:
        try:
            return msgspec.json.decode(self._path.read_text("utf-8-sig").strip() or "{}", type=dict[str, Label])
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, msgspec.DecodeError) as error:
            problem = f"the titles, pins and archive marks in {self._path} cannot be read ({error})."
            raise SessionError(f"{problem} Mend the file, or delete it to do without them.") from None

    def change(self, session_id: str, change: Callable[[Label], Label]) -> None:
        """A file that cannot be read is never overwritten."""
        from filelock import FileLock

        try:
            with FileLock(self._path.with_name(f".{self._path.name}.lock")):
                labels = self.read()
                labels[session_id] = change(labels.get(session_id, UNLABELLED))
                kept = {key: label for key, label in labels.items() if label != UNLABELLED}
                write_whole(self._path, [msgspec.json.format(encode(kept)), b"\n"])
        except OSError as error:
            raise SessionError(f"{self._path} cannot be written: {error.strerror}.") from None
