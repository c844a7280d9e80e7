"""Changing a YAML file that people also edit: locked, atomic, and with their comments kept. This blocks."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from ruamel.yaml import YAML

from cordis.errors import ConfigError, describe
from cordis.files import write_whole
from cordis.loader.documents import Document
from cordis.loader.entries import with_field
from cordis.loader.tree import RowChange

_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def edit(path: Path, change: Callable[[Any], Any], check: Callable[[Document], object] = lambda new: None) -> None:
    """Replace the file's data, which is `None` if it has none, with `change(data)`.

    Raises `ConfigError`, and leaves the file as it is, if it does not parse or `check` refuses the result.
    """
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            old = path.read_bytes() if path.exists() else b""
            new = _changed(Document(path, old), change)
            check(Document(path, new))
            write_whole(path, [new], keep_mode=True)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}.") from None


def preview(path: Path, change: Callable[[Any], Any]) -> bytes:
    """What `edit` would write."""
    return _changed(Document.read_or_empty(path), change)


def record(path: Path, change: RowChange) -> None:
    if change.row.id:
        edit(path, lambda data: with_field(data, change.row.id, change.field, change.value))


def _changed(old: Document, change: Callable[[Any], Any]) -> bytes:
    """It keeps the file's encoding, byte order mark and line ending."""
    codec = _WIDE.get(old.source[:2], "utf-8")
    saved = old.source.decode(codec, "replace")
    mark = "\ufeff" if saved.startswith("\ufeff") else ""
    ending = re.search(r"\r\n?|\n", saved)
    text = re.sub(r"\r\n?", "\n", saved.removeprefix(mark))
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 4096

    def dumped(data: Any) -> bytes:
        output = io.StringIO(newline=ending[0] if ending else "\n")
        output.write(mark)
        if old.value is None:  # The file's comments have no data to hang on.
            output.writelines(f"{line}\n" for line in text.split("\n") if "#" in line)
        yaml.dump(data, output)
        return output.getvalue().encode(codec)

    with _rewriting(old.path):
        if old.value is not None and Document(old.path, dumped(yaml.load(text))).value != old.value:
            raise ValueError("another value in it would change")
        data = None if old.value is None else yaml.load(text)
    data = change(data)
    with _rewriting(old.path):
        return dumped(data)


@contextmanager
def _rewriting(path: Path) -> Iterator[None]:
    """The library that keeps comments reads some text otherwise than we do, and raises errors of many kinds."""
    try:
        yield
    except Exception as error:
        cause = " ".join(describe(error).split())
        raise ConfigError(f"{path}: cannot be rewritten, so make the change by hand. {cause}") from None
