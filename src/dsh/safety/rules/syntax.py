"""The syntax of a rule, and what it matches."""

import re
import shlex
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Literal

import msgspec

from cordis import did_you_mean
from dsh.safety.rules import RuleError
from dsh.safety.sandbox import GRANTS

#: In a command's word, a part whose value is not known before it runs. No command can hold this character.
UNKNOWN = "\0"
#: An unknown word that by convention is a build tool, or a version manager's set-up code.
TOOL = f"{UNKNOWN}.tool"
MAX_LENGTH = 2000

Kind = Literal["grant", "tool", "bash", "read", "write", "site"]
_KINDS: dict[str, Kind] = {"bash": "bash", "read": "read", "write": "write", "site": "site"}
#: Any host, a name with or without its subdomains, or an IPv6 address.
_HOST = r"\*|(\*\.)?[\w-]+(\.[\w-]+)*|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*"
_FORMS = "Write a tool's name, bash(COMMAND *), read(PATH), write(PATH), site(HOST), env:NAME, or a grant like network."


class Rule(msgspec.Struct, frozen=True):
    kind: Kind
    #: A command's words; otherwise one name, path or host.
    parts: tuple[str, ...]

    def __str__(self) -> str:
        if self.kind == "bash":
            return f"bash({' '.join(map(_quoted, self.parts))})"
        return self.parts[0] if self.kind in ("grant", "tool") else f"{self.kind}({self.parts[0]})"

    @property
    def weight(self) -> int:
        """How much it spells out. Of an allow and an ask that both match, the heavier one holds."""
        spelt = sum(len(part.replace("*", "")) + 1 for part in self.parts if part != "*")
        return spelt + (0 if self.kind == "tool" else 1000)

    def covers(self, words: Sequence[str], *, perhaps: bool = False) -> bool:
        """Whether it matches a command; with `perhaps`, for some value of the command's unknown parts."""
        reached = {0}  # How many words the parts so far can account for.
        for part in self.parts:
            if part == "*":
                reached = set(range(min(reached), len(words) + 1))
                continue
            at = [count for count in reached if count < len(words)]
            reached = {count + 1 for count in at if fits(part, words[count])}
            if perhaps:  # An unquoted variable can stand for several words.
                reached |= {count + step for count in at if _could_be(words[count], part) for step in (0, 1)}
            if not reached:
                return False
        return len(words) in reached


@lru_cache(4096)
def parse(text: str) -> Rule:
    text = text.strip()
    if len(text) > MAX_LENGTH or not text.isprintable():
        raise RuleError(f"a rule is one line of at most {MAX_LENGTH} characters: {text[:60]!r} is not")
    if text in GRANTS or re.fullmatch(r"env:[A-Za-z_]\w*", text):
        return Rule("grant", (text,))
    if re.fullmatch(r"[A-Za-z0-9_*-]+", text):
        return Rule("tool", (text,))
    name, _, rest = text.partition("(")
    if name not in _KINDS or not rest.endswith(")") or not (inner := rest[:-1].strip()):
        hint = "" if name in _KINDS else did_you_mean(name.lower(), _KINDS)
        raise RuleError(f"'{text}' is not a rule.{hint} {_FORMS}")
    if name == "bash":
        return Rule("bash", _words(text, inner))
    if name == "site":
        inner = host_name(inner)
        if not re.fullmatch(_HOST, inner):
            raise RuleError(f"'{text}' needs a host alone, such as site(example.com) or site(*.example.com)")
    return Rule(_KINDS[name], (inner,))


def check_name(rule: Rule, tools: Iterable[str]) -> None:
    """Raises `RuleError` for the name of a tool that is not there. An MCP server's tools can come later."""
    name, tools = rule.parts[0], list(tools)
    if rule.kind == "tool" and not name.startswith("mcp__") and not any(fits(name, tool) for tool in tools):
        raise RuleError(f"the rule '{name}' names no tool or grant.{did_you_mean(name, [*GRANTS, *tools])}")


def host_name(host: str) -> str:
    """A host in the one spelling that rules use, or nothing if it is none."""
    try:
        return host.encode("idna").decode().lower().removesuffix(".")
    except UnicodeError:
        return ""


def fits(pattern: str, text: str) -> bool:
    """`*` is any run of characters; all else stands for itself."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    position, end = len(first), len(text) - len(last)
    if position > end or not text.startswith(first) or not text.endswith(last):
        return False
    for piece in middle:
        if (position := text.find(piece, position, end)) < 0:
            return False
        position += len(piece)
    return True


def _could_be(word: str, part: str) -> bool:
    return UNKNOWN in word and ("*" in part or fits(word.replace(TOOL, "*").replace(UNKNOWN, "*"), part))


def _words(text: str, inner: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(inner))
    except ValueError as error:
        raise RuleError(f"'{text}' is not a rule: {str(error).lower()}") from None
    if re.search(r"[;|&]", re.sub(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", "", inner)):
        raise RuleError(f"'{text}' holds more than one command. Give each its own rule")
    return words


def _quoted(word: str) -> str:
    return word if re.fullmatch(r"[\w*?@%+=:,./~^$\[\]{}-]+", word) else shlex.quote(word)
