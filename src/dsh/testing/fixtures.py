"""pytest fixtures. Turn them on with `-p dsh.testing.fixtures`, or list this module in `pytest_plugins`."""

import itertools
import os
import shutil
import textwrap
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import pytest
import pytest_asyncio

from cordis.loader import LOADER
from dsh.launch import Host
from dsh.launch.boot import boot as boot_rows
from dsh.launch.home import open_home
from dsh.launch.profiles import Profiles
from dsh.testing.booted import Booted, CommandLine
from dsh.testing.model import ScriptedModel


def require(program: str) -> str:
    """The path of a program that a test needs. Without it the test is skipped, or fails if `CI` is set."""
    if path := shutil.which(program):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{program} is not installed")
    pytest.skip(f"{program} is not installed")


@pytest.fixture
def model() -> Iterator[ScriptedModel]:
    with ScriptedModel() as server:
        yield server


@pytest.fixture
def workspace(tmp_path: Path) -> Path:
    (tmp_path / "workspace").mkdir()
    return (tmp_path / "workspace").resolve()


@pytest.fixture
def user_home(tmp_path: Path) -> Path:
    """`$HOME` for the test."""
    (tmp_path / "user").mkdir()
    return (tmp_path / "user").resolve()


@pytest.fixture
def home(dsh_env: dict[str, str]) -> Path:
    """dsh's own home."""
    return open_home(dsh_env)


@pytest.fixture
def dsh_env(user_home: Path, model: ScriptedModel) -> dict[str, str]:
    """All of the environment that dsh will see. Change it before booting."""
    return {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        "HOME": str(user_home),
        "DEEPSEEK_API_KEY": "sk-scripted-0123456789",
        "DEEPSEEK_BASE_URL": model.url,
    }


class Boot:
    """Boots a real profile in this process, as the command would. It is unloaded when the test ends."""

    def __init__(self, stack: AsyncExitStack, model: ScriptedModel, workspace: Path, env: dict[str, str]) -> None:
        self._stack = stack
        self._model = model
        self._workspace = workspace
        self._env = env
        self._numbers = itertools.count(1)

    async def __call__(
        self, patch: str = "", *, settings: str | None = None, profile: str = "base", healthy: bool = True
    ) -> Booted:
        """`patch` and `settings` are YAML; `./` in the patch is `tmp_path`. With `healthy`, every row has to run."""
        home = open_home(self._env)
        if settings is not None:
            (home / "settings.yml").write_text(textwrap.dedent(settings), encoding="utf-8")
        patch_file = self._workspace.with_name(f"patch-{next(self._numbers)}.yml")
        patch_file.write_text(textwrap.dedent(patch), encoding="utf-8")
        host = Host(home, self._workspace, dict(self._env), profile, [])
        ctx = await self._stack.enter_async_context(
            boot_rows(host, partial(Profiles(home).compose, profile, [patch_file]))
        )
        if healthy and (problems := [mount.problem for mount in ctx[LOADER].mounts.values() if mount.problem]):
            pytest.fail("\n".join(problems))
        return Booted(ctx, self._model, self._workspace)

    async def stop(self) -> None:
        """Unload all that has been booted, as an exit would."""
        await self._stack.aclose()


@pytest_asyncio.fixture
async def boot(model: ScriptedModel, workspace: Path, dsh_env: dict[str, str]) -> AsyncIterator[Boot]:
    async with AsyncExitStack() as stack:
        yield Boot(stack, model, workspace, dsh_env)


@pytest.fixture
def cli(model: ScriptedModel, workspace: Path, dsh_env: dict[str, str]) -> CommandLine:
    return CommandLine(model, workspace, dsh_env)
