"""What a shell may know at one point of a script: its variables, and where it has gone with `cd`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, product
from typing import Literal

import msgspec

from dsh.safety.rules.syntax import UNKNOWN

#: At the start of a word: the session's temporary folder, and the folder that the script starts in.
TEMP, START = "$TMPDIR", "$PWD"
_MAX_VALUE, _MAX_CASES = 100_000, 16

#: What a later command can count on: that a `cd` worked, only that it ran, or not even that.
Certainty = Literal["sure", "tried", "maybe"]


class Move(msgspec.Struct, frozen=True):
    """A `cd`."""

    target: str
    certainty: Certainty


class ShellState:
    def __init__(self) -> None:
        self.moves: tuple[Move, ...] = ()
        self.variables = {"HOME": "~", "TMPDIR": TEMP}
        #: Other values that each variable may have, depending on what ran.
        self.possible: dict[str, tuple[str, ...]] = {}
        self.exported = set(self.variables)

    def value_of(self, name: str) -> str:
        return START if name == "PWD" and not self.moves else self.variables.get(name, UNKNOWN)

    def assign(self, name: str, value: str) -> None:
        """Either of two assignments may be the one that ran, so a second value makes it unknown."""
        if self.variables.get(name, value) == value and len(value) < _MAX_VALUE:
            self.variables[name] = value
        else:
            self._allow_for(name, self.variables.get(name, UNKNOWN), value[:_MAX_VALUE])
            self.variables[name] = UNKNOWN

    def forget(self, names: Iterable[str]) -> None:
        self.variables |= dict.fromkeys(names, UNKNOWN)

    def may_be_unset(self, names: Iterable[str]) -> None:
        for name in names:
            self._allow_for(name, "")

    def other_cases(self, text: str) -> Iterator[dict[str, str]]:
        """Each way that the variables in `text` may be set, other than as they stand."""
        names = [name for name in dict.fromkeys(re.findall(r"\$\{?(\w+)", text)) if name in self.possible]
        choices = product(*((self.variables.get(name, UNKNOWN), *self.possible[name]) for name in names))
        return (dict(zip(names, values, strict=True)) for values in islice(choices, 1, _MAX_CASES))

    def regrade(self, since: int, old: Certainty, new: Certainty) -> None:
        """Change the certainty of the moves from the index `since` on."""
        later = (Move(move.target, new) if move.certainty == old else move for move in self.moves[since:])
        self.moves = (*self.moves[:since], *later)

    @contextmanager
    def subshell(self) -> Iterator[None]:
        """Nothing that happens in the block outlasts it."""
        before = self.moves, dict(self.variables), dict(self.possible)
        yield
        self.moves, self.variables, self.possible = before

    @contextmanager
    def perhaps(self, *, surely_assigns: bool = False) -> Iterator[None]:
        """What happens in the block may or may not have happened after it."""
        start, names = len(self.moves), set(self.variables)
        yield
        if not surely_assigns:
            self.may_be_unset(self.variables.keys() - names)
        self.regrade(start, "tried", "maybe")
        self.regrade(start, "sure", "maybe")

    def _allow_for(self, name: str, *values: str) -> None:
        known = dict.fromkeys(value for value in (*self.possible.get(name, ()), *values) if value != UNKNOWN)
        self.possible[name] = tuple(known)[:_MAX_CASES]
