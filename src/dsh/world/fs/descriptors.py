"""Blocking file operations that never follow a link.

A path is checked against a policy after it is resolved, and a sandboxed process can swap a link into it before it is
used. So each folder is opened relative to the one above it, and the operation runs relative to the last.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dsh.world.fs import Kind, Stat

# O_PATH, where it exists, passes through folders that may be entered but not listed.
_PASS = getattr(os, "O_PATH", os.O_RDONLY) | getattr(os, "O_DIRECTORY", 0) | getattr(os, "O_NOFOLLOW", 0)
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "link"}


def described(status: os.stat_result) -> Stat:
    version = f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}"
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
    return Stat(kind, status.st_size, status.st_mtime, version, mine=status.st_uid == os.geteuid())


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def beside(path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """The folder that holds `path`, and the name in it. An error inside the block is given the whole path."""
    parts = [part for part in path.split("/") if part]
    if not path.startswith("/") or ".." in parts:
        raise OSError(errno.EINVAL, "The path is not resolved", path)
    folder = os.open("/", _PASS)
    try:
        for name in parts[:-1]:
            above, folder = folder, enter(folder, name, 0o777 if create else None)
            os.close(above)
        yield folder, parts[-1] if parts else "."
    except OSError as error:
        if error.errno:
            error.filename = path
        raise
    finally:
        os.close(folder)


def enter(folder: int, name: str, create_mode: int | None = None) -> int:
    try:
        return os.open(name, _PASS, dir_fd=folder)
    except FileNotFoundError:
        if create_mode is None:
            raise
    with suppress(FileExistsError):
        os.mkdir(name, create_mode, dir_fd=folder)
    sync_folder(folder)
    return os.open(name, _PASS, dir_fd=folder)


def status_of(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=False)
    except FileNotFoundError:
        return None


def require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "Is a directory")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")


@contextmanager
def regular(folder: int, name: str, flags: int) -> Iterator[tuple[int, os.stat_result]]:
    # Looked at first, since merely opening a device or a FIFO can have effects.
    require_regular(os.stat(name, dir_fd=folder, follow_symlinks=False))
    with closing(os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)) as file:
        status = os.fstat(file)
        require_regular(status)
        yield file, status


def sync_folder(folder: int) -> None:
    # Some folders cannot be opened for reading, and some file systems cannot sync one.
    with suppress(OSError), closing(os.open(".", os.O_RDONLY, dir_fd=folder)) as readable:
        os.fsync(readable)
