"""A command's output: kept within bounds, and made fit for a model and a screen."""

import asyncio
import re
from collections.abc import Callable

from dsh.core.ui import printable
from dsh.world.subprocess import Output

#: Bytes that are kept from the start and from the end.
KEPT_HEAD, KEPT_TAIL = 4_000_000, 100_000
#: Seconds between live reports, and the bytes that one holds at most.
_LIVE_INTERVAL, _LIVE_SIZE = 0.1, 8_000
#: Characters dropped on each side of a gap, where half a key could not be recognised and masked.
_SEAM = 512


def readable(data: bytes | bytearray) -> str | None:
    """The text as a terminal would leave it, without colours and redrawn lines. `None` if it is not text."""
    text = data.decode(errors="replace")
    if len(text) >= 64 and text.count("\ufffd") + text.count("\0") // 2 > len(text) * 0.3:
        return None
    if "\r" in text:
        text = "\n".join(map(_as_last_drawn, text.split("\n")))
    return printable(text.replace("\0", "\n"))


def _as_last_drawn(line: str) -> str:
    return next((drawn for part in reversed(line.split("\r")) if (drawn := printable(part))), "")


def excerpt(text: str, limit: int, where: str) -> str:
    """The start and the end of `text`, in whole lines where they are not long, and `where` in between."""
    head, tail = text[: limit // 3], text[-(limit * 2 // 3) :]
    head, tail = re.sub(r"\n.{0,200}\Z", "", head), re.sub(r"\A.{0,200}\n", "", tail)
    return f"{head}\n[... {where} ...]\n{tail}"


class Capture:
    """Reads a stream to its end. `mask` hides keys; `report` gets whole lines as they come, or the latest of them."""

    def __init__(self, mask: Callable[[str], str], report: Callable[[str], None]) -> None:
        self.size = 0
        self._mask = mask
        self._report = report
        self._head, self._tail, self._unreported = bytearray(), b"", b""
        self._timer: asyncio.TimerHandle | None = None
        self._open = True

    @property
    def whole(self) -> bool:
        return self.size <= KEPT_HEAD + KEPT_TAIL

    async def drain(self, stream: Output) -> None:
        while data := await stream.read(1 << 18):
            if self._open:
                self._add(data)

    async def finish(self) -> str | None:
        """All the text that was kept, or `None` for binary output. What comes later is read and dropped."""
        self._open = False
        if self._timer:
            self._timer.cancel()
        text = await asyncio.to_thread(self._text) if self.size > KEPT_TAIL else self._text()
        self._head, self._tail = bytearray(), b""
        return text

    def _add(self, data: bytes) -> None:
        room = max(KEPT_HEAD - self.size, 0)
        self.size += len(data)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-KEPT_TAIL:]
        self._unreported = (self._unreported + data[-_LIVE_SIZE - 1 :])[-_LIVE_SIZE - 1 :]
        self._timer = self._timer or asyncio.get_running_loop().call_later(_LIVE_INTERVAL, self._report_lines)

    def _report_lines(self) -> None:
        self._timer = None
        start = self._unreported.find(b"\n") + 1 if len(self._unreported) > _LIVE_SIZE else 0
        end = self._unreported.rfind(b"\n") + 1
        lines, self._unreported = self._unreported[start:end], self._unreported[end:]
        if text := readable(lines):
            self._report(self._mask(text))

    def _text(self) -> str | None:
        if self.whole:
            text = readable(self._head + self._tail)
            return text and self._mask(text)
        head, tail = readable(self._head), readable(self._tail)
        if head is None or tail is None:
            return None
        lost = self.size - KEPT_HEAD - KEPT_TAIL
        return f"{self._mask(head)[:-_SEAM]}\n[... about {lost:,} bytes not kept ...]\n{self._mask(tail)[_SEAM:]}"
