"""The web: fetching pages, and searching through an engine that the settings choose."""

from collections.abc import Callable, Mapping
from typing import Protocol

import msgspec

from cordis import Context, Effect, Key
from dsh.core.data import Json


class Query(msgspec.Struct, frozen=True):
    """An HTTP request to an engine: a POST if it has a body, else a GET."""

    path: str
    headers: dict[str, str] = {}
    params: dict[str, str] = {}
    body: Json | None = None


class Hit(msgspec.Struct, frozen=True):
    url: str
    title: str
    text: str
    date: str = ""


class Engine(msgspec.Struct, frozen=True):
    #: Gets the words, the number of results wanted, and the key.
    ask: Callable[[str, int, str], Query]
    #: Gets the reply's JSON. Raises `ToolError` for a failure that it tells of.
    read: Callable[[Json], list[Hit]]
    base_url: str = ""
    #: The credential that it needs.
    key_name: str = ""
    #: The model provider whose address and key it shares.
    provider: str = ""
    max_characters: int = 400
    #: US dollars for a query, where that does not depend on a plan.
    cost: float | None = None


class Search(Protocol):
    def register(self, owner: Context, name: str, engine: Engine) -> Effect:
        """Add an engine that `search.engine` in the settings can name."""

    def engines(self) -> Mapping[str, Engine]: ...


WEB_SEARCH = Key[Search]("web-search")
