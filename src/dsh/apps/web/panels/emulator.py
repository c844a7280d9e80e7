"""A terminal's screen as HTML, in colour. Colours are classes, as the page allows no inline style."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgspec
import pyte
from markupsafe import Markup, escape
from pyte.screens import Char

from cordis import Context
from dsh.core.tools import ToolError
from dsh.features.terminal import Terminal
from dsh.features.terminal.screen import Backlog, Screen
from dsh.world.subprocess import Size

_SCROLLBACK = 500
#: By their red, green and blue bits, under pyte's names.
_COLOURS = ("black", "red", "green", "brown", "blue", "magenta", "cyan", "white")
#: pyte keeps private modes shifted by five bits.
_APPLICATION_KEYS, _BRACKETED_PASTE = 1 << 5, 2004 << 5


class Picture(msgspec.Struct, frozen=True):
    history: Markup
    screen: Markup
    size: Size
    application_keys: bool
    bracketed_paste: bool


class _ColourScreen(Screen):
    def __init__(self, size: Size, reply: Callable[[str], object]) -> None:
        self.scrollback: deque[str] = deque(maxlen=_SCROLLBACK)
        super().__init__(size, reply)

    def select_graphic_rendition(self, *attrs: int, **kwargs: Any) -> None:
        if not kwargs.get("private"):
            pyte.Screen.select_graphic_rendition(self, *attrs)

    def index(self) -> None:
        top, bottom = self.margins or (0, self.lines - 1)
        if self.cursor.y == bottom and top == 0 and not self.full_screen:
            self.scrollback.append(self.row_html(0))
        super().index()

    def row_html(self, y: int, cursor: int = -1) -> str:
        line = self.buffer[y]
        cells = [(line[x], x == cursor) for x in range(max([*line, cursor]) + 1)]
        runs = ((key, escape("".join(cell.data for cell, _ in run))) for key, run in groupby(cells, _classes))
        return "".join(f'<span class="{classes}">{text}</span>' if classes else text for classes, text in runs) + "\n"


class Emulator:
    def __init__(self, ctx: Context, terminal: Terminal, changed: Callable[[], None]) -> None:
        self._ctx, self._terminal, self._changed = ctx, terminal, changed
        self._size, self._backlog, self._lock = Size(40, 160), Backlog(), asyncio.Lock()
        self._replies: list[str] = []
        self._screen = _ColourScreen(self._size, self._replies.append)
        self._is_replay = True
        self.attachment = terminal.attach(ctx, self._receive)

    def resize(self, size: Size) -> None:
        self._size = size
        self._terminal.resize(size)
        self._changed()

    async def picture(self) -> Picture:
        """Drawing goes on to its end even if the page stops waiting for it."""
        return await asyncio.shield(self._ctx.spawn(self._draw(), "drawing a terminal"))

    def _receive(self, data: bytes) -> None:
        self._backlog.add(data)
        self._changed()
        if b"\x1b[6n" in data:  # The program waits for the cursor's place, whether or not anyone looks.
            self._ctx.spawn(self._draw(), "answering a terminal")

    async def _draw(self) -> Picture:
        async with self._lock:
            data = self._backlog.take()
            picture = self._render(data) if len(data) < 2000 else await asyncio.to_thread(self._render, data)
            reply = "" if self._is_replay else "".join(self._replies)  # Replayed output has had its answers.
            self._is_replay = False
            self._replies.clear()
            if reply:
                with suppress(ToolError):
                    await self._terminal.write(reply.encode())
            return picture

    def _render(self, data: bytes) -> Picture:
        screen, size = self._screen, self._size
        if size != Size(screen.lines, screen.columns):
            self._fit(size)
        screen.feed(data)
        cursor = screen.cursor
        rows = [screen.row_html(y, cursor.x if y == cursor.y and not cursor.hidden else -1) for y in range(size.rows)]
        history = "" if screen.full_screen else "".join(screen.scrollback)
        modes = _APPLICATION_KEYS in screen.mode, _BRACKETED_PASTE in screen.mode
        return Picture(Markup(history), Markup("".join(rows)), size, *modes)

    def _fit(self, size: Size) -> None:
        """pyte drops rows from the top, even when those at the bottom are blank."""
        screen = self._screen
        x, y = screen.cursor.x, screen.cursor.y
        screen.set_margins()
        excess = max(y + 1 - size.rows, 0)
        for _ in range(excess):
            screen.cursor.y = screen.lines - 1
            screen.index()
        for blank in range(size.rows, screen.lines):
            screen.buffer.pop(blank, None)
        screen.lines = size.rows
        screen.resize(size.rows, size.columns)
        screen.cursor.x, screen.cursor.y = min(x, size.columns - 1), y - excess


def _classes(cell: tuple[Char, bool]) -> str:
    char, is_cursor = cell
    fore, back = _nearest(char.fg), _nearest(char.bg)
    flags = {"bold": char.bold, "underline": char.underscore, "inverse": char.reverse, "cursor": is_cursor}
    return " ".join(filter(None, [fore and f"fg-{fore}", back and f"bg-{back}", *(n for n in flags if flags[n])]))


def _nearest(colour: str) -> str:
    """One of the eight colours, for a name or for six hex digits."""
    if (name := colour.removeprefix("bright")) in _COLOURS:
        return name
    try:
        channels = bytes.fromhex(colour)
    except ValueError:
        return ""
    threshold = max(max(channels) * 0.7, 96)
    return _COLOURS[sum(1 << bit for bit, value in enumerate(channels[:3]) if value >= threshold)]
