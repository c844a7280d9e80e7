"""A task's own copy of its project, and what was changed in it."""

import asyncio
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cordis import Context, CordisError
from dsh.apps.batch.tasks import Task
from dsh.features.checkpoints.git import Git
from dsh.launch import HOST

_CLONE_SECONDS = 1800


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

    async def make(self, task: Task) -> None:
        """Raises `CordisError`."""
        await asyncio.to_thread(_fetch, task, self.folder, self._git.program, self._env)
        await self._git.create(self._record)
        await self._git("add", "--all")
        self._first = (await self._git("write-tree")).decode().strip()

    async def diff(self) -> bytes:
        """A patch for `git apply`. Ignored files are not in it."""
        await self._git("add", "--all")
        return await self._git("diff", "--cached", "--binary", "--no-ext-diff", self._first)


def _fetch(task: Task, folder: Path, git: str, env: Mapping[str, str]) -> None:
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
            shutil.copytree(task.workspace or "", folder, symlinks=True)
            return
        run("clone", "--quiet", "--no-hardlinks", "--", task.repository, str(folder))
        if task.revision:
            run("-C", str(folder), "checkout", "--quiet", task.revision, "--")
    except subprocess.CalledProcessError as error:
        raise CordisError(f"git failed: {error.stderr.decode(errors='replace').strip()}") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CordisError(f"the project could not be copied: {error}") from None
