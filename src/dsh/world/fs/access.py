"""How a plugin reaches files on an agent's behalf: under a policy, and with errors that a model can act on."""

import asyncio
import errno
import posixpath
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import msgspec

from cordis import Emit, Serial
from dsh.core.agent import Agent
from dsh.core.tools import ToolError
from dsh.safety.sandbox import Policy, inside
from dsh.world.fs import ABSENT, FileSystem, Loaded, StaleError, Stat

T = TypeVar("T")


class Sighting(msgspec.Struct, frozen=True):
    """A file, by its resolved path, as one of an agent's tools found it or left it."""

    agent: Agent
    path: str
    version: str = ABSENT
    #: Of the content, where all of it was at hand.
    digest: str = ""


#: A tool is about to replace or create a file, and will do so only at this version. Raise `ToolError` to refuse.
FS_WRITE_INTENT: Serial[Sighting, None] = Serial("fs/write-intent")
#: The same, for a change to a part of a file.
FS_EDIT_INTENT: Serial[Sighting, None] = Serial("fs/edit-intent")
#: A tool has read a file or a part of it, changed it, or found it missing.
FS_OBSERVED: Emit[Sighting] = Emit("fs/observed")


class Files(msgspec.Struct, frozen=True):
    """`fs` under a policy. Give the other methods what `resolve` returned. All raise `ToolError`."""

    fs: FileSystem
    policy: Policy

    async def resolve(self, path: str) -> str:
        """What the model means by `path`, unless that is a secret."""
        with self.explaining(path):
            resolved = await self.fs.resolve(self.policy.locate(path))
        self.policy.check_read(resolved)
        return resolved

    async def load_directly(self, path: str, limit: int) -> tuple[str, Loaded] | None:
        """`resolve` and `load` in one trip, for the usual file. `None` means: take the two steps.

        `fs` follows no link, so a path that loads as it stands is already resolved.
        """
        located = self.policy.locate(path)
        plain = "/" + "/".join(part for part in located.split("/") if part not in ("", "."))
        if ".." not in plain.split("/") and not self.policy.hides(plain):
            with suppress(OSError):
                return plain, await self.fs.load(plain, limit)
        return None

    async def stat(self, path: str) -> Stat | None:
        self.policy.check_read(path)
        with self.explaining(path):
            return await self.fs.stat(path)

    async def load(self, path: str, limit: int) -> Loaded | None:
        """`None` if there is no such file. A folder fails with the code `FS_IS_DIRECTORY`."""
        self.policy.check_read(path)
        with self.explaining(path):
            try:
                return await self.fs.load(path, limit)
            except FileNotFoundError:
                return None

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        self.policy.check_read(path)
        with self.explaining(path):
            return await self.fs.read(path, offset, limit)

    async def names(self, path: str) -> list[str]:
        """What a folder holds, less secrets, in order. The names of folders end in a slash."""
        self.policy.check_read(path)
        with self.explaining(path):
            entries = await self.fs.entries(path)
        return await computed(
            len(entries) * 1000,
            lambda: sorted(
                name + "/" * (kind == "directory")
                for name, kind in entries.items()
                if not self.policy.hides(posixpath.join(path, name))
            ),
        )

    async def write(self, path: str, data: bytes, *, expect: str | None = None, mode: int = 0o666) -> Stat:
        self.policy.check_write(path)
        with self.explaining(path):
            return await self.fs.write(path, data, expect=expect, mode=mode)

    def shown(self, path: str) -> str:
        """A path for people and the model: relative inside the workspace, and always one line."""
        return one_line(path.removeprefix(self.policy.workspace.rstrip("/") + "/"))

    def missing(self, path: str) -> ToolError:
        advice = "Use glob to find the path."
        if self.policy.private_tmp and inside(path, [self.policy.temp]):
            advice = "In the sandbox /tmp is this session's own folder, without the machine's files."
        return ToolError(f"{self.shown(path)} does not exist. {advice}", "FS_NOT_FOUND")

    @contextmanager
    def explaining(self, path: str) -> Iterator[None]:
        """Turns an `OSError` about `path` into a `ToolError`."""
        try:
            yield
        except StaleError:
            raise stale(self.shown(path)) from None
        except OSError as error:
            if error.errno == errno.ENOENT:
                raise self.missing(path) from None
            if error.errno == errno.EISDIR:
                raise ToolError(f"{self.shown(path)} is a folder, not a file.", "FS_IS_DIRECTORY") from None
            cause = "A part of the path is not a folder" if error.errno == errno.ENOTDIR else error.strerror or error
            raise ToolError(f"{self.shown(path)[:500]}: {cause}.", "FS_FAILED") from None


def stale(name: str) -> ToolError:
    return ToolError(f"{name} has changed since you last saw it. Read it again, then redo the change.", "FS_STALE")


def one_line(name: str) -> str:
    """A file's name with its control characters and undecodable bytes as escapes."""
    if name.isprintable():
        return name
    return "".join(char if char.isprintable() else ascii(char)[1:-1].replace("udc", "x") for char in name)


def digest_of(data: bytes) -> str:
    import hashlib

    return hashlib.sha256(data).hexdigest()[:32]


async def computed(size: int, work: Callable[[], T]) -> T:
    """Work on `size` bytes: in a thread, unless the trip there would cost more than the work."""
    return work() if size < 100_000 else await asyncio.to_thread(work)


def upwards(path: str) -> list[str]:
    """A resolved path, then each folder above it."""
    above = posixpath.dirname(path)
    return [path] if above == path else [path, *upwards(above)]


async def repository_root(fs: FileSystem, folder: str) -> str | None:
    """The nearest folder at or above `folder` that holds a `.git`."""
    marks = {posixpath.join(candidate, ".git"): candidate for candidate in upwards(folder)}
    stats = (await fs.glance((), marks)).stats
    return next((candidate for mark, candidate in marks.items() if isinstance(stats[mark], Stat)), None)
