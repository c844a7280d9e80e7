"""What every front end draws from: cards, and text that is safe to show."""

from dsh.core.ui.cards import CallKind, CallView, Card, DiffCard, ListCard, TableCard, TerminalCard, TextCard
from dsh.core.ui.plain import plain
from dsh.core.ui.text import counted, printable

__all__ = [
    "CallKind",
    "CallView",
    "Card",
    "DiffCard",
    "ListCard",
    "TableCard",
    "TerminalCard",
    "TextCard",
    "counted",
    "plain",
    "printable",
]
