"""The base of everything that is stored in the log or sent as JSON."""

import os
from typing import Any, dataclass_transform

import msgspec

Json = dict[str, Any]


@dataclass_transform(frozen_default=True, field_specifiers=(msgspec.field,))
class Data(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Immutable, with camelCase keys. A reader skips keys that it does not know, so fields can be added."""


def new_id() -> str:
    return os.urandom(8).hex()


def clean(value: Any) -> Any:
    """Plain data with each lone surrogate, which UTF-8 cannot hold, replaced by U+FFFD."""
    if isinstance(value, str):
        return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item) for item in value]
    return value


def encode(value: object) -> bytes:
    """JSON that is valid UTF-8 and one line to any reader, even one that breaks lines at U+2028."""
    try:
        raw = msgspec.json.encode(value)
    except UnicodeEncodeError:
        raw = msgspec.json.encode(clean(msgspec.to_builtins(value)))
    if raw.isascii():
        return raw
    for separator in "\u0085\u2028\u2029":
        raw = raw.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return raw
