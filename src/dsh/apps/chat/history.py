"""What the user has typed before."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from prompt_toolkit.history import FileHistory

from cordis.errors import log

_MAX_RECALLED = 2000
_MAX_LENGTH = 20_000


class PrivateHistory(FileHistory):
    def __init__(self, path: Path, mask: Callable[[str], str]) -> None:
        super().__init__(path)
        self._path, self._mask = path, mask

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            yield from islice(super().load_history_strings(), _MAX_RECALLED)

    def store_string(self, string: str) -> None:
        if len(string) > _MAX_LENGTH:
            return
        try:
            self._path.touch(0o600)
            super().store_string(self._mask(string).encode(errors="replace").decode())
        except OSError as error:
            log.warning("%s could not be written: %s", self._path, error.strerror)
