"""Tools, and the decorator that makes one from a function."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypedDict, Unpack, overload

import msgspec

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.data import Json, new_id
from dsh.core.llm import ToolSchema
from dsh.core.tools.calls import Call, Result
from dsh.core.tools.signature import Signature
from dsh.core.ui import CallView

Arguments = Mapping[str, Any]


class Tool(msgspec.Struct, frozen=True, eq=False):
    """Make one with `@tool`; or by hand, when the schema comes from elsewhere."""

    name: str
    description: str
    #: A JSON Schema of the arguments.
    parameters: Json
    #: Returns text, a `Result`, or any JSON. When cancelled, it may return what it has so far.
    run: Callable[[Call], Awaitable[object]]
    #: Returns the arguments, normalised, or raises `ToolError`.
    validate: Callable[[Json], Json] = lambda arguments: arguments
    #: Turns what `run` returned into the model's text.
    render: Callable[[Any], str | Result] | None = None
    #: Describes a call in one line.
    view: Callable[[Arguments], CallView] | None = None
    #: Has the last word on a result, failures included.
    finalize: Callable[[Call, Result], Result] | None = None
    #: Whether a call may overlap with its neighbours in the same reply.
    parallel: bool | Callable[[Arguments], bool] = False
    #: Changes nothing outside the session. Others wait for the log to reach the disk first.
    read_only: bool = False
    #: Whatever it changes is bound by the sandbox's mode, so it is as harmless as that mode.
    confined: bool = False
    #: Whether an agent is offered it, for a tool that may have nothing behind it. It is asked at every step.
    when: Callable[[Agent], bool] | None = None
    #: Seconds.
    timeout: float | None = None
    #: Off for a tool that pages its own output, so that a large result is not moved to a file.
    spill: bool = True
    #: Masks hide it even though it is registered for one agent.
    maskable: bool = False

    @property
    def schema(self) -> ToolSchema:
        return ToolSchema(self.name, self.description, self.parameters)

    def without(self, *names: str) -> Tool:
        """The same tool, no longer advertising some optional parameters."""
        kept = {name: schema for name, schema in self.parameters["properties"].items() if name not in names}
        return msgspec.structs.replace(self, parameters={**self.parameters, "properties": kept})


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    render: Callable[[Any], str | Result]
    view: Callable[[Arguments], CallView]
    finalize: Callable[[Call, Result], Result]
    parallel: bool | Callable[[Arguments], bool]
    read_only: bool
    confined: bool
    when: Callable[[Agent], bool]
    timeout: float
    spill: bool


@overload
def tool(function: Callable[..., object], /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Callable[..., object]], Tool]: ...
def tool(
    function: Callable[..., object] | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Callable[..., object]], Tool]:
    """Make a tool of a function. Its name, docstring and signature are what the model sees.

    Describe a parameter with `Annotated[str, "..."]`; add `msgspec.Meta(...)` for bounds, and `Named("timeoutMs")`
    where the model's name for it differs. The return annotation is checked. A sync function runs in a thread.
    """

    def make(function: Callable[..., object]) -> Tool:
        signature = Signature(function)
        fields: Json = {"name": signature.name, "description": signature.description, **options}
        return Tool(parameters=signature.schema(), run=signature.run, validate=signature.validate, **fields)

    return make(function) if function else make


def own_call(ctx: Context, agent: Agent, name: str, **arguments: object) -> Call:
    """A call that the model did not make, for a service that needs one to ask or to start a command under."""

    async def run(call: Call) -> None:
        raise NotImplementedError

    return Call(f"call_{new_id()}", agent, Tool(name, "", {}, run), arguments, ctx)
