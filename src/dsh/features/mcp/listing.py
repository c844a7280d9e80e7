"""What a server offers, in names and schemas that every provider accepts."""

import hashlib
import re
from typing import Any

import msgspec

from dsh.core.data import Json

MAX_TEXT = 2000
_RESOURCES = {"type": "object", "properties": {"uri": {"type": "string"}}}


class Remote(msgspec.Struct, frozen=True):
    """A server's tool; or, without a name, the way to its resources."""

    name: str | None
    description: str
    parameters: Json
    read_only: bool
    #: It reaches places that its arguments choose, as a tool that fetches pages does.
    open_world: bool = False
    #: The server's names for the parameters that the model knows by others.
    renamed: dict[str, str] = {}


class Offering(msgspec.Struct, frozen=True):
    #: By the name that the model uses.
    tools: dict[str, Remote] = {}
    instructions: str = ""
    warnings: list[str] = []


def named(server: str, tools: list[Remote], *, resources: bool) -> dict[str, Remote]:
    # Two underscores in a server's part would let its tools pass for another server's.
    plain = len(server) <= 32 and re.fullmatch(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*", server)
    prefix = f"mcp__{server if plain else _mangled(server, 32)}__"
    room = 64 - len(prefix)
    names = {}
    for tool in tools:
        name = tool.name or ""
        names[
            prefix + (name if len(name) <= room and re.fullmatch(r"[\w-]+", name, re.ASCII) else _mangled(name, room))
        ] = tool
    if resources:
        name = _mangled("resources", room) if f"{prefix}resources" in names else "resources"
        description = "Read one of this server's resources. Without a uri, list them."
        names[prefix + name] = Remote(None, description, _RESOURCES, read_only=True)
    return names


def _mangled(name: str, room: int) -> str:
    """It depends on this name alone, so it stays the same whatever else is listed."""
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    stem = re.sub(r"[^A-Za-z0-9-]+", "_", name)[: room - 7].strip("_")
    return f"{stem}_{digest}".lstrip("_")


def as_parameters(schema: Json) -> tuple[Json, dict[str, str]]:
    """Providers want a plain object at the top. The server still checks what is dropped here.

    Also gives the parameters that had to be renamed: Anthropic refuses every request over one called `$top`.
    """
    alternatives = "anyOf", "oneOf", "allOf"
    properties: Json = {}
    for part in [*(part for key in alternatives for part in schema.get(key, ())), schema]:
        properties |= part.get("properties", {}) if isinstance(part, dict) else {}
    kept = {key: value for key, value in schema.items() if key not in (*alternatives, "not", "enum", "$schema")}
    ours = {name: _mangled(name, 64) for name in properties if not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII)}
    kept |= {"type": "object", "properties": {ours.get(name, name): each for name, each in properties.items()}}
    if "required" in kept:
        kept["required"] = [ours.get(name, name) for name in kept["required"]]
    return _with_plain_items(kept), {our: their for their, our in ours.items()}


def _with_plain_items(schema: Any) -> Any:
    """OpenAI and Gemini refuse an array without `items`, and Anthropic a list there, as older drafts write a tuple."""
    if not isinstance(schema, dict):
        return [_with_plain_items(each) for each in schema] if isinstance(schema, list) else schema
    schema = dict(schema)
    if isinstance(items := schema.get("items"), list):
        schema["items"] = {"anyOf": items} if items else {}
    elif (kind := schema.get("type")) == "array" or (isinstance(kind, list) and "array" in kind):
        schema.setdefault("items", {})
    for key in schema.keys() & ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
        schema[key] = _with_plain_items(schema[key])
    for key in schema.keys() & ("properties", "patternProperties", "$defs", "definitions"):
        if isinstance(schema[key], dict):
            schema[key] = {name: _with_plain_items(each) for name, each in schema[key].items()}
    return schema
