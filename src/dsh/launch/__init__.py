"""What the launcher offers to plugins, and what it expects of an app."""

import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import msgspec

from cordis import CordisError, Key, Parallel
from cordis.loader import Row


class Host(msgspec.Struct, frozen=True):
    """How this dsh was started. Read these rather than `os.environ` and `sys.argv`: dsh can be embedded."""

    home: Path
    cwd: Path
    env: Mapping[str, str]
    profile: str
    #: The command line after the profile's name, less the launcher's own flags.
    args: list[str]
    #: The values of the flags that bundles declare, by the bundle's name.
    flags: Mapping[str, str] = {}
    #: `--patch` and `--safe`.
    patches: Sequence[Path] = ()
    safe: bool = False

    @property
    def user_home(self) -> str:
        """The user's `~`, which is not dsh's `home`. Never empty: paths under that would lead into the project."""
        return self.env.get("HOME") or "/nonexistent"


HOST = Key[Host]("host")


class Composition(msgspec.Struct, frozen=True):
    rows: list[Row]
    #: The user's files that went into them, with their bytes; `None` for one that would count if it existed.
    files: dict[Path, bytes | None]


class Compose(Protocol):
    """Reads the profile's layers again."""

    def __call__(self, *, drafts: Mapping[Path, bytes] = ...) -> Composition:
        """`drafts` stand in for files, to see what an edit would do. Raises `CordisError` for a mistake."""


COMPOSE = Key[Compose]("compose")

#: What the profile is for. The launcher runs it, exits with its result, and cancels it on a signal.
App = Callable[[], Awaitable[int]]
APP = Key[App]("app")

#: Every row has had its chance to start. A listener that raises stops the launch.
READY: Parallel[Host] = Parallel("launch/ready")
#: The rows are about to unload. It is the last moment at which all of them are there.
STOPPING: Parallel[Host] = Parallel("launch/stopping")


class UsageError(CordisError):
    """The command line or the set-up is wrong. The process exits with 2."""


def missing_extra(what: str, extra: str) -> UsageError:
    """Names the installer that made dsh's environment, as another would put the extra where dsh does not look."""
    receipts = {"pipx_metadata.json": "pipx install --force", "uv-receipt.toml": "uv tool install"}
    found = (command for name, command in receipts.items() if Path(sys.prefix, name).exists())
    return UsageError(f"{what} needs an extra. In a clone of dsh-py, run: {next(found, 'pip install')} '.[{extra}]'")
