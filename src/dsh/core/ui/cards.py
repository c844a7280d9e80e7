"""Cards: how a tool describes its work to people, without knowing which front end draws it."""

from typing import Literal

from dsh.core.data import Data


class TextCard(Data, tag="text"):
    text: str
    markdown: bool = False


class DiffCard(Data, tag="diff"):
    path: str
    #: Unified diff hunks, from the first `@@` line on.
    diff: str


class TerminalCard(Data, tag="terminal"):
    """A command. In a result, its output is the result's text."""

    command: str
    #: In a result, absent if the command was killed.
    exit_code: int | None = None
    #: It was typed into a terminal that stays open, so there is no exit code to judge it by.
    interactive: bool = False


class ListCard(Data, tag="list"):
    items: list[str]


class TableCard(Data, tag="table"):
    columns: list[str]
    rows: list[list[str]]


Card = TextCard | DiffCard | TerminalCard | ListCard | TableCard

CallKind = Literal["read", "edit", "search", "execute", "fetch", "think", "other"]


class CallView(Data):
    """A call in one line. `subject` is the real command, path or pattern, never the model's account of it."""

    subject: str
    kind: CallKind = "other"
    paths: list[str] = []
