"""The rules that hold for one agent, parsed, and how they weigh against each other."""

from collections.abc import Callable

from dsh.safety.rules import Entry, Verdict
from dsh.safety.rules.syntax import Kind, Rule, fits, parse


class Book:
    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries
        self._rules: dict[tuple[Verdict, Kind], list[Rule]] = {}
        parsed = [(entry.verdict, parse(entry.rule)) for entry in entries]
        for verdict, rule in sorted(parsed, key=lambda pair: -pair[1].weight):
            self._rules.setdefault((verdict, rule.kind), []).append(rule)
        self.denied = {str(rule) for verdict, rule in parsed if verdict == "deny"}
        self.granted = {str(rule) for verdict, rule in parsed if verdict == "allow"} - self.denied
        self.limits_paths = any(verdict != "allow" and rule.kind in ("read", "write") for verdict, rule in parsed)

    def rules(self, verdict: Verdict, kind: Kind) -> list[Rule]:
        """The heaviest first."""
        return self._rules.get((verdict, kind), [])

    def first(self, verdict: Verdict, kind: Kind, matches: Callable[[Rule], bool]) -> Rule | None:
        return next(filter(matches, self.rules(verdict, kind)), None)

    def naming(self, verdict: Verdict, tool: str) -> Rule | None:
        rules = self.rules(verdict, "tool")
        return next((rule for rule in rules if fits(rule.parts[0], tool)), None) if rules else None

    def asks_for(self, tool: str) -> Rule | None:
        """The rule by which every call of a tool asks, unless a narrower one allows it."""
        ask = self.naming("ask", tool)
        return ask and prevailing(ask, self.naming("allow", tool))


def prevailing(ask: Rule | None, allow: Rule | None) -> Rule | None:
    """`ask`, unless `allow` spells out at least as much."""
    return None if ask and allow and allow.weight >= ask.weight else ask
