"""Ways to confine a command. Each backend's module has `create(ctx, owner)`, which gives one for a session."""

from collections.abc import Awaitable, Callable
from posixpath import dirname
from typing import Literal, Protocol

import msgspec

from cordis import CordisError
from dsh.safety.sandbox import Policy, inside
from dsh.safety.sandbox.look import Look
from dsh.world.subprocess import Command

BackendName = Literal["bubblewrap", "seatbelt", "landlock"]


class UnavailableError(CordisError):
    """The backend cannot confine a command. The message says why."""


class Confined(msgspec.Struct, frozen=True):
    command: Command
    #: For a backend that cannot stop changes to protected paths: undoes them, and says what it did.
    restore: Callable[[], Awaitable[list[str]]] | None = None


class Backend(Protocol):
    name: str
    #: Whether commands see the session's temporary folder at /tmp.
    private_tmp: bool
    #: A pattern for the errors that a blocked write gives.
    refusal: str

    async def confine(self, policy: Policy, command: Command, look: Look) -> Confined:
        """Raises `UnavailableError` or `OSError`."""

    async def close(self) -> None:
        """It can be called again."""


def first_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().partition("\n")[0] or "it failed without a message"


def folders_above(policy: Policy, closed: list[str]) -> set[str]:
    """The writable folders above `closed` paths. Renaming one would carry a path away from its protection."""
    found = set()
    for path in closed:
        folder = dirname(path)
        while inside(folder, policy.writable) and folder not in policy.writable:
            found.add(folder)
            folder = dirname(folder)
    return found
