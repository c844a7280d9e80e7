"""The reasons to ask about one call, gathered into one question."""

from dsh.core.tools import Ask
from dsh.core.ui import Card
from dsh.safety.rules.syntax import MAX_LENGTH, Rule

_MAX_REASONS = 6


class Concerns:
    def __init__(self) -> None:
        #: The allow rules that took a reason away.
        self.allowed_by: list[str] = []
        self._reasons: dict[str, None] = {}
        self._remedies: dict[str | None, None] = {}

    def add(self, reason: str, remedy: Rule | None) -> None:
        """`remedy` is the narrowest rule that would settle it from now on, if there is one."""
        text = str(remedy) if remedy else None
        self._reasons[reason] = None
        self._remedies[text if text and text.isprintable() and len(text) <= MAX_LENGTH else None] = None

    def by_rule(self, rule: Rule | str, remedy: Rule | None) -> None:
        self.add(f"Your rule {rule} asks first.", remedy)

    def ask(self, card: Card | None = None) -> Ask | None:
        if not self._reasons:
            return None
        # A question whose rules are all granted is not put, so they have to settle all of it or be left out.
        rules = [] if None in self._remedies else [rule for rule in self._remedies if rule]
        reasons = list(self._reasons)
        more = [f"There are {len(reasons) - _MAX_REASONS} more reasons."] * (len(reasons) > _MAX_REASONS)
        return Ask(" ".join(reasons[:_MAX_REASONS] + more), rules, card)
