"""Cards as plain text, for pipes and for any front end with nothing better."""

import unicodedata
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
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    padded = ([cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in padded)


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text)
