"""Tools, and the stages that every call passes. The events are dispatched in the calling agent's scope."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Protocol

from cordis import Context, Effect, Emit, Key, Waterfall
from dsh.core.agent import Agent
from dsh.core.data import Json
from dsh.core.llm import ToolCall, ToolSchema
from dsh.core.tools.calls import (
    TOOLS_PROGRESS,
    Allow,
    Ask,
    Call,
    Decision,
    Deny,
    Outcome,
    Progress,
    Result,
    ToolError,
)
from dsh.core.tools.signature import Named
from dsh.core.tools.tool import Arguments, Tool, own_call, tool

__all__ = [
    "TOOLS", "TOOLS_EXECUTE", "TOOLS_POST_EXECUTE", "TOOLS_PRE_EXECUTE", "TOOLS_PROGRESS", "TOOLS_RESULT",
    "TOOLS_REWRITE", "Allow", "Arguments", "Ask", "Call", "Decision", "Deny", "Guard", "Named", "Outcome", "Progress",
    "Result", "Tool", "ToolError", "Tools", "own_call", "tool",
]  # fmt: skip

#: Gives the reason to refuse a call, or `None`. No listener and no approval overrides it.
Guard = Callable[[Call], str | None]


class Tools(Protocol):
    def register(self, owner: Context, tool: Tool) -> Effect:
        """Offer a tool to every agent; or, through `agent.ctx`, to one."""

    def guard(self, owner: Context, guard: Guard) -> Effect: ...

    def mask(self, owner: Context, *, allow: Collection[str] | None = None, deny: Collection[str] = ()) -> Effect:
        """Hide global tools from the owner's scope. A tool has to pass every mask."""

    def offered(self, agent: Agent) -> Mapping[str, Tool]: ...

    def names(self) -> Collection[str]:
        """Of the tools that are registered for every agent."""

    def schemas(self, agent: Agent) -> list[ToolSchema]:
        """The same list object until a registration changes."""

    async def run(self, agent: Agent, calls: Sequence[ToolCall]) -> list[Result]:
        """Run one reply's calls, and log each and its result in order.

        When cancelled, it cancels the running calls, waits for them, logs what they gave, and starts no more.
        """


TOOLS = Key[Tools]("tools")

#: Gives the arguments to run with, before any policy sees them. Both forms are logged.
TOOLS_REWRITE: Waterfall[Call, Json] = Waterfall("tools/rewrite")
#: Allows, denies, or has the user asked.
TOOLS_PRE_EXECUTE: Waterfall[Call, Decision] = Waterfall("tools/pre-execute")
#: Wraps the tool's body.
TOOLS_EXECUTE: Waterfall[Call, Result] = Waterfall("tools/execute")
#: Accepts the result, or gives another. Denied calls come here too.
TOOLS_POST_EXECUTE: Waterfall[Outcome, Result] = Waterfall("tools/post-execute")
#: The final result, just before it is logged.
TOOLS_RESULT: Emit[Outcome] = Emit("tools/result")
