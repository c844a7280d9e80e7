"""What a terminal's output looks like. It is drawn only when someone looks, so a flood costs little."""

import re
from collections import deque
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import pyte

from dsh.world.subprocess import Size

#: Rows of scrollback, and bytes that may wait to be drawn.
SCROLLBACK, BACKLOG = 5000, 100_000
_ALTERNATE_SCREEN = {47, 1047, 1049}

#: A row's text, and whether the line goes on in the next.
Row = tuple[str, bool]


class Backlog:
    """The latest output that has not been drawn."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._data += data
        if (excess := len(self._data) - BACKLOG) > 0:
            self._dropped += excess
            del self._data[:excess]

    def take(self) -> bytes:
        data, dropped = bytes(self._data), self._dropped
        self._data, self._dropped = bytearray(), 0
        if not dropped:
            return data
        # The first word goes too: half a key could not be recognised and masked.
        return f"\r\n[... {dropped:,} bytes not kept ...]\r\n".encode() + re.sub(rb"\A\S{0,4096}", b"", data)


class Screen(pyte.Screen):
    def __init__(self, size: Size, reply: Callable[[str], object]) -> None:
        self.full_screen = False
        self._reply = reply
        self._history: deque[Row] = deque(maxlen=SCROLLBACK)
        self._scrolled = 0
        self._drawing = False
        #: At the last look: the number of the top row, and the rows above the cursor.
        self._seen: tuple[int, list[Row]] = 0, []
        super().__init__(size.columns, size.rows)
        self._stream = pyte.ByteStream(self)

    def feed(self, data: bytes) -> None:
        try:
            self._stream.feed(data)
        except (TypeError, ValueError, AssertionError):  # pyte fails on some sequences that it does not know.
            self._stream = pyte.ByteStream(self)
            self._stream.feed(re.sub(rb"\x1b\[[0-?]*[ -/]*[@-~]", b"", data).replace(b"\x1b", b""))

    def before_cursor(self) -> str:
        return self._row(self.cursor.y)[0][: self.cursor.x] if self.cursor.x else ""

    def news(self) -> str:
        """From the first line that has changed since the last look."""
        visible = self._visible()
        rows, (start, seen) = [*self._history, *visible], self._seen
        first = self._scrolled - len(self._history)
        self._seen = self._scrolled, visible[: self.cursor.y]
        if self.full_screen:
            return _joined(visible)
        if (at := start - first) < 0:
            return "[... earlier lines not kept ...]\n" + _joined(rows).partition("\n")[2]
        at += next((n for n, (old, new) in enumerate(zip_longest(seen, rows[at:])) if old != new), len(seen))
        while at and rows[at - 1][1]:
            at -= 1
        return _joined(rows[at:])

    def tail(self, lines: int) -> str:
        whole = _joined([*self._history, *self._visible()]).split("\n")
        if self._scrolled > SCROLLBACK:  # The first line may have lost its start, and with it half of a key.
            del whole[0]
        return "\n".join(whole[-lines:])

    def draw(self, data: str) -> None:
        self._drawing = True
        super().draw(data)
        self._drawing = False

    def index(self) -> None:
        # A line is put together again, so that a key that has wrapped is still masked.
        vars(self.buffer[self.cursor.y])["wrapped"] = self._drawing
        top, bottom = self.margins or (0, self.lines - 1)
        if self.cursor.y == bottom and top == 0 and not self.full_screen:
            self._keep([self._row(0)])
        super().index()

    def set_mode(self, *modes: int, **kwargs: Any) -> None:
        self._switch(modes, full_screen=True)
        super().set_mode(*modes, **kwargs)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        self._switch(modes, full_screen=False)
        super().reset_mode(*modes, **kwargs)

    def select_graphic_rendition(self, *attrs: int, **kwargs: Any) -> None:
        """Colours are not shown."""

    def write_process_input(self, data: str) -> None:
        self._reply(data)

    def _switch(self, modes: tuple[int, ...], *, full_screen: bool) -> None:
        if _ALTERNATE_SCREEN.intersection(modes) and full_screen != self.full_screen:
            if full_screen:
                self._keep(self._visible()[: self.cursor.y])
            self.full_screen = full_screen
            self.buffer.clear()
            self.cursor_position()

    def _keep(self, rows: list[Row]) -> None:
        self._history += rows
        self._scrolled += len(rows)

    def _visible(self) -> list[Row]:
        return [self._row(y) for y in range(self.lines)]

    def _row(self, y: int) -> Row:
        line = self.buffer[y]
        text = "".join([line[x].data for x in range(max(line, default=-1) + 1)])
        wrapped = vars(line).get("wrapped", False)
        return (text if wrapped else text.rstrip()), wrapped


def _joined(rows: list[Row]) -> str:
    return "".join(text if wrapped else text + "\n" for text, wrapped in rows).rstrip()
