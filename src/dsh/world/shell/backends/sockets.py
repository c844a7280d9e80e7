"""Where the host's programs listen. A read-only mount does not stop anyone from connecting to a socket on it."""

import os
import re
import time
from collections import Counter
from contextlib import suppress
from posixpath import dirname

from dsh.world.fs import FileSystem

#: An inode and path in the kernel's table, unless a sandbox has its own folder there. Abstract names start with `@`.
_SOCKET = rb" (\d+) (/(?!run/|dev/|proc/).*)"
#: It only looks up users and groups, and without it a user from a directory service has no name.
_NAME_SERVICE = "/var/lib/sss/pipes"
#: Reading a table of more than a thousand lines takes over a millisecond, so it is then kept for some seconds.
_LARGE, _KEPT = 1000, 30


class HostSockets:
    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs
        self._table = ""
        #: By a folder's name and the sum of its sockets' inodes, since a link may lead elsewhere for a new socket.
        self._resolved: dict[tuple[str, int], str] = {}
        self._good_until = 0.0

    async def folders(self) -> list[str]:
        """Not the sockets themselves: the table keeps the name that each was bound to, even if it was then renamed."""
        if time.monotonic() >= self._good_until:
            table = await self._read_table()
            named = Counter[str]()
            for inode, path in re.findall(_SOCKET, table):
                named[dirname(os.fsdecode(path))] += int(inode)
            del named[_NAME_SERVICE]
            self._resolved = {key: self._resolved.get(key) or await self._fs.resolve(key[0]) for key in named.items()}
            self._good_until = time.monotonic() + _KEPT if table.count(b"\n") > _LARGE else 0
        return sorted(set(self._resolved.values()))

    async def _read_table(self) -> bytes:
        if self._table:
            with suppress(OSError):  # On another machine, "self" is a new process after each reconnection.
                return await self._fs.read(self._table, 0, 1 << 26)
        self._table = await self._fs.resolve("/proc/self/net/unix")
        return await self._fs.read(self._table, 0, 1 << 26)
