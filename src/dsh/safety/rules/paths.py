"""Rules about paths, anchored in one agent's workspace and with their links resolved."""

import posixpath
from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from dsh.core.agent import Agent
from dsh.core.session.events import TURN_START
from dsh.safety.rules import Verdict
from dsh.safety.rules.book import Book, prevailing
from dsh.safety.rules.syntax import Kind, Rule, fits
from dsh.safety.sandbox import Policy, inside
from dsh.safety.sandbox.look import Look
from dsh.world.fs import FileSystem

_VERDICTS: tuple[Verdict, ...] = ("allow", "ask", "deny")
_KINDS: tuple[Kind, ...] = ("read", "write")


class PathScreen:
    def __init__(self, book: Book, patterns: dict[Rule, list[list[str]]], literal: dict[Rule, str]) -> None:
        self._book = book
        self._patterns = patterns
        self._literal = literal

    def denies(self, resolved: str, *, writing: bool) -> str | None:
        rule = self.matching("deny", resolved, "read") or (writing and self.matching("deny", resolved, "write"))
        return str(rule) if rule else None

    def asks(self, resolved: str, *, writing: bool) -> str | None:
        kind: Kind = "write" if writing else "read"
        ask = self.matching("ask", resolved, kind)
        return str(ask) if ask and prevailing(ask, self.matching("allow", resolved, kind)) else None

    def matching(self, verdict: Verdict, resolved: str, kind: Kind) -> Rule | None:
        """The heaviest rule for a path or a folder above it."""
        names = resolved.split("/")[1:]
        return self._book.first(verdict, kind, lambda rule: any(_covers(p, names) for p in self._patterns[rule]))

    def narrowed(self, policy: Policy) -> Policy:
        """The sandbox cannot match patterns, but it can close the paths that are spelt out."""

        def closed(kind: Kind) -> list[str]:
            paths = (self._literal.get(rule) for rule in self._book.rules("deny", kind))
            return [path for path in paths if path and not inside(policy.workspace, [path])]

        protected = [path for path in closed("write") if inside(path, policy.writable)]
        return replace(
            policy, screen=self, hidden=(*policy.hidden, *closed("read")), protected=(*policy.protected, *protected)
        )


async def screen_for(fs: FileSystem, agent: Agent, book: Book, policy: Policy) -> PathScreen:
    """Links are resolved again in each turn."""
    key = book, policy.workspace, agent.session.last_seq(TURN_START)
    known: tuple[object, PathScreen] | None = agent.cache.get("rules/screen")
    if not known or known[0] != key:
        known = agent.cache["rules/screen"] = key, await _anchored(Look(fs), book, policy)
    return known[1]


def path_rule(kind: Kind, resolved: str, policy: Policy) -> Rule:
    """The rule for one path."""
    relative = inside(resolved, [policy.workspace])
    return Rule(kind, (f"./{posixpath.relpath(resolved, policy.workspace)}" if relative else resolved,))


async def _anchored(look: Look, book: Book, policy: Policy) -> PathScreen:
    patterns: dict[Rule, list[list[str]]] = {}
    literal: dict[Rule, str] = {}
    for verdict, rule in ((v, rule) for v in _VERDICTS for kind in _KINDS for rule in book.rules(v, kind)):
        text = rule.parts[0]
        names = posixpath.normpath(replace(policy, private_tmp=False).locate(text)).split("/")[1:]
        fixed = list(takewhile(lambda name: "*" not in name, names))
        path, rest = "/" + "/".join(fixed), names[len(fixed) :]
        forms = patterns.setdefault(rule, [])
        forms.append([*filter(None, fixed), *rest])
        if verdict != "allow":  # A link that a command makes must not widen what is allowed.
            path = await look.resolve(path)
            forms.append([*filter(None, path.split("/")), *rest])
        if "/" not in text.rstrip("/") and text not in ("~", "~/", ".", "./", "..", "../", "/"):
            # A bare name holds at any depth of the workspace.
            forms.append([*filter(None, policy.workspace.split("/")), "**", text.rstrip("/")])
        if rest in ([], ["**"], ["*"]):
            literal[rule] = path
    return PathScreen(book, patterns, literal)


def _covers(pattern: Sequence[str], names: Sequence[str]) -> bool:
    reached = {0}  # How many names the parts so far can account for.
    for part in pattern:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
            continue
        reached = {count + 1 for count in reached if count < len(names) and fits(part, names[count])}
        if not reached:
            return False
    return True
