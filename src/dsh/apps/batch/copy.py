"""A task's own copy of its project, and what was changed in it."""

import asyncio
import os
import shutil
import stat
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from cordis import Context, CordisError
from dsh.apps.batch.tasks import Task
from dsh.features.checkpoints.git import Git, records, to_text
from dsh.launch import HOST

_CLONE_SECONDS = 1800
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class Copy:
    """The record of its first state is kept beside it, where the agent cannot write."""

    def __init__(self, ctx: Context, scratch: Path) -> None:
        self.folder = scratch / "workspace"
        self._env = ctx[HOST].env
        self._record = str(scratch / "record")
        if not (git := shutil.which("git", path=self._env.get("PATH"))):
            raise CordisError("git is not on PATH, and is needed for each task's diff.")
        self._git = Git(ctx, git, self._record, str(self.folder))
        self._first = ""

    async def make(self, task: Task, left_out: Collection[str]) -> None:
        """Raises `CordisError`."""
        await asyncio.to_thread(_fetch, task, self.folder, left_out, self._git.program, self._env)
        await self._git.create(self._record)
        await self._add_tracked_though_ignored()
        await self._add_all()
        self._first = (await self._git("write-tree")).decode().strip()

    async def diff(self) -> bytes:
        """A patch for `git apply`. Ignored files are not in it, unless the project tracks them."""
        await self._add_all()
        return await self._git("diff", "--cached", "--binary", "--no-ext-diff", self._first)

    async def _add_tracked_though_ignored(self) -> None:
        with suppress(CordisError):  # The project may have no index that can be read.
            names = await self._list("--cached", "--ignored", index=str(self.folder / ".git/index"))
            if files := [name for name in names if os.path.isfile(self.folder / name)]:
                await self._git("update-index", "--add", "-z", "--stdin", feed=records(files))

    async def _add_all(self) -> None:
        # Git looks inside a nested repository only if the index has an entry there. `add` drops the entry again.
        opened = set[str]()
        while nested := {name for name in await self._list("--others") if name.endswith("/")} - opened:
            entries = records(f"100644 {_EMPTY_BLOB}\t{name}.dsh-placeholder" for name in nested)
            await self._git("update-index", "-z", "--index-info", feed=entries)
            opened |= nested
        await self._git("add", "--all")

    async def _list(self, *which: str, index: str = "") -> list[str]:
        return to_text(await self._git("ls-files", "-z", "--exclude-standard", *which, index=index)).split("\0")[:-1]


def remove(scratch: Path) -> None:
    """Delete a folder, with the read-only folders in it."""
    for parent, folders, _ in os.walk(scratch):
        for folder in (Path(parent, name) for name in folders):
            with suppress(OSError):
                if not folder.is_symlink():
                    folder.chmod(0o700)
    shutil.rmtree(scratch, ignore_errors=True)


def _copy(source: Path, folder: Path, left_out: Collection[str]) -> list[Path]:
    """Copy all but sockets, pipes and devices. Gives each `.git` that is a file, relative to `source`."""
    pointers = []

    def skipped(parent: str, names: list[str]) -> list[str]:
        if ".git" in names and stat.S_ISREG((pointer := Path(parent, ".git")).lstat().st_mode):
            pointers.append(pointer.relative_to(source))
        with os.scandir(parent) as entries:
            return [
                entry.name
                for entry in entries
                if entry.path in left_out or not (entry.is_symlink() or entry.is_file() or entry.is_dir())
            ]

    shutil.copytree(source, folder, symlinks=True, ignore=skipped, dirs_exist_ok=True)
    return pointers


def _detach(original: Path, copied: Path, folder: Path) -> bool:
    """Replace a `.git` file that leads out of `folder`, as a worktree's does, with a copy of its repository."""
    target = os.fsdecode(copied.read_bytes()).removeprefix("gitdir:").strip()
    own = (original.parent / target).resolve()
    if (copied.parent / target).resolve().is_relative_to(folder.resolve()) or not (own / "HEAD").is_file():
        return False
    copied.unlink()
    if (own / "commondir").exists():
        shared = (own / os.fsdecode((own / "commondir").read_bytes()).strip()).resolve()
        _copy(shared, copied, [str(shared / name) for name in ("worktrees", "modules", "index")])
    _copy(own, copied, [str(own / name) for name in ("commondir", "gitdir", "config.worktree")])
    return True


def _fetch(task: Task, folder: Path, left_out: Collection[str], git: str, env: Mapping[str, str]) -> None:
    def run(*arguments: str) -> None:
        # With the user's own environment, since a clone may need their credentials.
        subprocess.run(
            [git, *arguments],
            env={**env, "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_CLONE_SECONDS,
            check=True,
        )

    try:
        if not task.repository:
            source = Path(task.workspace or "").resolve()
            for pointer in _copy(source, folder, left_out):
                if _detach(source / pointer, folder / pointer, folder):
                    config = ("-C", str(folder.parent), "config", "--file", str(folder / pointer / "config"))
                    run(*config, "core.bare", "false")
                    run(*config, "core.worktree", "..")
            return
        run("clone", "--quiet", "--no-hardlinks", "--", task.repository, str(folder))
        if task.revision:
            run("-C", str(folder), "checkout", "--quiet", task.revision, "--")
    except subprocess.CalledProcessError as error:
        raise CordisError(f"git failed: {error.stderr.decode(errors='replace').strip()}") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CordisError(f"the project could not be copied: {error}") from None
