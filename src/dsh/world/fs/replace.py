"""Replacing a local file's content while it keeps its identity. All of this blocks."""

import errno
import os
import stat
from contextlib import suppress

from dsh.world.fs import ABSENT, StaleError, Stat
from dsh.world.fs.descriptors import beside, closing, described, regular, require_regular, status_of, sync_folder

#: No new file can take the old one's place: the folder is closed, the owner cannot be given, or it is a mount point.
_NO_STAND_IN = {errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY, errno.EXDEV}


def replace(path: str, data: bytes, expect: str | None, mode: int) -> Stat:
    with beside(path, create=True) as (folder, name):
        old = status_of(folder, name)
        _check_version(old, expect)
        if old is None:
            return _swap(folder, name, data, expect, mode, None)
        require_regular(old)
        # The mode is looked at too, because root may write anything.
        if not old.st_mode & 0o222 or not os.access(name, os.W_OK, dir_fd=folder):
            raise OSError(errno.EACCES, "The file is read-only")
        if old.st_nlink == 1:
            try:
                return _swap(folder, name, data, expect, 0o600, old)
            except OSError as error:
                if error.errno not in _NO_STAND_IN:
                    raise
        return _overwrite(folder, name, data, expect)


def _check_version(status: os.stat_result | None, expect: str | None) -> None:
    if expect is not None and expect != (described(status).version if status else ABSENT):
        raise StaleError("The file was changed by something else")


def _swap(folder: int, name: str, data: bytes, expect: str | None, mode: int, old: os.stat_result | None) -> Stat:
    draft = f".dsh-{os.urandom(6).hex()}.tmp"
    with closing(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)) as file:
        try:
            _put(file, data, 0)
            if old:
                _inherit(file, folder, name, old)
            os.fsync(file)
            _check_version(status_of(folder, name), expect)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            raise
        written = described(os.fstat(file))
    sync_folder(folder)
    return written


def _inherit(file: int, folder: int, name: str, old: os.stat_result) -> None:
    new = os.fstat(file)
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        os.fchown(file, old.st_uid, old.st_gid)
    if hasattr(os, "listxattr"):
        with suppress(OSError), regular(folder, name, os.O_RDONLY) as (source, _):
            # Capabilities and set-id bits were granted to the old content. An ordinary write drops them too.
            for attribute in set(os.listxattr(source)) - {"security.capability"}:
                with suppress(OSError):
                    os.setxattr(file, attribute, os.getxattr(source, attribute))
    os.fchmod(file, stat.S_IMODE(old.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))


def _overwrite(folder: int, name: str, data: bytes, expect: str | None) -> Stat:
    with regular(folder, name, os.O_WRONLY) as (file, old):
        _check_version(old, expect)
        # What the file grows by goes first, so that a full disk leaves the old content whole.
        try:
            _put(file, data[old.st_size :], old.st_size)
        except OSError:
            os.ftruncate(file, old.st_size)
            raise
        _put(file, data[: old.st_size], 0)
        os.ftruncate(file, len(data))
        os.fsync(file)
        return described(os.fstat(file))


def _put(file: int, data: bytes, offset: int) -> None:
    view, done = memoryview(data), 0
    while done < len(data):
        done += os.pwrite(file, view[done:], offset + done)
