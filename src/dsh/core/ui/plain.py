"""Cards as plain text, for pipes and for any front end with nothing better."""

import unicodedata
from collections.abc import Sequence
from typing import assert_never

from dsh.core.ui.cards import Card, DiffCard, ListCard, TableCard, TerminalCard, TextCard


def plain(card: Card) -> str:
    match card:
        case TextCard():
            return card.text
        case DiffCard():
            return f"--- {card.path}\n+++ {card.path}\n{card.diff.rstrip()}"
        case TerminalCard():
            return f"$ {card.command}"
        case ListCard():
            return "\n".join(card.items)
        case TableCard():
            return _table([card.columns, *card.rows])
        case _:
            assert_never(card)


def _table(rows: list[list[str]]) -> str:
    columns = list(zip(*rows, strict=True))
    padded = zip(*map(_padded, columns[:-1]), *columns[-1:], strict=True)
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def _padded(column: Sequence[str]) -> list[str]:
    widths = {cell: _width(cell) for cell in set(column)}
    widest = max(widths.values())
    return [cell + " " * (widest - widths[cell]) for cell in column]


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
