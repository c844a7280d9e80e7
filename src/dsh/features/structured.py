"""A typed result: the model hands it in through a tool, which checks it and says what is wrong."""

import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any

import msgspec

from cordis import Context, CordisError, Effect
from dsh.core.agent import TURN_STOPPING, Agent, Turn
from dsh.core.data import Json, encode
from dsh.core.llm import Source, Text
from dsh.core.tools import TOOLS, Call, Result, Tool, ToolError

_REMINDERS = 2
_DESCRIPTION = "Hand in the result of the task. Call it once, when the work is done, in place of a written answer."


class Shape(msgspec.Struct, frozen=True):
    schema: Json
    #: Turns JSON into the result, or raises `ValueError`.
    parse: Callable[[Any], Any]

    @classmethod
    def of_type(cls, kind: Any) -> "Shape":
        """For whatever msgspec can decode, such as a dataclass, a TypedDict or `list[int]`; or pydantic can."""
        try:
            return cls(msgspec.json.schema(kind), lambda value: msgspec.convert(value, kind))
        except TypeError:
            # Whoever has a pydantic model has imported pydantic.
            if isinstance(kind, Hashable) and (pydantic := sys.modules.get("pydantic")):
                with suppress(pydantic.PydanticUserError):
                    adapter = pydantic.TypeAdapter(kind)
                    return cls(adapter.json_schema(), lambda value: adapter.validate_json(encode(value)))
        raise CordisError(f"{kind!r} cannot be a result. Use a dataclass, a TypedDict, or a type such as list[int].")

    @classmethod
    def of_schema(cls, schema: object) -> "Shape":
        """Raises `CordisError` unless it is a JSON Schema. A reference to another document is never fetched."""
        import jsonschema
        import referencing

        if not isinstance(schema, dict):
            raise CordisError("a JSON Schema has to be an object.")
        dialect = jsonschema.validators.validator_for(schema)
        try:
            dialect.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise CordisError(f"not a valid JSON Schema, at {error.json_path}: {error.message}") from None

        def parse(value: Any) -> Any:
            errors = dialect(schema, registry=referencing.Registry()).iter_errors(value)
            if error := jsonschema.exceptions.best_match(errors):
                raise ValueError(f"{error.message} - at `{error.json_path}`")
            return value

        return cls(schema, parse)


class Expectation:
    """Asks an agent for a result until `close`. `value` is `msgspec.UNSET` while it has none."""

    def __init__(self, ctx: Context, agent: Agent, shape: Shape) -> None:
        self.value: Any = msgspec.UNSET
        self._shape = shape
        self._reminders = 0
        # References such as "#/$defs/Name" start at the top, so the definitions move there.
        outer = {key: value for key, value in shape.schema.items() if key in ("$defs", "definitions")}
        inner = {key: value for key, value in shape.schema.items() if key not in (*outer, "$schema", "$id")}
        parameters = {"type": "object", "properties": {"result": inner}, "required": ["result"], **outer}
        self._effects: list[Effect] = [
            ctx[TOOLS].register(agent.ctx, Tool("final_result", _DESCRIPTION, parameters, self._take, read_only=True)),
            agent.ctx.on(TURN_STOPPING, self._remind),
        ]

    def close(self) -> None:
        for effect in self._effects:
            effect.undo()

    async def _take(self, call: Call) -> Result:
        try:
            self.value = self._shape.parse(call.arguments["result"])
        except (KeyError, ValueError, msgspec.ValidationError) as error:
            raise ToolError(f"`result` is missing or does not fit: {error}", "INVALID_ARGUMENTS") from None
        return Result([Text("Accepted.")], concludes=True)

    def _remind(self, turn: Turn) -> None:
        if self.value is msgspec.UNSET and self._reminders < _REMINDERS:
            self._reminders += 1
            turn.agent.steer("<result>Hand in the result with final_result.</result>", Source("plugin", "result"))
