"""Provides `plugins`, and `/inspect`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from cordis import Context, CordisError, Service
from cordis.files import read_if_possible
from cordis.loader import LOADER
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.data import Json
from dsh.features.plugins import PLUGINS, Changed, Tree, Where
from dsh.launch import COMPOSE, HOST

if TYPE_CHECKING:
    from dsh.features.plugins.manager import Manager

#: Seconds to wait for hot reload to pick up a change.
_PATIENCE = 2


class PluginService(Service):
    key = PLUGINS
    inject = [HOST, COMPOSE, LOADER]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._host, self._compose, self._loader = ctx[HOST], ctx[COMPOSE], ctx[LOADER]
        self._lock = asyncio.Lock()
        #: The plugin files that dsh started with.
        self._started_with = dict(self._loader.sources.files)
        inspect = Command("inspect", "Show the plugins, or one row, service or event", self._inspect, "[NAME]")
        ctx.inject([COMMANDS], lambda ctx: ctx[COMMANDS].register(ctx, inspect))

    def tree(self) -> Tree:
        from dsh.features.plugins.tree import snapshot

        return snapshot(self.ctx)

    async def enable(self, row_id: str, where: Where = "home", *, instead_of: str | None = None) -> Changed:
        return await self._change(where, lambda manager: manager.enable(row_id, instead_of))

    async def disable(self, row_id: str, where: Where = "home") -> Changed:
        return await self._change(where, lambda manager: manager.disable(row_id))

    async def configure(self, row_id: str, config: Json, where: Where = "home") -> Changed:
        return await self._change(where, lambda manager: manager.configure(row_id, config))

    async def add(self, source: str, where: Where = "home") -> Changed:
        return await self._change(where, lambda manager: manager.add(source))

    async def remove(self, name: str, where: Where = "home") -> Changed:
        return await self._change(where, lambda manager: manager.remove(name))

    async def _change(self, where: Where, act: "Callable[[Manager], Awaitable[Changed]]") -> Changed:
        from dsh.features.plugins.manager import Manager

        async with self._lock:
            rows, files = self._loader.rows, self._files()
            changed = await act(Manager(self._host, self._compose, where, self._vet))
            if files == self._files():
                return changed
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    while self._loader.rows is rows:
                        await asyncio.sleep(0.02)
                    return changed
            changed.warnings.append("The change is saved, but not yet in effect. It will be after a restart.")
            return changed

    def _files(self) -> object:
        with suppress(CordisError):
            return self._compose().files, [read_if_possible(path) for path in self._loader.sources.files]
        return None

    def _vet(self, path: Path, text: bytes) -> None:
        """A trial runs nothing that the agent could have written. Hot reload asks for trust in that."""
        from dsh.features.plugins.trial import NotTriedError

        if self._host.home not in path.resolve().parents and self._started_with.get(path) != text:
            raise NotTriedError(f"{path} was not tried, as it is new or has changed since dsh started.")

    async def _inspect(self, agent: Agent, name: str) -> Output:
        from dsh.features.plugins.report import report

        return Output(cards=report(self.tree(), name))


apply = PluginService
