"""What a process inherits, and finding and ending all that it started, even after it has gone, or we have."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import TypeVar

T = TypeVar("T")

#: A variable that descendants inherit. It finds those that have left the process group.
MARK = "DSH_PROCESS"
_PR_SET_DUMPABLE = 4
_PF_EXITING = 4
#: Places among the fields of /proc/PID/stat that follow the name.
_STATE, _SESSION, _FLAGS, _STARTED, _MEMORY, _CODE_START = 0, 3, 6, 19, 20, 23
#: What signals do is set for the whole process, where dsh may run in several threads.
_SIGNALS = threading.Lock()

_WATCH = f"""
trap '' HUP INT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill -s KILL -- "-$group"; done
for file in $(grep -lsz "^{MARK}=$1-" /proc/[0-9]*/environ); do file=${{file%/*}}; kill -s KILL "${{file##*/}}"; done
"""


class Watchdog:
    """A shell that holds a pipe from us. If the pipe closes, we have died, and it kills what we left."""

    def __init__(self, mark_prefix: str) -> None:
        self._groups: set[int] = set()
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH, "dsh-watchdog", mark_prefix],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )

    def watch(self, group: int) -> None:
        self._groups.add(group)
        self._tell()

    def forget(self, group: int) -> None:
        self._groups.discard(group)
        self._tell()

    def dismiss(self) -> None:
        with self._shell:
            self._shell.kill()

    def _tell(self) -> None:
        assert self._shell.stdin
        with suppress(BrokenPipeError):
            self._shell.stdin.write(" ".join(map(str, self._groups)).encode() + b"\n")


class Family:
    """A session leader and its descendants."""

    def __init__(self, leader: int, mark: str) -> None:
        self._leader = leader
        self._mark = f"{MARK}={mark}\0".encode()
        self._born = time.monotonic()
        self._leader_started = int(status[_STARTED]) if (status := _status(leader)) else 0

    def living(self, among: list[int] | None = None) -> list[int]:
        if sys.platform == "linux":
            return [pid for pid in among or self._candidates() if self._includes(pid)]
        try:
            os.killpg(self._leader, 0)
        except OSError:
            return []
        return [self._leader]

    def send(self, number: signal.Signals, living: list[int]) -> None:
        with suppress(OSError):
            os.killpg(self._leader, number)
        for pid in living:
            with suppress(OSError):
                if os.getpgid(pid) != self._leader:
                    os.kill(pid, number)

    def command_lines(self, pids: list[int]) -> list[str]:
        lines = (_read(f"/proc/{pid}/cmdline").replace(b"\0", b" ").decode(errors="replace").strip() for pid in pids)
        return [line or "a process" for line in lines]

    def _candidates(self) -> list[int]:
        # Ids rise, and cannot go all the way round in a second. So a quick command costs no search of all processes.
        latest = int(_read("/proc/loadavg").rpartition(b" ")[2] or 0)
        since = range(self._leader, latest + 1) if time.monotonic() - self._born < 1 else range(0)
        if 0 < len(since) < 32 and not any(os.path.exists(f"/proc/{pid}") for pid in since[1:]):
            return [self._leader]
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        return [pid for pid in pids if pid >= self._leader] if since else pids

    def _includes(self, pid: int) -> bool:
        if not (status := _status(pid)) or status[_STATE] in b"ZX" or int(status[_STARTED]) < self._leader_started:
            return False
        # The first process of a sandbox lingers like this until the machine's init has reaped its orphans, if ever.
        if status[_STATE] in b"SI" and int(status[_FLAGS]) & _PF_EXITING:
            return False
        return int(status[_SESSION]) == self._leader or self._mark in _environment(pid)


def close_own_memory() -> None:
    """Otherwise a child could read our keys from /proc."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_DUMPABLE, *[ctypes.c_ulong(0)] * 4)


def with_default_signals(launch: Callable[[], T]) -> T:
    """A child inherits what the program around us ignores or blocks, and then Ctrl-C or TERM would do nothing to it."""
    with _SIGNALS, ExitStack() as undo:
        for number in range(1, 32):
            # Python itself ignores these two, and Popen restores them.
            if number not in (signal.SIGPIPE, signal.SIGXFSZ) and signal.getsignal(number) == signal.SIG_IGN:
                _catch_idly(number, undo)
        if blocked := signal.pthread_sigmask(signal.SIG_BLOCK, ()):
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
            signal.pthread_sigmask(signal.SIG_SETMASK, signal.sigpending())  # One that waits is not ours to let in.
        return launch()


def _catch_idly(number: int, undo: ExitStack) -> None:
    """An exec resets a handler, even one that does nothing. Python would set one only from the main thread."""
    import ctypes

    libc = ctypes.CDLL(None)
    libc.signal.argtypes, libc.signal.restype = [ctypes.c_int, ctypes.c_void_p], ctypes.c_void_p
    before = libc.signal(number, libc.getpid)
    if number != signal.SIGCHLD:  # While that is ignored, the kernel throws exit codes away.
        undo.callback(libc.signal, number, before)


def _environment(pid: int) -> bytes:
    """In the middle of an exec it reads as empty, so that is waited out."""
    path = f"/proc/{pid}/environ"
    for _ in range(200):
        if environment := _read(path):
            return environment
        status = _status(pid)
        is_in_exec = status and status[_MEMORY] != b"0" and status[_CODE_START] == b"0"
        if not is_in_exec:
            break
        time.sleep(0.001)
    return _read(path)


def _status(pid: int) -> list[bytes]:
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _read(path: str) -> bytes:
    """Nothing, if the process has gone or is someone else's."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""
