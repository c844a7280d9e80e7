"""What one page shows: the layout of its slots, and each panel, drawn again when what it follows happens."""

from __future__ import annotations

import asyncio
import inspect
from contextlib import suppress
from typing import TYPE_CHECKING, get_args

from cordis import Context, CordisError, describe
from cordis.errors import log
from dsh.apps.web.drawing import as_html
from dsh.core.session import Event
from dsh.core.ui.slots import Panel, Slot, Tab

if TYPE_CHECKING:
    from dsh.apps.web.site import WebSite

#: No panel is drawn more often than this, except in answer to the user.
_PAUSE_SECONDS = 0.04


class _Shown:
    """A panel on the page, and the task that keeps it current."""

    def __init__(self, ctx: Context, tab: Tab, panel: Panel) -> None:
        self.panel = panel
        self.types = {event.name for event in panel.follows}
        self.stale = asyncio.Event()
        #: What was last sent, unless the page may have changed it since.
        self.html: str | None = None
        self.is_drawn = False
        self._tab = tab
        self.task = ctx.spawn(self._keep_current(), f"panel {panel.name}")

    async def _keep_current(self) -> None:
        while True:
            self.stale.clear()
            if (html := await self._draw()) != self.html or self.panel.listen:
                self._tab.send("fill", id=f"panel-{self.panel.name}", html=html)
            self.html, self.is_drawn = html, True
            if self.stale.is_set():
                await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(self.panel.every):
                    await self.stale.wait()

    async def _draw(self) -> str:
        try:
            drawn = self.panel.draw(self._tab)
            return as_html(self._tab, await drawn if inspect.isawaitable(drawn) else drawn)
        except Exception as error:
            if not isinstance(error, CordisError):
                log.error("panel %s failed: %s", self.panel.name, describe(error), exc_info=error)
            return self._tab.html('<p class="problem" role="alert">{{ error | sentence }}</p>', error=error)


class Screen:
    def __init__(self, site: WebSite, ctx: Context, tab: Tab) -> None:
        self._site, self._ctx, self._tab = site, ctx, tab
        self._shown: dict[str, _Shown] = {}
        self._pending: asyncio.Handle | None = None
        self._is_closed = False

    def refresh(self, *names: str) -> None:
        for name in names:
            if shown := self._shown.get(name):
                shown.stale.set()

    def redraw(self, name: str) -> None:
        """Even if nothing differs, so that a control whose change was refused goes back."""
        if shown := self._shown.get(name):
            shown.html = None
            shown.stale.set()

    def hear(self, event: Event) -> None:
        for shown in self._shown.values():
            if event.type in shown.types:
                shown.stale.set()
            if shown.panel.listen and shown.is_drawn:
                shown.panel.listen(self._tab, event)

    def start_over(self) -> None:
        self._hide_all()
        self.lay_out_soon()

    def close(self) -> None:
        self._is_closed = True
        self._hide_all()

    def lay_out_soon(self) -> None:
        self._pending = self._pending or asyncio.get_running_loop().call_soon(self.lay_out)

    def lay_out(self) -> None:
        self._pending = None
        if self._is_closed or not self._ctx.fiber.active:
            return
        panels = self._site.panels().values()
        offered = {slot: [panel for panel in panels if panel.slot == slot] for slot in get_args(Slot)}
        showing = self._picked(offered)
        self._tab.send("fill", id="app", html=self._tab.render("layout.html", offered=offered, showing=showing))
        wanted = {panel.name: panel for panels in showing.values() for panel in panels}
        for name, shown in list(self._shown.items()):
            if wanted.get(name) is not shown.panel:
                self._shown.pop(name).task.cancel()
        for name, panel in wanted.items():
            self._shown[name] = self._shown.get(name) or _Shown(self._ctx, self._tab, panel)

    def _picked(self, offered: dict[Slot, list[Panel]]) -> dict[Slot, list[Panel]]:
        def named(slot: Slot) -> list[Panel]:
            return [panel for panel in offered[slot] if panel.name == self._tab.query.get(slot)]

        if "settings" in self._tab.query and offered["settings"]:
            return {"left": offered["left"], "settings": named("settings") or offered["settings"][:1]}
        return offered | {"main": named("main") or offered["main"][:1], "side": named("side"), "settings": []}

    def _hide_all(self) -> None:
        while self._shown:
            self._shown.popitem()[1].task.cancel()
