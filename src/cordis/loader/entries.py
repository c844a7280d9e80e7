"""The entries of a patch, or of a list of rows, as they stand in the file. The changes are for `editing.edit`.

A file may be broken, and is mended through these functions, so they pass over whatever is not an entry.
"""

from collections.abc import Collection, Iterator
from typing import Any

Entry = dict[str, Any]


def all_entries(data: Any) -> Iterator[Entry]:
    """Each entry, before those that it inserts or groups."""
    for entry in data if isinstance(data, list) else ():
        if isinstance(entry, dict):
            yield entry
            yield from all_entries(_children(entry))


def entries_for(data: Any, row_id: str) -> list[Entry]:
    return [entry for entry in all_entries(data) if entry.get("id") == row_id]


def with_entry(data: Any, entry: Entry) -> Any:
    data = data or []
    data.append(entry)  # In place, since the list holds the file's comments.
    return data


def with_field(data: Any, row_id: str, field: str, value: object) -> Any:
    """Set a field on the last entry for the row; or add a patch entry that sets it."""
    if matches := [entry for entry in entries_for(data, row_id) if "insert" not in entry]:
        matches[-1][field] = value
        return data
    return with_entry(data, {"id": row_id, field: value})


def without_rows(data: Any, row_ids: Collection[str]) -> Any:
    """Drop every entry for the rows, and any `insert` that is left empty."""
    if isinstance(data, list):
        for index, entry in reversed(list(enumerate(data))):
            if isinstance(entry, dict):
                without_rows(_children(entry), row_ids)
                if entry.get("id") in row_ids or entry.get("insert") == []:
                    del data[index]
    return data


def _children(entry: Entry) -> Any:
    return entry.get("config") if entry.get("group") else entry.get("insert")
