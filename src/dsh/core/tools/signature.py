"""A function's signature as a JSON Schema, a validator and a way to call it."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from cordis import ConfigError
from cordis.config import convert
from dsh.core.data import Json, encode
from dsh.core.tools.calls import Call, Result, ToolError


class Named(msgspec.Struct, frozen=True):
    """In `Annotated`, the model's name for a parameter."""

    name: str


class Signature:
    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        self._original = function.func if isinstance(function, partial) else function
        bound = function.keywords if isinstance(function, partial) else {}  # The model neither sees nor sets these.
        self.name = self._original.__name__
        hints = get_type_hints(self._original, include_extras=True)
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in bound]
        self._takes_call = bool(parameters) and hints.get(parameters[0].name) is Call
        self._returns = hints.get("return", Any)
        self._descriptions: dict[str, str] = {}
        self._empty_means_absent: set[str] = set()
        #: By the model's name for a parameter that pydantic has to read: its name in Python, and its adapter.
        self._pydantic: dict[str, tuple[str, Any]] = {}
        for_the_model = parameters[1:] if self._takes_call else parameters
        fields = [self._field(parameter, hints) for parameter in for_the_model]
        self._shape = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    @property
    def description(self) -> str:
        paragraphs = (inspect.getdoc(self._original) or "").split("\n\n")
        return "\n".join(paragraph.replace("\n", " ") for paragraph in paragraphs)

    def schema(self) -> Json:
        _, components = msgspec.json.schema_components([self._shape], ref_template="{name}", schema_hook=self._refuse)
        schema: Json = _plain(components["Arguments"], components, ("Arguments",))
        for name, (_, adapter) in self._pydantic.items():
            own = adapter.json_schema(ref_template="{model}")
            definitions = own.pop("$defs", {})
            schema["properties"][name] = _plain(own, definitions, ())
        for name, description in self._descriptions.items():
            schema["properties"][name]["description"] = description
        return schema

    def validate(self, arguments: Json) -> Json:
        # Models often fill in every optional parameter, with null or "" for those that they do not want.
        given = {
            name: value
            for name, value in arguments.items()
            if value is not None and not (value == "" and name in self._empty_means_absent)
        }
        normalised: Json = msgspec.to_builtins(self._parse(given))
        self._models(given)
        return {name: normalised[name] for name in given}

    async def run(self, call: Call) -> object:
        parsed = msgspec.structs.asdict(self._parse(dict(call.arguments))) | self._models(call.arguments)
        keywords = {name: value for name, value in parsed.items() if value is not msgspec.UNSET}
        leading = (call,) if self._takes_call else ()
        if inspect.iscoroutinefunction(self._function):
            value = await self._function(*leading, **keywords)
        else:
            value = await asyncio.to_thread(self._function, *leading, **keywords)
        if not isinstance(value, Result) and type(value) is not self._returns:
            self._check_output(call, value)
        return value.model_dump(mode="json") if hasattr(value, "model_dump") else value

    def _refuse(self, kind: type) -> Json:
        raise TypeError(
            f"tool {self.name}: a parameter cannot be a {kind.__name__}; use plain types, dataclasses or pydantic"
        )

    def _check_output(self, call: Call, value: object) -> None:
        others = [kind for kind in get_args(self._returns) if kind is not Result]
        expected = others[0] if Result in get_args(self._returns) and len(others) == 1 else self._returns
        try:
            msgspec.convert(value, expected, from_attributes=True)
        except msgspec.ValidationError as error:
            message = f"{call.tool.name} ran, but did not return what it declares: {error}"
            raise ToolError(message, "INVALID_OUTPUT") from None

    def _parse(self, arguments: Json) -> msgspec.Struct:
        try:
            return convert(arguments, self._shape, strict=False)
        except ConfigError as error:
            raise ToolError(f"invalid arguments: {error}", "INVALID_ARGUMENTS") from None

    def _models(self, arguments: Mapping[str, object]) -> dict[str, object]:
        models = {}
        for name in self._pydantic.keys() & arguments.keys():
            keyword, adapter = self._pydantic[name]
            try:
                models[keyword] = adapter.validate_json(encode(arguments[name]))
            except sys.modules["pydantic"].ValidationError as error:
                problems = (
                    f"{'.'.join(map(str, (name, *each['loc'])))}: {each['msg']}." for each in error.errors()[:5]
                )
                raise ToolError(f"invalid arguments: {' '.join(problems)}", "INVALID_ARGUMENTS") from None
        return models

    def _field(self, parameter: inspect.Parameter, hints: dict[str, Any]) -> tuple[str, Any, Any]:
        if parameter.name not in hints or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"tool {self.name}: give '{parameter.name}' a name and a type annotation")
        hint = hints[parameter.name]
        notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
        name = next((note.name for note in notes if isinstance(note, Named)), parameter.name)
        self._descriptions.update((name, note) for note in notes if isinstance(note, str))
        default = parameter.default
        if _holds_a_model(hint):
            self._pydantic[name] = parameter.name, sys.modules["pydantic"].TypeAdapter(hint)
            hint, default = Any, default if default is parameter.empty else msgspec.UNSET
        if default is parameter.empty:
            return parameter.name, hint, msgspec.field(name=name)
        if not isinstance(default, str):
            self._empty_means_absent.add(name)
        return parameter.name, hint, msgspec.field(name=name, default=default)


def _holds_a_model(hint: Any) -> bool:
    return hasattr(hint, "model_json_schema") or any(map(_holds_a_model, get_args(hint)))


def _plain(node: Any, components: Json, inside: tuple[str, ...]) -> Any:
    """A schema without references, titles and nullable unions, which cost tokens and which some providers refuse."""
    if not isinstance(node, dict):
        return [_plain(item, components, inside) for item in node] if isinstance(node, list) else node
    node = dict(node)
    if name := node.pop("$ref", None):
        return {} if name in inside else _plain({**components[name], **node}, components, (*inside, name))
    choices = [choice for choice in node.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        del node["anyOf"]
        return _plain({**choices[0], **node}, components, inside)
    if "enum" in node and all(isinstance(value, str) for value in node["enum"]):
        node["type"] = "string"
    plain: Json = {}
    for key, value in node.items():
        if key == "properties":
            plain[key] = {name: _plain(schema, components, inside) for name, schema in value.items()}
        elif key != "title" and value is not False and value not in (None, []):
            plain[key] = value if key == "default" else _plain(value, components, inside)
    return plain
