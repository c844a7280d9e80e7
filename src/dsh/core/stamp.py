"""Noticing that a small local file has changed, cheaply enough to ask at every use."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path


class Stamp:
    """Looks at the file at most once in a pass of the event loop, so a change is seen by the next pass."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._value: tuple[int, ...] | None = None

    def __call__(self) -> tuple[int, ...]:
        """A value that differs after any change. It is empty while there is no file."""
        if self._value is not None:
            return self._value
        try:
            stat = os.stat(self._path)
            value: tuple[int, ...] = stat.st_ino, stat.st_mtime_ns, stat.st_size
        except FileNotFoundError:
            value = ()
        with suppress(RuntimeError):  # In another thread there is no loop, and nothing is kept.
            asyncio.get_running_loop().call_soon(self._expire)
            self._value = value
        return value

    def _expire(self) -> None:
        self._value = None
