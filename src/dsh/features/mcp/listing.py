"""What a server offers, in names and schemas that every provider accepts."""

import hashlib
import re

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


def as_parameters(schema: Json) -> Json:
    """Providers want a plain object at the top. The server still checks what is dropped here."""
    alternatives = "anyOf", "oneOf", "allOf"
    properties: Json = {}
    for part in [*(part for key in alternatives for part in schema.get(key, ())), schema]:
        properties |= part.get("properties", {}) if isinstance(part, dict) else {}
    kept = {key: value for key, value in schema.items() if key not in (*alternatives, "not", "enum", "$schema")}
    return kept | {"type": "object", "properties": properties}
