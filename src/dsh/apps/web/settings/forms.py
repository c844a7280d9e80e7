"""A form from a config's JSON Schema, and a config from what was typed in it."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec

from cordis import CordisError
from dsh.core.data import Json


class Field(msgspec.Struct, frozen=True):
    """Left empty, it takes its default."""

    name: str
    #: `text`, `number`, `choice`, or `json` for whatever has no control of its own.
    control: str
    value: str
    default: str
    choices: dict[str, Any] = {}
    description: str = ""


def fields(schema: Json, config: object) -> list[Field]:
    given = config if isinstance(config, dict) else {}
    properties = _resolved(schema, schema).get("properties", {})
    return [_field(name, _resolved(each, schema), given) for name, each in properties.items()]


def config_from(form: list[Field], typed: Mapping[str, str]) -> Json:
    """Only reads: the plugin's own type judges the values."""
    config: Json = {}
    for field in form:
        if text := typed.get(f"config.{field.name}", "").strip():
            try:
                config[field.name] = (
                    field.choices.get(text, text) if field.control in ("text", "choice") else json.loads(text)
                )
            except (ValueError, RecursionError):
                wanted = "a number" if field.control == "number" else 'JSON, such as ["a", "b"]'
                raise CordisError(f"{field.name}: write {wanted}.") from None
    return config


def _field(name: str, shape: Json, given: Json) -> Field:
    choices = {
        _written(value): value for value in ([True, False] if shape.get("type") == "boolean" else shape.get("enum", ()))
    }
    kinds = {"string": "text", "integer": "number", "number": "number"}
    control = "choice" if choices else kinds.get(shape.get("type", ""), "json")
    if name in given and (given[name] is None or isinstance(given[name], dict | list)):
        control = "json"  # An expression, perhaps.
    write = (lambda value: json.dumps(value, ensure_ascii=False)) if control == "json" else _written
    default = "" if shape.get("default") is None else write(shape["default"])
    return Field(
        name, control, write(given[name]) if name in given else "", default, choices, shape.get("description", "")
    )


def _resolved(shape: Json, schema: Json) -> Json:
    """With a reference followed, and an optional type taken for the type itself."""
    options = [option for option in shape.get("anyOf", ()) if option.get("type") != "null"]
    shape = options[0] | shape if len(options) == 1 else shape
    return schema["$defs"][shape["$ref"].rpartition("/")[2]] | shape if "$ref" in shape else shape


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
