"""Changing a YAML file that people also edit: locked, atomic, and with their comments kept. This blocks."""

import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock
from ruamel.yaml import YAML

from cordis.errors import ConfigError
from cordis.loader.documents import Document
from cordis.loader.tree import RowChange


def edit(path: Path, change: Callable[[Any], Any], check: Callable[[Document], object] = lambda new: None) -> None:
    """Replace the file's data, which is `None` if it has none, with `change(data)`.

    Raises `ConfigError`, and leaves the file as it is, if it does not parse or `check` refuses the result.
    """
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            old = path.read_bytes() if path.exists() else b""
            new = _changed(old, Document(path, old).value is None, change)
            check(Document(path, new))
            _replace(path, new)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}.") from None


def preview(path: Path, change: Callable[[Any], Any]) -> bytes:
    """What `edit` would write."""
    old = Document.read(path) if path.exists() else Document(path, b"")
    return _changed(old.source, old.value is None, change)


def record(path: Path, change: RowChange) -> None:
    if change.row.id:
        edit(path, lambda data: with_field(data, change.row.id, change.field, change.value))


def with_field(data: Any, row_id: str, field: str, value: object) -> Any:
    """Set a field on the last entry for the row in a list of rows or a patch; or add a patch entry that sets it."""
    data = data or []
    if matches := [entry for entry in _entries(data) if entry.get("id") == row_id and "insert" not in entry]:
        matches[-1][field] = value
    else:
        data.append({"id": row_id, field: value})
    return data


def _entries(data: Any) -> Iterator[Any]:
    for entry in data or ():
        yield entry
        yield from _entries(entry.get("config") if entry.get("group") else entry.get("insert"))


def _changed(source: bytes, is_empty: bool, change: Callable[[Any], Any]) -> bytes:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096
    output = io.BytesIO()
    if is_empty:  # The file's comments have no data to hang on.
        output.writelines(line + b"\n" for line in source.splitlines() if b"#" in line)
    yaml.dump(change(None if is_empty else yaml.load(source)), output)
    return output.getvalue()


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{path.name}.new")
    mode = path.stat().st_mode & 0o777 if path.exists() else 0o600
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
