"""Processes, wherever the agent works. Nothing here is confined: the model's commands go through `shell`."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import msgspec

from cordis import Context, Key


class Command(msgspec.Struct, frozen=True):
    argv: Sequence[str]
    cwd: str
    #: Set on top of `Subprocess.environment()`; `None` removes a variable.
    env: Mapping[str, str | None] = {}
    #: Keep stdin open for `Process.write`. Otherwise it is empty.
    stdin: bool = False
    #: Send stderr to stdout, so that the two stay in order.
    merge: bool = False


class Exit(msgspec.Struct, frozen=True):
    """One of the two is set."""

    code: int | None = None
    signal: int | None = None


class Output(Protocol):
    async def read(self, n: int, /) -> bytes:
        """Up to `n` bytes as soon as there are any, or none at the end."""


class Process(Protocol):
    """The leader of a process group, with no controlling terminal."""

    @property
    def stdout(self) -> Output: ...

    @property
    def stderr(self) -> Output: ...

    async def write(self, data: bytes) -> None: ...

    def close_stdin(self) -> None: ...

    async def wait(self) -> Exit:
        """Until the leader exits, even if its children keep the pipes open. Cancelling stops only the wait."""

    async def stop(self) -> None:
        """End the whole group, with TERM and then KILL, and release the pipes. It can be called again."""


class Subprocess(Protocol):
    def environment(self) -> Mapping[str, str]:
        """The user's environment in this world, less credentials and whatever was added to launch dsh."""

    async def which(self, program: str) -> str | None: ...

    async def spawn(self, owner: Context, command: Command) -> Process:
        """Start a process that is stopped when its owner unloads. Call `stop()` when done. Raises `OSError`."""


SUBPROCESS = Key[Subprocess]("subprocess")
