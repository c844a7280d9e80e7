"""Cuts Markdown that is still arriving into pieces that can be shown for good."""

import re

import msgspec

#: An open block is cut when it grows past this many characters, so that redrawing it stays cheap.
MAX_OPEN = 1500

_FENCE = re.compile(r" {0,8}(`{3,}(?=[^`]*$)|~{3,})")
_ITEM = re.compile(r"([-*+]|\d{1,9}[.)]) ")
_TABLE_RULE = re.compile(r"[-:| ]*\|[-:| ]*\n")


class Piece(msgspec.Struct, frozen=True):
    text: str
    #: It goes on with the block of the piece before it.
    joined: bool = False


class Blocks:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._unfinished = ""
        self._joined = False
        #: The line that opened the code block that is open, and its backticks.
        self._opener = self._fence = ""

    @property
    def open(self) -> Piece:
        return Piece("".join(self._lines) + self._unfinished, self._joined)

    def feed(self, text: str) -> list[Piece]:
        """The pieces that `text` has finished."""
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        pieces = [piece for line in lines for piece in self._add(f"{line}\n")]
        while len(self._unfinished) > MAX_OPEN:
            end = self._unfinished.rfind(" ", 0, MAX_OPEN) + 1 or MAX_OPEN
            self._lines.append(f"{self._unfinished[:end]}\n")
            self._unfinished = self._unfinished[end:]
            pieces += self._cut()
        return pieces

    def _add(self, line: str) -> list[Piece]:
        pieces: list[Piece] = []
        is_long = sum(map(len, self._lines)) > MAX_OPEN
        if self._fence:
            if line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
                self._opener = self._fence = ""
            elif is_long:
                pieces = self._cut()
        else:
            at_margin = not line[0].isspace()
            if at_margin and self._lines and not self._lines[-1].strip():
                pieces = self._take([], joined=False)
            elif is_long and (_ITEM.match(line) or sum(map(len, self._lines)) > 3 * MAX_OPEN):
                pieces = self._cut()
            if fence := _FENCE.match(line):
                self._opener, self._fence = line.lstrip(), fence[1]
        self._lines.append(line)
        return pieces

    def _cut(self) -> list[Piece]:
        """What stays open begins so that it is the same kind of block."""
        if len(self._lines) > 2 and not self._fence and _TABLE_RULE.fullmatch(self._lines[1]):
            return self._take(self._lines[:2], joined=False)
        return self._take([self._opener] if self._fence else [], joined=True)

    def _take(self, carried: list[str], *, joined: bool) -> list[Piece]:
        piece = Piece("".join(self._lines), self._joined)
        self._lines, self._joined = carried, joined
        return [piece] if piece.text.strip() else []
