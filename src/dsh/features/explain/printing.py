"""Output for the commands that explain: text that is safe for a terminal, or JSON."""

from collections.abc import Iterable

from dsh.core.data import encode
from dsh.core.ui import Card, plain, printable


def show(cards: Iterable[Card]) -> None:
    print(printable("\n\n".join(map(plain, cards))))


def show_json(data: object) -> None:
    print(encode(data).decode())
