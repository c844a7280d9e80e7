"""Rows: which plugin runs, and with what config."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from cordis.config import Options
from cordis.errors import did_you_mean
from cordis.loader.documents import Origin
from cordis.loader.expressions import Expression


class Fields(Options):
    """What a row may say."""

    id: str = ""
    #: A module path, or a `./file.py` relative to the file that names it; either may end in `:attribute`.
    name: str = ""
    group: bool = False
    disabled: Any = False
    #: Nothing starts without it.
    required: bool = False
    #: Services to wait for, besides those that the plugin declares.
    inject: list[str] = []
    #: Services of which this row, or this group, has its own: `true`, or a label to share one with other rows.
    isolate: dict[str, bool | str] = {}
    #: Settings for services, which apply to what this row or group asks of them.
    intercept: dict[str, dict[str, Any]] = {}
    #: The plugin's config; for a group, its rows.
    config: Any = None


class Row(Fields):
    """A row, and where each of its fields was set. The key "" is the place where the row itself stands."""

    origins: dict[str, Origin] = {}

    @property
    def origin(self) -> Origin:
        return self.origins[""]

    @property
    def children(self) -> list[Row]:
        return (self.config or []) if self.group else []

    def changed(self, fields: dict[str, Any], origin: Origin) -> Row:
        """A copy, with each of `fields`, which stand at `origin`, replaced whole."""
        for key in fields:
            if key not in Fields.__struct_fields__:
                hint = did_you_mean(key, [*Fields.__struct_fields__, "insert"])
                advice = hint or " A plugin's options go under config."
                raise origin.at(key).error(f"unknown key '{key}'.{advice}")
        origin.convert(fields, Fields)
        row = replace(self, **fields, origins={"": origin, **self.origins, **{key: origin.at(key) for key in fields}})
        if not isinstance(row.disabled, bool | Expression):
            raise origin.at("disabled").error("disabled must be true, false or an !expr.")
        if row.group != self.group and self.config and "config" not in fields:
            raise origin.at("group").error("a row that becomes a group, or stops being one, needs a new config.")
        if row.group and "config" in fields:
            row = replace(row, config=read_rows(row.config, origin.at("config")))
        if not (row.name or row.group) or not row.name.isprintable():
            raise origin.error("this row needs a name: a module, or a ./file.py.")
        return row


def entries(value: object, origin: Origin) -> Iterator[tuple[dict[str, Any], Origin]]:
    """Each mapping of a list, and its place."""
    if not isinstance(value, list | None):
        raise origin.error("expected a list here; start each entry with '- '.")
    for index, entry in enumerate(value or ()):
        if not isinstance(entry, dict):
            raise origin.at(index).error("expected keys and values here, such as 'id: ...' or 'name: ...'.")
        yield entry, origin.at(index)


def read_rows(value: object, origin: Origin) -> list[Row]:
    rows = [Row().changed(entry, place) for entry, place in entries(value, origin)]
    check_ids(rows)
    return rows


def walk(rows: Iterable[Row]) -> Iterator[Row]:
    """Every row in order, each group before its children."""
    for row in rows:
        yield row
        yield from walk(row.children)


def check_ids(rows: Iterable[Row]) -> None:
    seen: dict[str, Row] = {}
    for row in walk(rows):
        if row.id and seen.setdefault(row.id, row) is not row:
            raise row.origin.error(f"the id '{row.id}' is already used at {seen[row.id].origin}. Choose another.")
