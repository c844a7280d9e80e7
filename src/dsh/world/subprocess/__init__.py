"""Processes, wherever the agent works. Nothing here is confined: the model's commands go through `shell`."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import Protocol

import msgspec

from cordis import Context, Key


class Size(msgspec.Struct, frozen=True):
    rows: int
    columns: int


class Command(msgspec.Struct, frozen=True):
    argv: Sequence[str]
    cwd: str
    #: Set on top of `Subprocess.environment()`; `None` removes a variable.
    env: Mapping[str, str | None] = {}
    #: Keep stdin open for `Process.write`. Otherwise it is empty.
    stdin: bool = False
    #: Send stderr to stdout, so that the two stay in order.
    merge: bool = False
    #: Give it a terminal of its own, which `Process.write` types into and `Process.stdout` reads.
    pty: Size | None = None
    #: Start it from this thread, whose restrictions it inherits. A provider for another machine raises `OSError`.
    thread: Executor | None = None


class Exit(msgspec.Struct, frozen=True):
    """One of `code` and `signal` is set."""

    code: int | None = None
    signal: int | None = None
    #: Says so, if the way to the process's machine was lost. The signal is then HUP.
    lost: str = ""


class Output(Protocol):
    async def read(self, n: int, /) -> bytes:
        """Up to `n` bytes as soon as there are any, or none at the end."""


class Process(Protocol):
    """The leader of a process group, with no controlling terminal unless it was given one."""

    @property
    def stdout(self) -> Output: ...

    @property
    def stderr(self) -> Output: ...

    async def write(self, data: bytes) -> None: ...

    def close_stdin(self) -> None: ...

    def resize(self, size: Size) -> None:
        """Only for a process with a terminal."""

    async def wait(self) -> Exit:
        """Until the leader exits, even if its children keep the pipes open. Cancelling stops only the wait."""

    async def survivors(self) -> list[str]:
        """Once the leader has exited: the command lines of what it left running."""

    async def stop(self) -> None:
        """End it and all that it started, with TERM and then KILL, and release the pipes. It can be called again."""


class Subprocess(Protocol):
    def environment(self) -> Mapping[str, str]:
        """The user's environment in this world, less credentials and whatever was added to launch dsh."""

    def withheld(self) -> Mapping[str, str]:
        """The credentials that `environment` leaves out, for a command that has been granted one."""

    async def which(self, program: str) -> str | None: ...

    async def spawn(self, owner: Context, command: Command) -> Process:
        """Start a process that is stopped when its owner unloads. Call `stop()` when done. Raises `OSError`."""


SUBPROCESS = Key[Subprocess]("subprocess")
