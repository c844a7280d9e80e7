"""Provides search through the first of its programs that is installed."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from cordis import Context, Options
from dsh.core.tools import ToolError
from dsh.safety.sandbox import Policy
from dsh.world.fs import FS
from dsh.world.search import SEARCH, Match, Scope, Search
from dsh.world.subprocess import SUBPROCESS
from dsh.world.subprocess.lookup import find_safe, is_safe

inject = [FS, SUBPROCESS]


class Config(Options):
    #: In order of preference.
    programs: tuple[Literal["rg", "git"], ...] = ("rg", "git")


class Programs:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._programs = config.programs
        self._found: tuple[str, Search] | None = None

    async def files(self, scope: Scope) -> AsyncGenerator[list[str]]:
        async with aclosing((await self._engine(scope.policy)).files(scope)) as batches:
            async for batch in batches:
                yield batch

    async def matches(self, scope: Scope, pattern: str) -> AsyncGenerator[list[Match]]:
        async with aclosing((await self._engine(scope.policy)).matches(scope, pattern)) as batches:
            async for batch in batches:
                yield batch

    async def _engine(self, policy: Policy) -> Search:
        from dsh.world.search.git import Git
        from dsh.world.search.ripgrep import Ripgrep

        if self._found and is_safe(self._found[0], policy):
            return self._found[1]
        for name in self._programs:
            if program := await find_safe(self._ctx[FS], self._ctx[SUBPROCESS], name, policy):
                self._found = program, (Ripgrep if name == "rg" else Git)(self._ctx, program)
                return self._found[1]
        wanted = " or ".join(self._programs)
        raise ToolError(f"searching needs {wanted} on PATH, outside the workspace. Use bash instead.", "UNAVAILABLE")


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(SEARCH, Programs(ctx, config))
