"""Patches: layers of changes that build a list of rows."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from cordis.errors import did_you_mean
from cordis.loader.documents import Origin
from cordis.loader.expressions import Expression
from cordis.loader.rows import Fields, Row, check_ids, entries, read_rows, walk


def apply_patch(
    rows: list[Row], patch: object, origin: Origin, *, may_be_absent: Callable[[str], bool] = lambda row_id: False
) -> list[Row]:
    """A new list, with each entry of `patch` applied in turn."""
    for entry, place in entries(patch, origin):
        row_id = str(entry.get("id") or "")
        if "insert" in entry and (extra := sorted(entry.keys() - {"id", "insert"})):
            raise place.at(extra[0]).error(f"'{extra[0]}' stands beside insert; indent it to be part of a new row.")
        if not row_id and "insert" in entry:
            rows = [*rows, *read_rows(entry["insert"], place.at("insert"))]
        elif not row_id:
            hint = did_you_mean(next(iter(entry), ""), ["id", "insert"])
            raise place.error(f"an entry needs the id of a row to change, or insert with a list of new rows.{hint}")
        elif target := next((row for row in walk(rows) if row.id == row_id), None):
            rows = _with_replaced(rows, target, _patched(target, entry, place, rows))
        elif not may_be_absent(row_id):
            hint = did_you_mean(row_id, [row.id for row in walk(rows)]) or " To add a row, put it under insert."
            raise place.at("id").error(f"no row has the id '{row_id}'.{hint}")
    check_ids(rows)
    return rows


def _patched(row: Row, entry: dict[str, Any], place: Origin, rows: list[Row]) -> Row:
    if "insert" in entry:
        if not row.group:
            hint = did_you_mean(row.id, [other.id for other in walk(rows) if other.group])
            raise place.at("id").error(f"'{row.id}' is not a group; leave out the id to insert at the end.{hint}")
        children = [*row.children, *read_rows(entry["insert"], place.at("insert"))]
        return replace(row, config=children, origins={"config": row.origin, **row.origins})
    if entry.get("name", row.name) != row.name:
        raise place.at("name").error(
            f"the row '{row.id}' is named '{row.name}', and a patch cannot change that. Disable it and insert another."
        )
    return row.changed({key: value for key, value in entry.items() if key not in ("id", "name")}, place)


def _with_replaced(rows: list[Row], old: Row, new: Row) -> list[Row]:
    def visit(row: Row) -> Row:
        if row is old:
            return new
        return replace(row, config=_with_replaced(row.children, old, new)) if row.group else row

    return [visit(row) for row in rows]


def dump(rows: list[Row]) -> str:
    """The rows as YAML, with expressions unevaluated and a comment on each layer that set something."""
    return "\n".join(_dump_lines(rows))


def _dump_lines(rows: list[Row]) -> Iterator[str]:
    for row in rows:
        for index, key in enumerate(key for key in Fields.__struct_fields__ if key in row.origins):
            origin = row.origins[key]
            is_news = index == 0 or origin.document is not row.origin.document
            comment = f"  # {origin.label}" if is_news else ""
            value = "" if key == "config" and row.children else f" {_flow(getattr(row, key))}"
            yield f"{'  ' if index else '- '}{key}:{value}{comment}"
        yield from (f"    {line}" for line in _dump_lines(row.children))


def _flow(value: object) -> str:
    if isinstance(value, Expression):
        return f"!expr {json.dumps(value.source, ensure_ascii=False)}"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"(?i)(?!true$|false$|null$)\.{0,2}[a-z/][\w./-]*", value):
        return value
    return json.dumps(value, ensure_ascii=False)
