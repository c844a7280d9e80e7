"""Messages between the two sides: two lengths, JSON, and the bytes that the JSON refers to. Both sides run this."""

import json
import struct
from collections.abc import Awaitable, Callable
from typing import Any

from dsh.world.fs import Glance, Loaded, StaleError, Stat
from dsh.world.subprocess import Command, Exit, Size

#: Bytes of a stream that may be on their way, or waiting to be read.
WINDOW = 2 << 20
MAX_FRAME = 1 << 30
#: Ends whatever the login scripts print.
GREETING = b"\0dsh-ready\0"

_LENGTHS = struct.Struct("!II")
#: A key that no file's or variable's name can be.
_TAG = "\0"
_SHAPES = {shape.__name__: shape for shape in (Glance, Loaded, Stat, Command, Exit, Size)}


def pack(message: list[Any]) -> bytes:
    blob = bytearray()

    def tagged(value: Any) -> Any:
        if isinstance(value, (bytes, bytearray)):
            blob.extend(value)
            return {_TAG: ["bytes", len(blob) - len(value), len(blob)]}
        if isinstance(value, OSError):
            return {_TAG: ["error", isinstance(value, StaleError), value.errno, value.strerror or str(value)]}
        return {_TAG: [type(value).__name__, *(getattr(value, name) for name in value.__struct_fields__)]}

    # Unlike msgspec, json carries the lone surrogates that stand for the stray bytes in a name.
    text = json.dumps(message, default=tagged, separators=(",", ":")).encode()
    return b"".join([_LENGTHS.pack(len(text), len(blob)), text, blob])


async def unpack(read_exactly: Callable[[int], Awaitable[bytes]]) -> Any:
    text_size, blob_size = _LENGTHS.unpack(await read_exactly(_LENGTHS.size))
    if text_size + blob_size > MAX_FRAME:
        raise ValueError("a message is too large")
    text, blob = await read_exactly(text_size), await read_exactly(blob_size) if blob_size else b""

    def untagged(value: dict[str, Any]) -> Any:
        if _TAG not in value:
            return value
        kind, *fields = value[_TAG]
        if kind == "bytes":
            return blob[fields[0] : fields[1]]
        if kind == "error":
            stale, number, words = fields
            return StaleError(words) if stale else OSError(number, words) if number else OSError(words)
        return _SHAPES[kind](*fields)

    return json.loads(text, object_hook=untagged)
