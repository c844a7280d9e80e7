"""One page of numbered lines, picked out of text that arrives in pieces of any size."""

MAX_LINES = 2000
MAX_BYTES = 48_000
MAX_WIDTH = 2000
#: A page ends at a line this long, rather than read on for gigabytes to find its end.
_ENDLESS = 20_000_000


class Page:
    def __init__(self, first: int, count: int) -> None:
        self.first = first
        self.lines: list[str] = []
        #: Some line was too long to show whole.
        self.cut = False
        #: There is text after the page.
        self.more = False
        #: The line that is being read.
        self.number = 1
        self._count = min(count, MAX_LINES)
        self._width = MAX_BYTES if count == 1 else MAX_WIDTH
        self._room = MAX_BYTES
        self._start = ""
        self._length = 0

    def feed(self, text: str) -> None:
        if self.number < self.first:
            text = self._skip(text)
        *ended, rest = text.split("\n", self._count + 1)
        if self._fits_as_it_is(text, ended):
            self.lines += [f"{number}: {line}" for number, line in enumerate(ended, self.number)]
            self.number += len(ended)
            self._room -= len(text) - len(rest) + 11 * len(ended)
            ended = []
        for line in ended:
            self._extend(line)
            self._end_line()
            if self.more:
                return
        self._extend(rest)
        if self.number >= self.first and self._length > _ENDLESS:
            self._end_line()
            self.more = True

    def finish(self) -> None:
        """The text has ended. Unless there is `more`, `number` is then one past the last line."""
        if self._length and self.number < self.first:
            self.number += 1
        elif self._length and not self.more:
            self._end_line()

    def _fits_as_it_is(self, text: str, lines: list[str]) -> bool:
        """The usual case, in which no line needs a look of its own."""
        has_room = len(self.lines) + len(lines) <= self._count and len(text) + 11 * len(lines) <= self._room
        is_plain = not self._length and text.isascii() and "\r" not in text
        return has_room and is_plain and max(map(len, lines), default=0) <= self._width

    def _skip(self, text: str) -> str:
        if not (count := min(text.count("\n"), self.first - self.number)):
            return text
        self.number += count
        self._start, self._length = "", 0
        return text.rpartition("\n")[2] if self.number < self.first else text.split("\n", count)[-1]

    def _extend(self, text: str) -> None:
        self._start += text[: self._width + 1 - len(self._start)]
        self._length += len(text)

    def _end_line(self) -> None:
        text = self._start.removesuffix("\r") if self._length == len(self._start) else self._start
        kept = text[: self._width]
        size = len(kept) if kept.isascii() else len(kept.encode(errors="replace"))
        if len(self.lines) == self._count or (self.lines and size > self._room):
            self.more = True
            return
        if size > self._room:
            kept = kept[: self._room // 4]
        if kept != text:
            self.cut = True
            kept += "… [cut]"
        self.lines.append(f"{self.number}: {kept}")
        self._room -= size + 12
        self.number += 1
        self._start, self._length = "", 0
