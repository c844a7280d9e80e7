"""Confinement by Landlock and seccomp. They bind a thread and its children, so commands start from a bound thread."""

import asyncio
import os
import sys
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from cordis import Context
from dsh.safety.sandbox import Policy, inside
from dsh.safety.sandbox.look import Look
from dsh.world.shell.backends import Backend, Confined, UnavailableError
from dsh.world.shell.backends.snapshot import Snapshot
from dsh.world.subprocess import Command

#: A rule holds for an inode, so it has to be made again when the inode at its path changes.
Rule = tuple[str, int, int]

_DEVICES = "null zero full random urandom tty ptmx pts shm"
#: The Landlock versions that can stop truncation, guard devices, scope signals, and guard unix sockets.
_TRUNCATION, _IOCTL, _SCOPES, _UNIX_SOCKETS = 3, 5, 6, 9


class Landlock:
    name = "landlock"
    private_tmp = False
    refusal = r"Permission denied|Invalid cross-device link|\bEACCES\b"

    def __init__(self) -> None:
        self._version = 0
        #: The parent of the spawners. It scopes signals, so a session's commands can signal each other and no one else.
        self._root: ThreadPoolExecutor | None = None
        self._spawners: dict[tuple[str, bool], tuple[list[Rule], ThreadPoolExecutor]] = {}

    async def confine(self, policy: Policy, command: Command, look: Look) -> Confined:
        if sys.platform != "linux":
            raise UnavailableError("it needs Linux")
        self._root = self._root or await _bound_thread(self._bind_root, None)
        hidden = list(await look.existing(path for path in policy.hidden if path != "/proc"))
        rules = await asyncio.to_thread(_rules, policy, hidden)
        key = policy.mode, policy.network
        if key not in self._spawners or self._spawners[key][0] != rules:
            # A review may still need the thread that this replaces. It ends with its last reference.
            self._spawners[key] = rules, await _bound_thread(partial(self._bind, rules, policy.network), self._root)
        thread = self._spawners[key][1]
        # Restoring is bound like the command, so no link that a command leaves can lead it astray.
        loop = asyncio.get_running_loop()
        snapshot = await loop.run_in_executor(thread, Snapshot, policy)
        return Confined(replace(command, thread=thread), lambda: loop.run_in_executor(thread, snapshot.restore))

    async def close(self) -> None:
        self._root, self._spawners = None, {}

    def _bind_root(self) -> None:
        from dsh.world.shell.backends import syscalls

        try:
            self._version = syscalls.landlock_version()
        except OSError as error:
            raise UnavailableError(f"the kernel does not offer it ({error.strerror})") from None
        if self._version < _TRUNCATION:
            raise UnavailableError("it needs Linux 6.2 or later")
        syscalls.drop_privileges()
        scopes = syscalls.SCOPE_SIGNALS if self._version >= _SCOPES else 0
        syscalls.restrict_files(syscalls.REFER, [("/", syscalls.REFER)], scopes)

    def _bind(self, rules: list[Rule], network: bool) -> None:
        from dsh.world.shell.backends import syscalls

        handled = syscalls.ALL
        if self._version < _UNIX_SOCKETS:
            handled &= ~syscalls.RESOLVE_UNIX
        if self._version < _IOCTL:
            handled &= ~syscalls.IOCTL_DEV
        scopes = syscalls.SCOPE_ABSTRACT_SOCKETS if self._version >= _SCOPES and not network else 0
        syscalls.restrict_files(handled, [(path, rights) for path, _, rights in rules], scopes)
        if not network:
            syscalls.restrict_sockets(unix=self._version >= _UNIX_SOCKETS)


async def _bound_thread(bind: Callable[[], None], parent: ThreadPoolExecutor | None) -> ThreadPoolExecutor:
    """An executor starts its one thread from whichever thread first gives it work."""
    thread = ThreadPoolExecutor(1, "sandbox")
    if parent:
        await asyncio.wrap_future(parent.submit(lambda: thread.submit(bind).result()))
    else:
        await asyncio.wrap_future(thread.submit(bind))
    return thread


def _rules(policy: Policy, hidden: list[str]) -> list[Rule]:
    from dsh.world.shell.backends.syscalls import ALL, EXECUTE, READ_DIR, READ_FILE, RESOLVE_UNIX

    read = EXECUTE | READ_FILE | (RESOLVE_UNIX if policy.network else 0)
    grants = [("/", READ_DIR, []), ("/", read, [*hidden, "/dev"])]
    # Beside a hidden path nothing can be renamed, and so not restored. There, writing is simply left out.
    beside = [path for path in policy.protected if any(inside(secret, [os.path.dirname(path)]) for secret in hidden)]
    grants += [(root, ALL, [*hidden, *beside]) for root in policy.writable]
    grants += [(f"/dev/{name}", ALL, []) for name in _DEVICES.split()]
    grants += [(path, RESOLVE_UNIX, []) for path in policy.sockets]
    return [(path, inode, rights) for root, rights, closed in grants for path, inode in _around(root, closed)]


def _around(root: str, closed: Collection[str]) -> Iterator[tuple[str, int]]:
    """Landlock cannot take a right back below a path. So: the largest parts of `root` that hold nothing closed."""
    below = [path for path in closed if inside(path, [root])]
    with suppress(OSError):
        if not below and not inside(root, closed):
            yield root, os.lstat(root).st_ino
        elif not inside(root, closed):
            leading = {path.removeprefix(root).lstrip("/").partition("/")[0] for path in below}
            for entry in list(os.scandir(root)):
                if entry.name in leading:
                    yield from _around(entry.path, below)
                elif not entry.is_symlink():
                    yield entry.path, entry.inode()


def create(ctx: Context, owner: Context) -> Backend:
    return Landlock()
