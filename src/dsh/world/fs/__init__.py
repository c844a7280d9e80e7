"""Files, wherever the agent works. A provider applies no policy; tools add that through `dsh.world.fs.access`."""

from collections.abc import Collection
from typing import Literal, Protocol

import msgspec

from cordis import Key

Kind = Literal["file", "directory", "link", "other"]


class Stat(msgspec.Struct, frozen=True):
    kind: Kind
    size: int
    modified: float
    #: Differs after any change to the file.
    version: str
    #: Whether it belongs to the user that dsh acts as.
    mine: bool = True


class Loaded(msgspec.Struct, frozen=True):
    """The start of a file, and how the file stood just before it was read."""

    stat: Stat
    data: bytes
    #: Whether `data` is all of the file.
    whole: bool


class Glance(msgspec.Struct, frozen=True):
    """What `entries` and `stat` gave for each path, or how they failed."""

    entries: dict[str, dict[str, Kind] | OSError]
    stats: dict[str, Stat | OSError | None]


class StaleError(OSError):
    """The file is not at the version that a write expected."""


#: The version of a file that does not exist.
ABSENT = "absent"


class FileSystem(Protocol):
    """Paths are absolute. All but `resolve` take resolved paths, and refuse one in which a link has since appeared.

    Failures are the usual `OSError`s.
    """

    async def resolve(self, path: str) -> str:
        """With every link followed, dangling ones too. The path need not exist."""

    async def stat(self, path: str) -> Stat | None:
        """Of the last component itself, even if that is a link."""

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        """Up to `limit` bytes of a regular file."""

    async def load(self, path: str, limit: int) -> Loaded:
        """The first `limit` bytes of a regular file and its `Stat`, in one round trip."""

    async def write(self, path: str, data: bytes, *, expect: str | None = None, mode: int = 0o666) -> Stat:
        """Replace a file whole or not at all, making its folders. `mode` is for a new file, less the umask.

        With `expect`, raises `StaleError` unless the file is at that version. A read-only file is refused; any other
        keeps its mode, owner and hard links. Once begun, a write finishes even if it is cancelled.
        """

    async def entries(self, path: str) -> dict[str, Kind]: ...

    async def glance(self, folders: Collection[str], paths: Collection[str]) -> Glance:
        """`entries` of each folder and `stat` of each path, in one round trip."""

    async def births(self, path: str, limit: int) -> list[float] | None:
        """When `path`, and then up to `limit` things below it, were created. `None` if that is not recorded."""

    async def make_directory(self, path: str, *, mode: int = 0o777) -> None:
        """With its parents; it may exist already."""

    async def rename(self, source: str, destination: str) -> None: ...

    async def remove(self, path: str) -> None:
        """A file, a link, or a folder with all that is in it."""


FS = Key[FileSystem]("fs")
