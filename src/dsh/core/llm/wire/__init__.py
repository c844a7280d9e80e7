"""Models over HTTP. A `Format` knows the shapes of one API, and the transport does all else."""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import msgspec

from cordis import Key
from dsh.core.data import Json
from dsh.core.llm import Adapter, Endpoint, Image, Message, Request
from dsh.core.llm.wire.reader import Reader

#: Gives an image's bytes in base64.
Base64 = Callable[[Image], str]


class Opening(msgspec.Struct, frozen=True):
    """All of a request but its history and its output limit."""

    url: str
    fields: Json
    #: The names of the fields for those two.
    history_field: str
    limit_field: str
    #: The lowest output limit that the API accepts; 0 if it needs none.
    least_limit: int = 0
    #: The header for the key, unless the provider names another.
    key_header: str = "authorization"
    headers: dict[str, str] = {}
    #: What goes ahead of the history, in the same list.
    preamble: list[Json] = []


class Format(msgspec.Struct, frozen=True):
    opening: Callable[[Endpoint, Request], Opening]
    #: Encodes whole steps of the history, and is given the user's messages in a row together. What it gives for
    #: them must not depend on what comes later.
    entries: Callable[[Endpoint, Sequence[Message], Base64], Iterable[Json]]
    reader: Callable[[], Reader]


class Transport(Protocol):
    def adapter(self, format: Format) -> Adapter: ...


TRANSPORT = Key[Transport]("llm-transport")
