"""The reasons to ask about one call, gathered into one question."""

from dsh.core.tools import Ask
from dsh.core.ui import Card
from dsh.safety.rules.syntax import MAX_LENGTH, Rule

_MAX_REASONS = 6


class Concerns:
    def __init__(self) -> None:
        #: The allow rules that took a reason away.
        self.allowed_by: list[str] = []
        self._reasons: list[str] = []
        self._remedies: list[str] = []
        self._lacks_a_remedy = False

    def add(self, reason: str, remedy: Rule | None) -> None:
        """`remedy` is the narrowest rule that would settle it from now on, if there is one."""
        self._reasons.append(reason)
        if remedy and (text := str(remedy)).isprintable() and len(text) <= MAX_LENGTH:
            self._remedies.append(text)
        else:
            self._lacks_a_remedy = True

    def by_rule(self, rule: Rule | str, remedy: Rule | None) -> None:
        self.add(f"Your rule {rule} asks first.", remedy)

    def ask(self, card: Card | None = None) -> Ask | None:
        if not self._reasons:
            return None
        # A question whose rules are all granted is not put, so they have to settle all of it or be left out.
        rules = [] if self._lacks_a_remedy else list(dict.fromkeys(self._remedies))
        reasons = list(dict.fromkeys(self._reasons))
        if len(reasons) > _MAX_REASONS:
            reasons[_MAX_REASONS:] = [f"There are {len(reasons) - _MAX_REASONS} more reasons."]
        return Ask(" ".join(reasons), rules, card)
