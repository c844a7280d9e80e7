"""When files came into being. Python's `stat` does not say on Linux, so there it takes `statx`."""

import ctypes
import os
import struct
import sys

_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME = -100, 0x100, 0x800
_STATX_SIZE, _BTIME_OFFSET = 256, 80


def births(path: str, limit: int) -> list[float] | None:
    statx = getattr(ctypes.CDLL(None), "statx", None) if sys.platform == "linux" else None
    buffer = ctypes.create_string_buffer(_STATX_SIZE)

    def birth(path: str) -> float | None:
        if not statx:
            return getattr(os.lstat(path), "st_birthtime", None)
        if statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, buffer):
            return None
        seconds, nanoseconds = struct.unpack_from("qI", buffer, _BTIME_OFFSET)
        return seconds + nanoseconds / 1e9 if struct.unpack_from("I", buffer)[0] & _STATX_BTIME else None

    found: list[float] = []
    pending = [(path, os.path.isdir(path) and not os.path.islink(path))]
    while pending and len(found) < limit:
        path, is_folder = pending.pop()
        if (born := birth(path)) is None:
            return None
        found.append(born)
        if is_folder:
            with os.scandir(path) as entries:
                pending += [(entry.path, entry.is_dir(follow_symlinks=False)) for entry in entries]
    return found
