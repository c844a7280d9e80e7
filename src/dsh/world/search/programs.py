"""Provides search through the first of its programs that is installed."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from cordis import Context, Options
from dsh.core.tools import ToolError
from dsh.safety.sandbox import Policy, inside
from dsh.world.fs import FS
from dsh.world.search import SEARCH, Match, Scope, Search
from dsh.world.search.git import Git
from dsh.world.search.ripgrep import Ripgrep
from dsh.world.subprocess import SUBPROCESS

inject = [FS, SUBPROCESS]


class Config(Options):
    #: In order of preference.
    programs: tuple[Literal["rg", "git"], ...] = ("rg", "git")


class Programs:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._programs = config.programs
        self._found: Ripgrep | Git | None = None

    async def files(self, scope: Scope) -> AsyncGenerator[list[str]]:
        async with aclosing((await self._engine(scope.policy)).files(scope)) as batches:
            async for batch in batches:
                yield batch

    async def matches(self, scope: Scope, pattern: str) -> AsyncGenerator[list[Match]]:
        async with aclosing((await self._engine(scope.policy)).matches(scope, pattern)) as batches:
            async for batch in batches:
                yield batch

    async def _engine(self, policy: Policy) -> Search:
        if self._found and _is_safe(self._found.program, policy):
            return self._found
        fs = self._ctx[FS]
        folders = self._ctx[SUBPROCESS].environment().get("PATH", "/usr/bin:/bin").split(":")
        for name in self._programs:
            for folder in (folder for folder in folders if folder.startswith("/")):
                # Both are judged: a link that the agent made could lead to any installed program.
                entry = f"{await fs.resolve(folder)}/{name}"
                program = await fs.resolve(entry)
                if all(_is_safe(path, policy) for path in (f"{folder}/{name}", entry, program)):
                    try:
                        stat = await fs.stat(program)
                    except OSError:
                        continue
                    if stat and stat.kind == "file":
                        self._found = (Ripgrep if name == "rg" else Git)(self._ctx, program)
                        return self._found
        wanted = " or ".join(self._programs)
        raise ToolError(f"searching needs {wanted} on PATH, outside the workspace. Use bash instead.", "UNAVAILABLE")


def _is_safe(program: str, policy: Policy) -> bool:
    """It runs outside the sandbox, so it must not be one that the agent could have put there, as in `.venv/bin`."""
    return "/" in policy.writable or not inside(program, (policy.workspace, policy.temp, *policy.writable))


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(SEARCH, Programs(ctx, config))
