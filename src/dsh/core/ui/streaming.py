"""Markdown that is still arriving, at a cost for each piece that does not grow with the whole."""

import re

from dsh.core.ui.markdown import blocks, to_html

#: An open block longer than this is cut, and goes on as a block of its own.
MAX_OPEN = 1500
_DEFINITION = re.compile(r"^ {0,3}\[[^\]\n]+\]:", re.MULTILINE)


class MarkdownStream:
    """Blocks that can no longer change are rendered once. Only the last is rendered again with each piece."""

    def __init__(self) -> None:
        #: How many characters it has been fed.
        self.length = 0
        #: Whether the pieces add up to what `to_html` gives for the whole. If not, draw the whole at the end.
        self.exact = True
        self._open = ""

    def feed(self, piece: str) -> tuple[str, str]:
        """The HTML to add for good, and the HTML that follows it for now."""
        self.length += len(piece)
        self._open += piece
        if "\r" in piece or "\0" in piece or ("]:" in self._open and _DEFINITION.search(self._open)):
            self.exact = False
        settled = self._take_closed_blocks() if "\n" in piece else ""
        html = to_html(settled) if settled else ""
        if len(self._open) > MAX_OPEN:
            html += to_html(self._cut())
            self.exact = False
        return html, to_html(self._open)

    def _take_closed_blocks(self) -> str:
        # An unfinished line may yet turn out to belong to the block before it.
        *lines, unfinished = self._open.split("\n")
        starts = [token.map[0] for token in blocks("\n".join([*lines, ""])) if token.map and not token.level]
        if len(starts) < 2:
            return ""
        self._open = "\n".join([*lines[starts[-1] :], unfinished])
        return "\n".join([*lines[: starts[-1]], ""])

    def _cut(self) -> str:
        """Take all but the end of the open text. What stays begins so that it is the same kind of block."""
        text, lines, tokens = self._open, self._open.split("\n"), blocks(self._open)
        last = next((token for token in reversed(tokens) if not token.level), None)
        first = last.map[0] if last and last.map else 0
        items = [token.map[0] for token in tokens if token.map and token.type == "list_item_open" and token.level == 1]
        heading = {"fence": 1, "table_open": 2}.get(last.type if last else "", 0)
        at = items[-1] if items and items[-1] > first else len(lines) - 1
        if last and last.map and last.map[1] < at:
            heading = 0
        self._open = "\n".join([*lines[first : min(first + heading, at)], *lines[at:]])
        if len(self._open) <= MAX_OPEN:
            return "\n".join(lines[:at])
        self._open = f"{last.markup}\n" if last and last.type == "fence" and len(last.markup) < 20 else ""
        return text
