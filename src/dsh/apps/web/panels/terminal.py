"""The session's terminals, the model's too. Each is emulated here, once, for however many pages show it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cordis import Context
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.terminal import TERMINAL_CHANGED, TERMINALS, Terminal
from dsh.world.subprocess import Size

if TYPE_CHECKING:
    from dsh.apps.web.panels.emulator import Emulator

inject = [SLOTS, TERMINALS]

NAME = "terminal"


class TerminalPanel:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._terminals = ctx, ctx[TERMINALS]
        self._emulators: dict[Terminal, Emulator] = {}
        ctx.on(TERMINAL_CHANGED, self._forget_if_ended)

    async def draw(self, tab: Tab) -> str:
        running = [terminal for terminal in self._terminals.of(tab.agent) if not terminal.ended] if tab.agent else []
        shown = next((each for each in running if each.id == tab.state.get(NAME)), running[-1] if running else None)
        picture = await self._emulator(shown).picture() if shown and tab.agent else None
        return tab.render("terminal.html", terminals=running, shown=shown, picture=picture)

    async def open(self, tab: Tab) -> None:
        tab.state[NAME] = (await self._terminals.open_for_user(await tab.open())).id

    def show(self, tab: Tab, terminal: str) -> None:
        tab.state[NAME] = terminal

    async def keys(self, tab: Tab, terminal: str, keys: str) -> None:
        await self._terminals.get(await tab.open(), terminal).write(keys.encode(errors="replace"))

    async def resize(self, tab: Tab, terminal: str, rows: int, columns: int) -> None:
        if not (found := self._terminals.get(await tab.open(), terminal)).ended:
            self._emulator(found).resize(Size(min(max(rows, 2), 200), min(max(columns, 10), 400)))

    async def close(self, tab: Tab, terminal: str) -> None:
        await self._terminals.get(await tab.open(), terminal).close()

    def _emulator(self, terminal: Terminal) -> Emulator:
        from dsh.apps.web.panels.emulator import Emulator

        if terminal not in self._emulators:
            self._emulators[terminal] = Emulator(self._ctx, terminal, lambda: self._ctx[SLOTS].refresh(NAME))
        return self._emulators[terminal]

    def _forget_if_ended(self, terminal: Terminal) -> None:
        if terminal.ended and (emulator := self._emulators.pop(terminal, None)):
            emulator.attachment.undo()


def apply(ctx: Context) -> None:
    it = TerminalPanel(ctx)
    actions = (it.open, it.show, it.keys, it.resize, it.close)
    ctx[SLOTS].add(ctx, Panel("side", NAME, it.draw, "Terminal", 40, [TERMINAL_CHANGED], actions=actions))
