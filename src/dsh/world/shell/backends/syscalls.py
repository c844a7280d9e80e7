"""The Linux calls with which a thread gives up rights, for itself and for all that it starts."""

import ctypes
import errno
import os
import platform
import socket
import stat
import struct
from collections.abc import Iterable
from contextlib import suppress

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR = 1, 2, 4, 8
REFER, TRUNCATE, IOCTL_DEV, RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
ALL = (1 << 17) - 1
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2

_ON_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEV | RESOLVE_UNIX
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 22, 38
_IO_URING_SETUP = 425
#: The audit architecture, and the numbers of `socket` and `socketpair`.
_MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}

_libc = ctypes.CDLL(None, use_errno=True)


def _call(function: str, *arguments: int | bytes | None) -> int:
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    return _call("syscall", _CREATE_RULESET, None, 0, 1)


def drop_privileges() -> None:
    """With no capabilities and no way to gain any, even root starts programs without them."""
    _call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))


def restrict_files(handled: int, rules: Iterable[tuple[str, int]], scopes: int) -> None:
    """Deny the `handled` rights, except below the paths that `rules` give them to. Links get nothing."""
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("QQQ", handled, 0, scopes), 24, 0)
    try:
        for path, rights in rules:
            with suppress(OSError):  # A path that cannot be opened stays closed.
                _allow(ruleset, path, rights & handled)
        _call("syscall", _RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        rights &= ALL if stat.S_ISDIR(os.fstat(descriptor).st_mode) else _ON_FILES
        _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def restrict_sockets(*, unix: bool) -> None:
    """Refuse all sockets but netlink, connected pairs and, if Landlock can guard them, unix sockets."""
    if platform.machine() not in _MACHINES:
        raise OSError(f"sockets cannot be closed on {platform.machine()}")
    architecture, new_socket, new_pair = _MACHINES[platform.machine()]
    load, mask, equal, at_least, give = 0x20, 0x54, 0x15, 0x35, 0x06
    allow, deny = (give, 0, 0, 0x7FFF0000), (give, 0, 0, 0x50000 | errno.ENETDOWN)
    missing = (give, 0, 0, 0x50000 | errno.ENOSYS)
    families = [socket.AF_NETLINK, socket.AF_UNIX if unix else socket.AF_NETLINK]
    # Each step is (operation, steps to skip if true, steps to skip if false, operand).
    steps = [
        *[(load, 0, 0, 4), (equal, 1, 0, architecture), missing],
        *[(load, 0, 0, 0), (at_least, 1, 0, 0x40000000), (equal, 0, 1, _IO_URING_SETUP), missing],
        *[(equal, 0, 5, new_socket), (load, 0, 0, 16), (equal, 2, 0, families[0]), (equal, 1, 0, families[1])],
        *[deny, allow],
        # One end of a datagram pair could still send to any path.
        *[(equal, 0, 5, new_pair), (load, 0, 0, 24), (mask, 0, 0, 0xF), (equal, 2, 0, socket.SOCK_STREAM)],
        *[(equal, 1, 0, socket.SOCK_SEQPACKET), allow if unix else deny, allow],
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    _call("prctl", _PR_SET_SECCOMP, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0)
