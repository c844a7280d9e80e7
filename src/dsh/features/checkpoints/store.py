"""One workspace's snapshots: a bare git repository that holds trees and no commits.

Beside git's own files are `left-out/`, with the lists of what each snapshot lacks, and an index, which is only a cache.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from cordis import Context
from dsh.core.data import new_id
from dsh.features.checkpoints import CheckpointError, Snapshot
from dsh.features.checkpoints.config import Config
from dsh.features.checkpoints.git import Git, TooLargeError, records, to_text
from dsh.features.checkpoints.scan import Scan
from dsh.safety.sandbox import Policy, inside
from dsh.world.fs import FS
from dsh.world.fs.access import digest_of

#: A file's mode and blob, as in `100644 e69de…`; or one of the two below.
Version = str
MISSING: Version = "000000 " + "0" * 40
#: The file was there, and no snapshot holds it.
UNKNOWN: Version = "unknown"

#: This file outranks every `.gitattributes`, so that bytes are stored and restored as they are.
_ATTRIBUTES = b"* -text -eol -crlf -ident -filter -working-tree-encoding\n"
#: How long to wait for another process to give the index back, before building another.
_INDEX_WAIT = 2.0


class Store:
    def __init__(self, ctx: Context, config: Config, program: str, folder: str, workspace: str) -> None:
        self.fs = ctx[FS]
        self.git = Git(ctx, program, folder, workspace)
        self.config = config
        self.folder = folder
        self.workspace = workspace
        self._lock = asyncio.Lock()

    async def snapshot(self, policy: Policy) -> Snapshot:
        if policy.hides(self.workspace):
            raise CheckpointError("the workspace is a hidden folder")
        hidden = [path[len(self.workspace) + 1 :] for path in policy.hidden if inside(path, [self.workspace])]
        async with self._lock:
            created = await self._create()
            try:
                return await self._snapshot(policy, hidden, created)
            except TooLargeError:
                raise
            except CheckpointError:  # The index may have been damaged, or a file changed under git's hands.
                return await self._snapshot(policy, hidden, True)

    async def left_out(self, snapshot: Snapshot) -> dict[str, str]:
        if not snapshot.left_out:
            return {}
        listed = to_text(await self.fs.read(f"{self.folder}/left-out/{snapshot.left_out}", 0, 1 << 30))
        return {path: reason for reason, _, path in (line.partition("\t") for line in listed.split("\0")[:-1])}

    async def differences(self, before: Snapshot, after: Snapshot) -> dict[str, tuple[Version, Version]]:
        """A file that was there all along, and has only come to be covered, is not one."""
        output = await self.git("diff-tree", "-r", "-z", "--no-renames", before.tree, after.tree)
        was_out, is_out = await self.left_out(before), await self.left_out(after)
        found = {}
        for old_mode, new_mode, old_blob, new_blob, path in re.findall(
            r":(\d+) (\d+) (\w+) (\w+) \w\0([^\0]+)\0", to_text(output)
        ):
            old, new = f"{old_mode} {old_blob}", f"{new_mode} {new_blob}"
            if old != MISSING or not reason_for(path, was_out):
                found[path] = old, UNKNOWN if new == MISSING and reason_for(path, is_out) else new
        return found

    async def files(self, snapshot: Snapshot) -> dict[str, Version]:
        output = to_text(await self.git("ls-tree", "-r", "-z", snapshot.tree))
        return {path: f"{mode} {blob}" for mode, blob, path in re.findall(r"(\d+) blob (\w+)\t([^\0]+)\0", output)}

    async def contents(self, versions: Sequence[Version]) -> AsyncIterator[bytes]:
        """Empty for a version that is no file."""
        for start in range(0, len(versions), 16):
            batch = versions[start : start + 16]
            blobs = [version.partition(" ")[2] for version in batch if version not in (MISSING, UNKNOWN)]
            output = await self.git("cat-file", "--batch", feed="".join(f"{blob}\n" for blob in blobs).encode())
            at = 0
            for version in batch:
                if version in (MISSING, UNKNOWN):
                    yield b""
                    continue
                body = output.index(b"\n", at) + 1
                if not (size := output[at : body - 1].rpartition(b" ")[2]).isdigit():
                    raise CheckpointError(f"a file's content is missing from {self.folder}.")
                at = body + int(size) + 1
                yield output[body : at - 1]

    async def create_files(self, versions: dict[str, Version]) -> None:
        """With their folders. Git does it, as `fs` makes no links. Nothing that is in the way is replaced."""
        index = f"{self.folder}/busy-{new_id()}"
        entries = records(f"{version}\t{path}" for path, version in versions.items())
        try:
            await self.git("update-index", "-z", "--add", "--index-info", index=index, feed=entries)
            await self.git("checkout-index", "--all", index=index)
        finally:
            with suppress(OSError):
                await self.fs.remove(index)

    async def _create(self) -> bool:
        """Whole or not at all, even if another process does the same."""
        if await self.fs.stat(self.folder):
            return False
        draft = f"{self.folder}-{new_id()}"
        await self.fs.make_directory(draft, mode=0o700)
        await asyncio.gather(
            self.git.create(draft),
            self.fs.write(f"{draft}/info/attributes", _ATTRIBUTES),
            self.fs.write(f"{draft}/info/exclude", "\n".join(self.config.ignore).encode()),
        )
        try:
            await self.fs.rename(draft, self.folder)
        except OSError:
            await self.fs.remove(draft)
        return True

    async def _snapshot(self, policy: Policy, hidden: list[str], afresh: bool) -> Snapshot:
        async with self._borrowed_index(f"index-{digest_of(records(hidden))[:8]}", afresh) as index:
            scan = Scan(self.git, self.fs, self.config, policy, index, hidden)
            await scan.run()
            tree = (await self.git("write-tree", index=index)).decode().strip()
        listed = records(f"{reason}\t{path}" for path, reason in scan.left_out.items())
        snapshot = Snapshot(tree, digest_of(listed) if listed else "")
        # A ref keeps the tree, and its name tells `upkeep` all that it needs.
        ref = f"{time.time_ns()}-{scan.added}-{snapshot.left_out}"
        await self.fs.write(f"{self.folder}/refs/tags/{ref}", f"{tree}\n".encode())
        if listed and not await self.fs.stat(path := f"{self.folder}/left-out/{snapshot.left_out}"):
            await self.fs.write(path, listed)
        return snapshot

    @asynccontextmanager
    async def _borrowed_index(self, name: str, afresh: bool) -> AsyncIterator[str]:
        """Taken by renaming, so that processes share it with no lock that a crash could leave behind."""
        shared, ours = f"{self.folder}/{name}", f"{self.folder}/busy-{new_id()}"
        deadline = time.monotonic() + _INDEX_WAIT
        while not afresh:
            try:
                await self.fs.rename(shared, ours)
                break
            except FileNotFoundError:
                if time.monotonic() > deadline or not any(
                    entry.startswith("busy-") for entry in await self.fs.entries(self.folder)
                ):
                    break
                await asyncio.sleep(0.02)
        try:
            yield ours
        finally:
            with suppress(FileNotFoundError):
                await self.fs.rename(ours, shared)


def mode_of(version: Version) -> str:
    return version.partition(" ")[0]


def reason_for(path: str, left_out: dict[str, str]) -> str | None:
    """Why a path, or a folder above it, is left out."""
    if not left_out:
        return None
    folders = (path[: at + 1] for at, char in enumerate(path) if char == "/")
    return left_out.get(path) or next((left_out[folder] for folder in folders if folder in left_out), None)
