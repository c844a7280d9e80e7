"""Glob patterns, matched here so that they mean the same with every provider."""

import fnmatch
import re
from collections.abc import Callable
from functools import lru_cache

from dsh.core.tools import ToolError

_MAX_ALTERNATIVES = 256


class Glob:
    """`*`, `?`, `[ab]`, `{a,b}` and `**`. With no slash it fits a name at any depth; a leading `!` inverts it."""

    def __init__(self, pattern: str) -> None:
        self._inverted = pattern.startswith("!")
        if not (alternatives := expand_braces(pattern.removeprefix("!"))):
            raise ToolError(f"the pattern has more than {_MAX_ALTERNATIVES} alternatives.", "INVALID_ARGUMENTS")
        choices = [_parts(alternative) for alternative in alternatives]
        self._tests = [(_name_test(parts[-1]), _folder_test(parts[:-1])) for parts in choices]
        names = [parts[-1] for parts in choices]
        plain = all(re.fullmatch(r"(\*?[\w.-])+\*?", name, re.ASCII) for name in names)
        #: For `Scope.names`.
        self.names = names if plain and not self._inverted else []

    def __call__(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        for name_fits, folder_fits in self._tests:
            if name_fits(name) and folder_fits(folder):
                return not self._inverted
        return self._inverted


def split_folder(pattern: str) -> tuple[str, str]:
    """The folder that a pattern spells out at its start, and a pattern for the paths below that."""
    fixed = re.match(r"(?!!)(?:[^*?\[{/]*/)+", pattern)
    return (fixed[0], "./" + (pattern[fixed.end() :] or "**")) if fixed else ("", pattern)


def expand_braces(pattern: str) -> list[str] | None:
    """`a{b,c}` gives `ab` and `ac`, as in a shell. `None` if there would be too many."""
    done, pending = [], [pattern]
    while pending:
        current = pending.pop()
        if braces := re.search(r"\{([^{},]*,[^{}]*)\}", current):
            before, after = current[: braces.start()], current[braces.end() :]
            pending += [before + part + after for part in reversed(braces[1].split(","))]
        else:
            done.append(current)
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            return None
    return done


def _parts(pattern: str) -> list[str]:
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    if "/" not in pattern.rstrip("/"):
        parts.insert(0, "**")
    if pattern.endswith("/") or not parts:
        parts.append("**")
    return [*parts, "*"] if parts[-1] == "**" else parts


def _name_test(part: str) -> Callable[[str], object]:
    # A name such as `[id]` also stands for itself.
    return re.compile(rf"{fnmatch.translate(part)}|{re.escape(part)}\Z").match


def _folder_test(parts: list[str]) -> Callable[[str], bool]:
    tests = [None if part == "**" else _name_test(part) for part in parts]

    @lru_cache(1024)
    def fits(folder: str) -> bool:
        names = folder.split("/") if folder else []
        reached = {0}  # How many names the parts so far can account for.
        for test in tests:
            if test:
                reached = {count + 1 for count in reached if count < len(names) and test(names[count])}
            elif reached:
                reached = set(range(min(reached), len(names) + 1))
        return len(names) in reached

    return fits
