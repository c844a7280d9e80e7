"""Provides the slots and the site. It injects no capability, so that pages stay connected while any is reloaded."""

from __future__ import annotations

import asyncio
import gc
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING

from cordis import Context, Disposer, Effect, Emit, Registry
from cordis.timers import interval
from dsh.apps.web import DESK
from dsh.apps.web.browser import Ticket, open_browser
from dsh.apps.web.options import Listening, parse
from dsh.core.agent import AGENT_CREATED, Agent
from dsh.core.agent.opening import Opening
from dsh.core.session import SESSION_EVENT, Logged
from dsh.core.ui.slots import SITE, SLOTS, Panel
from dsh.launch import HOST

if TYPE_CHECKING:
    from dsh.apps.web.tab import LiveTab

inject = [HOST]

#: Closed pages and sessions are cycles of few objects and much text, which the collector's own count would overlook.
_COLLECT_SECONDS = 60


class WebSite:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.open_tabs: list[LiveTab] = []
        self.start = Opening()
        self.ticket = Ticket()
        self._panels = Registry[Panel]("panel")

    def add(self, owner: Context, panel: Panel) -> Effect:
        def setup() -> Iterator[Disposer]:
            yield self._lay_out
            yield self._panels.add(owner, panel.name, panel)
            for event in panel.follows:
                if isinstance(event, Emit):
                    yield owner.on(event, lambda _: self.refresh(panel.name), everywhere=True)
            self._lay_out()

        return owner.effect(setup, f"slot {panel.slot}")

    def panels(self) -> dict[str, Panel]:
        panels = sorted((entry.value for entry in self._panels.visible().values()), key=lambda panel: panel.order)
        return {panel.name: panel for panel in panels}

    def refresh(self, *panels: str) -> None:
        for tab in self.open_tabs:
            tab.refresh(*panels)

    def tabs(self) -> Iterator[LiveTab]:
        return iter(list(self.open_tabs))

    def serve(self, port: int, start: Opening) -> AbstractAsyncContextManager[str]:
        return self._serving(Listening(port), start)

    async def run(self, args: Sequence[str], start: Opening) -> int:
        host = self.ctx[HOST]
        listening = parse(host, args)
        async with self._serving(listening, start) as url:
            print(f"dsh is ready. Ctrl+C stops it. Keep this link to yourself:\n{url}", flush=True)
            if not listening.no_open:
                open_browser(url, self.ticket, host.env)
            return await asyncio.Future[int]()

    @asynccontextmanager
    async def _serving(self, listening: Listening, start: Opening) -> AsyncIterator[str]:
        from dsh.apps.web.server import listen

        self.start = start
        effects = [self.ctx.on(SESSION_EVENT, self._on_event), self.ctx.on(AGENT_CREATED, self._on_agent, priority=900)]
        effects.append(interval(self.ctx, _COLLECT_SECONDS, _give_memory_back))
        follower = await self.ctx.inject([DESK], self._on_desk)
        try:
            async with listen(self, listening) as url:
                yield url
        finally:
            for effect in effects:
                effect.undo()
            await follower.dispose()

    def _on_event(self, logged: Logged) -> None:
        for tab in self.open_tabs:
            if tab.session is logged.session:
                tab.screen.hear(logged.event)

    def _on_agent(self, agent: Agent) -> None:
        """A tab that reads a session, such as a subagent's, follows it whenever it is alive."""

        def let_go() -> None:
            for tab in self.open_tabs:
                tab.lose(agent)

        agent.ctx.defer(let_go, "tabs")
        for tab in self.open_tabs:
            tab.offer(agent)

    def _on_desk(self, ctx: Context) -> None:
        ctx[DESK].defaults = self.start
        for tab in self.open_tabs:
            tab.revisit()

    def _lay_out(self) -> None:
        for tab in self.open_tabs:
            tab.screen.lay_out_soon()


def _give_memory_back() -> None:
    """Left to itself, glibc keeps what is freed inside its heaps, so a process stays as large as it ever was."""
    import ctypes

    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def apply(ctx: Context) -> None:
    site = WebSite(ctx)
    ctx.provide(SLOTS, site)
    ctx.provide(SITE, site)
