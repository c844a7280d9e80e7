"""A small JSON file of the user's decisions or keys, private to them, which several dsh processes share."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from cordis import CordisError
from cordis.files import write_whole
from dsh.core.stamp import Stamp

T = TypeVar("T")


class Ledger(Generic[T]):
    """Maps names to a `shape`. Its methods raise `error`: a file that cannot be read never counts as empty."""

    def __init__(
        self,
        path: Path,
        shape: type[dict[str, T]],
        remedy: str = "Mend it, or delete it.",
        error: type[CordisError] = CordisError,
    ) -> None:
        self._path = path
        self._look = Stamp(path)
        self._remedy = remedy
        self._error = error
        self._shape = shape
        self._stamp: tuple[int, ...] = ()
        self._value: dict[str, T] = {}

    def read(self) -> dict[str, T]:
        """The same object until the file changes."""
        if (stamp := self._look()) != self._stamp:
            self._value, self._stamp = self.load(), stamp
        return self._value

    def load(self) -> dict[str, T]:
        """Read it afresh. Any thread may."""
        try:
            return msgspec.json.decode(self._path.read_text("utf-8-sig").strip() or "{}", type=self._shape)
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise self._error(f"{self._path} cannot be read: {error}. {self._remedy}") from None

    async def update(self, change: Callable[[dict[str, T]], object]) -> None:
        await asyncio.to_thread(self.update_blocking, change)

    def update_blocking(self, change: Callable[[dict[str, T]], object]) -> None:
        """Change it in place, under a lock, whole or not at all."""
        from filelock import FileLock

        try:
            with FileLock(self._path.with_name(f".{self._path.name}.lock")):
                value = self.load()
                change(value)
                write_whole(self._path, [msgspec.json.format(msgspec.json.encode(value)), b"\n"])
        except OSError as error:
            raise self._error(f"{self._path} cannot be written: {error.strerror}.") from None
