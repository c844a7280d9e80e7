"""A session's writer lock. The system frees it when the process dies."""

import sys
from pathlib import Path


class Lock:
    """Taken at once, or raises `BlockingIOError`. Importing `filelock` for this would add 15 ms to every start."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        self._file = path.open("ab", buffering=0)
        try:
            if sys.platform == "win32":
                import msvcrt

                msvcrt.locking(self._file.fileno(), msvcrt.LK_NBLCK, 1)
            else:
                import fcntl

                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            self.release()
            raise BlockingIOError() if isinstance(error, PermissionError) else error from None

    def release(self) -> None:
        self._file.close()
