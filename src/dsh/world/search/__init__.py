"""File search. A provider finds; the tools filter by pattern and policy, and bound what the model gets."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

import msgspec

from cordis import Key
from dsh.safety.sandbox import Policy


class Scope(msgspec.Struct, frozen=True):
    """The regular files below `folder`: dotfiles too, but not `.git`, what git ignores, or anything behind a link."""

    folder: str
    policy: Policy
    #: Only this entry of the folder, even if it is ignored.
    file: str | None = None
    #: A hint: only names that fit one of these `*` patterns are wanted.
    names: Sequence[str] = ()


class Match(msgspec.Struct, frozen=True):
    path: str
    number: int
    #: The line, or at least its first 2000 bytes.
    text: bytes


class Search(Protocol):
    """Results come in batches, in any order, with paths relative to the scope's folder. Both raise `ToolError`.

    Closing the generator stops the search.
    """

    def files(self, scope: Scope) -> AsyncGenerator[list[str]]: ...

    def matches(self, scope: Scope, pattern: str) -> AsyncGenerator[list[Match]]:
        """The lines of text files that fit a regular expression."""


SEARCH = Key[Search]("file-search")
