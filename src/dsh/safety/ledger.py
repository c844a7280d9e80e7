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
    """Maps names to a `shape`. Its methods raise `CordisError`: a file that cannot be read never counts as empty."""

    def __init__(self, path: Path, shape: type[dict[str, T]], remedy: str = "Mend it, or delete it.") -> None:
        self._path = path
        self._look = Stamp(path)
        self._remedy = remedy
        self._shape = shape
        self._stamp: tuple[int, ...] = ()
        self._value: dict[str, T] = {}

    def read(self) -> dict[str, T]:
        """The same object until the file changes."""
        if (stamp := self._look()) != self._stamp:
            self._value, self._stamp = self._load(), stamp
        return self._value

    async def update(self, change: Callable[[dict[str, T]], object]) -> None:
        """Change it in place, under a lock, whole or not at all."""

        def save() -> None:
            from filelock import FileLock

            with FileLock(self._path.with_name(f".{self._path.name}.lock")):
                value = self._load()
                change(value)
                write_whole(self._path, [msgspec.json.format(msgspec.json.encode(value)), b"\n"])

        try:
            await asyncio.to_thread(save)
        except OSError as error:
            raise CordisError(f"{self._path} cannot be written: {error.strerror}.") from None

    def _load(self) -> dict[str, T]:
        try:
            return msgspec.json.decode(self._path.read_text("utf-8-sig").strip() or "{}", type=self._shape)
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise CordisError(f"{self._path} cannot be read: {error}. {self._remedy}") from None
