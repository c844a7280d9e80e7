"""How `dsh trust` and `/trust` show what a project holds."""

import hashlib
from collections.abc import Iterable

from dsh.core.ui import Card, TextCard
from dsh.safety.trust import Content, Trust

NOTHING = "This project has no configuration of its own that needs trust."
_STATES = {"trusted": "trusted", "declined": "left off", "changed": "changed since trusted", "new": "not trusted"}


def describe(trust: Trust, found: Iterable[Content]) -> list[Card]:
    cards: list[Card] = []
    for content in found:
        state = trust.state(content)
        heading = f"{content.path}: {_STATES[state]}."
        if state == "trusted":
            cards.append(TextCard(heading))
        else:
            cards += [TextCard(f"{heading} {content.effect}"), *content.cards]
    return cards


def fingerprint(found: Iterable[Content]) -> str:
    """Ties a yes to what was shown."""
    return hashlib.sha256(ascii([sorted(content.files.items()) for content in found]).encode()).hexdigest()[:16]
