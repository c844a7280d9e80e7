"""A call on its way through the pipeline, and what can come of it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from cordis import Context, CordisError, Emit
from dsh.core.agent import Agent
from dsh.core.llm import Content, UserMessage, as_content, text_of
from dsh.core.ui import Card

if TYPE_CHECKING:
    from dsh.core.tools.tool import Tool


class Call(msgspec.Struct, frozen=True, eq=False):
    """A tool's function gets this too, if its first parameter is annotated `Call`."""

    id: str
    agent: Agent
    tool: Tool
    #: Validated, under the names that the model uses, without defaults filled in. Read-only.
    arguments: Mapping[str, Any]
    #: The context that registered the tool: `call.ctx[KEY]` gives a service that the tool's plugin injects.
    ctx: Context

    def report(self, text: str) -> None:
        """Show more live output. It is not logged, and the model does not see it."""
        self.agent.ctx.notify(TOOLS_PROGRESS, Progress(self, text))


class Progress(msgspec.Struct, frozen=True):
    call: Call
    text: str


#: A running call has more output to show.
TOOLS_PROGRESS: Emit[Progress] = Emit("tools/progress")


class Result(msgspec.Struct, frozen=True):
    """What the model gets, and what people are shown. Derive a changed one with `msgspec.structs.replace`."""

    content: list[Content]
    card: Card | None = None
    #: Set for a failure: a word for programs, such as `DENIED`.
    code: str | None = None
    #: What the tool's function returned, for listeners. It is not logged.
    value: object = None
    #: Messages to add after all of this step's results.
    context: list[UserMessage] = []
    #: End the turn after this step, without asking the model again.
    concludes: bool = False

    @classmethod
    def of(cls, text: str, card: Card | None = None) -> Result:
        return cls(as_content(text), card)

    @classmethod
    def failure(cls, message: str, code: str = "FAILED") -> Result:
        # Some providers drop the error flag, so the text has to say it.
        return cls(as_content(f"Error: {message}"), code=code)

    @property
    def text(self) -> str:
        return text_of(self.content)


class Outcome(msgspec.Struct, frozen=True):
    call: Call
    result: Result


class ToolError(CordisError):
    """Raise it in a tool, or a listener, to fail the call. The model gets the message: say what to do instead."""

    def __init__(self, message: str, code: str = "FAILED") -> None:
        super().__init__(message)
        self.code = code


class Allow(msgspec.Struct, frozen=True):
    pass


class Deny(msgspec.Struct, frozen=True):
    reason: str


class Ask(msgspec.Struct, frozen=True):
    """The user has to agree first."""

    #: Why, in a sentence for the user.
    reason: str
    #: What is being asked for, as rules that can be remembered, such as `network`. If all are granted, nobody is
    #: asked. With none, it is asked every time.
    rules: list[str] = []
    #: The command or the diff.
    card: Card | None = None
    #: No hook says yes for the user.
    in_person: bool = False


Decision = Allow | Deny | Ask
