"""Validation of a plugin's config against its declared type."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

import msgspec

from cordis.errors import ConfigError, did_you_mean

if TYPE_CHECKING:
    from cordis.context import Context

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Options(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    """The base of config types: `timeout_ms` is written `timeoutMs`, and an unknown key is an error."""


class Deferred:
    """A config that is worked out anew before each start, when injected services can be read."""

    def resolve(self, ctx: Context) -> object:
        raise NotImplementedError

    def explain(self, error: ConfigError) -> ConfigError:
        """Add what is known of the config's origin, such as a file and line."""
        return error


def convert(raw: object, kind: type[T], *, strict: bool = True) -> T:
    """Plain data as a `kind`. Raises `ConfigError` with the field's path and the nearest valid name."""
    try:
        return msgspec.convert(raw, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise _reworded(str(error), kind) from None


def _reworded(message: str, kind: object) -> ConfigError:
    problem, _, where = message.partition(" - at `$")
    where = where.rstrip("`").lstrip(".")
    path = tuple(int(part) if part.isdigit() else part for part in re.findall(r"\.\.\.|[^.\[\]]+", where))
    prefix = f"{where}: " if where else ""
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        hint = did_you_mean(unknown[1], _words(kind))
        return ConfigError(f"{prefix}unknown key '{unknown[1]}'.{hint}", (*path, unknown[1]))
    if choice := re.fullmatch(r"Invalid enum value '(.*)'", problem, re.DOTALL):
        hint = did_you_mean(choice[1], _words(kind))
        return ConfigError(f"{prefix}'{choice[1]}' is not one of the allowed values.{hint}", path)
    return ConfigError(f"{prefix}{problem[:1].lower()}{problem[1:]}.", path)


def _words(kind: object) -> Iterator[str]:
    """Every key and every literal value that may appear somewhere in a `kind`."""
    pending: list[Any] = [msgspec.json.schema(kind)]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield from node.get("properties", ())
            yield from map(str, node.get("enum", ()))
            pending.extend(node.values())
        elif isinstance(node, list):
            pending.extend(node)
