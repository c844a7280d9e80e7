"""The files of the machine that this runs on. Each operation is at most one trip to a thread."""

import asyncio
import errno
import os
import threading
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from dsh.world.fs import Glance, Kind, Loaded, Stat
from dsh.world.fs.descriptors import beside, closing, described, enter, regular, status_of
from dsh.world.fs.replace import replace

T = TypeVar("T")

_SMALL = 128_000


class LocalFileSystem:
    def __init__(self) -> None:
        self._locks = [threading.Lock() for _ in range(64)]
        #: Folders whose file system has shown that it can read without waiting, as network ones cannot.
        self._quick: set[str] = set()

    async def resolve(self, path: str) -> str:
        return await _blocking(lambda: os.path.realpath(path))

    async def stat(self, path: str) -> Stat | None:
        return await _blocking(lambda: _stat(path))

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        return (await _blocking(lambda: _read(path, offset, limit)))[1]

    async def load(self, path: str, limit: int) -> Loaded:
        folder = path.rpartition("/")[0]
        found = _read_from_memory(path) if folder in self._quick else None
        if not found:
            found, is_quick = await _blocking(lambda: (_read(path, 0, limit + 1), _read_from_memory(path)))
            if is_quick and len(self._quick) < 10_000:
                self._quick.add(folder)
        stat, data = found
        return Loaded(stat, data[:limit], len(data) <= limit)

    async def write(self, path: str, data: bytes, *, expect: str | None = None, mode: int = 0o666) -> Stat:
        def in_turn() -> Stat:
            with self._locks[hash(path) % len(self._locks)]:
                return replace(path, data, expect, mode)

        return await to_the_end(_blocking(in_turn))

    async def entries(self, path: str) -> dict[str, Kind]:
        return await _blocking(lambda: _entries(path))

    async def glance(self, folders: Collection[str], paths: Collection[str]) -> Glance:
        return await _blocking(lambda: Glance(_each(_entries, folders), _each(_stat, paths)))

    async def births(self, path: str, limit: int) -> list[float] | None:
        from dsh.world.fs.births import births

        return await _blocking(lambda: births(path, limit + 1))

    async def make_directory(self, path: str, *, mode: int = 0o777) -> None:
        await to_the_end(_blocking(lambda: _make_directory(path, mode)))

    async def rename(self, source: str, destination: str) -> None:
        await to_the_end(_blocking(lambda: _rename(source, destination)))

    async def remove(self, path: str) -> None:
        await to_the_end(_blocking(lambda: _remove(path)))


def _blocking(work: Callable[[], T]) -> asyncio.Future[T]:
    def run() -> T:
        try:
            return work()
        except ValueError:  # A NUL or a lone surrogate.
            raise OSError(errno.EINVAL, "The path holds a character that no file name can") from None

    return asyncio.get_running_loop().run_in_executor(None, run)


async def to_the_end(work: Awaitable[T]) -> T:
    """For work that cannot be stopped: a cancelled caller waits, rather than leave a change in flight."""
    future = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise


def _each(ask: Callable[[str], T], paths: Collection[str]) -> dict[str, T | OSError]:
    answers: dict[str, T | OSError] = {}
    for path in paths:
        try:
            answers[path] = ask(path)
        except OSError as error:
            answers[path] = error.with_traceback(None)
    return answers


def _stat(path: str) -> Stat | None:
    try:
        with beside(path) as (folder, name):
            status = status_of(folder, name)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return described(status) if status else None


def _read(path: str, offset: int, limit: int) -> tuple[Stat, bytes]:
    with beside(path) as (folder, name), regular(folder, name, os.O_RDONLY) as (file, status):
        pieces = []
        # The size is only a hint: the file may be growing, or be one of /proc, which claim to be empty.
        while limit > 0 and (piece := os.pread(file, min(limit, max(status.st_size - offset, 16384)), offset)):
            pieces.append(piece)
            offset += len(piece)
            limit -= len(piece)
        return described(status), b"".join(pieces)


def _read_from_memory(path: str) -> tuple[Stat, bytes] | None:
    """A small file that the kernel has cached. The trip to a thread would cost ten times as much as this."""
    try:
        with beside(path) as (folder, name), regular(folder, name, os.O_RDONLY) as (file, status):
            if 0 < status.st_size <= _SMALL and hasattr(os, "RWF_NOWAIT"):
                data = bytearray(status.st_size + 1)
                if os.preadv(file, [data], 0, os.RWF_NOWAIT) == status.st_size:
                    return described(status), bytes(data[:-1])
    except (OSError, ValueError):
        pass  # The usual way says what is wrong.
    return None


def _entries(path: str) -> dict[str, Kind]:
    with (
        beside(path) as (folder, name),
        closing(os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)) as listed,
        os.scandir(listed) as found,
    ):
        return {entry.name: _kind(entry) for entry in found}


def _kind(entry: os.DirEntry[str]) -> Kind:
    if entry.is_symlink():
        return "link"
    return "file" if entry.is_file() else "directory" if entry.is_dir() else "other"


def _make_directory(path: str, mode: int) -> None:
    with beside(path, create=True) as (folder, name):
        os.close(enter(folder, name, mode))


def _rename(source: str, destination: str) -> None:
    with beside(source) as (old_folder, old_name), beside(destination) as (new_folder, new_name):
        os.replace(old_name, new_name, src_dir_fd=old_folder, dst_dir_fd=new_folder)


def _remove(path: str) -> None:
    import shutil

    with beside(path) as (folder, name):
        if described(os.stat(name, dir_fd=folder, follow_symlinks=False)).kind == "directory":
            shutil.rmtree(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
