"""YAML files as plain data that remembers its lines."""

from __future__ import annotations

import os
import pickle
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import msgspec

from cordis.config import convert
from cordis.errors import ConfigError

if TYPE_CHECKING:
    from cordis.loader.parser import KeyPath

    Parsed = tuple[Any, dict[KeyPath, int]]

T = TypeVar("T")

MAX_BYTES = 4 << 20
_MEMO_FILES, _MEMO_FILE_BYTES = 100, 50_000


class Memo:
    """Keeps what was parsed in a file that only the user can write. A start then need not import a YAML library."""

    def __init__(self, path: Path) -> None:
        self._path = path
        #: By path: the source, and the pickled result, so that each reader gets its own copy.
        self._known: dict[str, tuple[bytes, bytes]] = {}
        with suppress(Exception):  # It is only a cache.
            self._known = dict(pickle.loads(path.read_bytes()))

    def parse(self, path: Path, source: bytes) -> Parsed:
        if (known := self._known.get(str(path))) and known[0] == source:
            with suppress(Exception):
                value, lines = pickle.loads(known[1])
                return value, lines
        parsed = _parse(path, source)
        if len(source) < _MEMO_FILE_BYTES:
            self._known[str(path)] = source, pickle.dumps(parsed)
            self._known = dict(list(self._known.items())[-_MEMO_FILES:])
            with suppress(OSError):
                self._save()
        return parsed

    def _save(self) -> None:
        """Not with `write_whole`: several processes may save at once, and a cache is not worth waiting for the disk."""
        draft = self._path.with_suffix(f".{os.getpid()}")
        try:
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
            draft.write_bytes(pickle.dumps(self._known))
            draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)


def _parse(path: Path, source: bytes) -> Parsed:
    if len(source) > MAX_BYTES:
        raise ConfigError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB.")
    if not source:
        return None, {}
    from cordis.loader.parser import Parser

    parser = Parser(path)
    return parser.parse(source), parser.lines


class Document:
    """A parsed file. Every mistake is a `ConfigError` that starts with the file and the line."""

    #: A program sets this once, to start faster.
    memo: ClassVar[Memo | None] = None

    def __init__(self, path: Path, source: bytes, layer: str = "", memo: Memo | None = None) -> None:
        self.path = path
        self.source = source
        #: What this file is to the user, such as "bundle base".
        self.layer = layer
        self.value, self._lines = memo.parse(path, source) if memo else _parse(path, source)

    @classmethod
    def read(cls, path: Path, layer: str = "") -> Document:
        try:
            with path.open("rb") as file:
                return cls(path, file.read(MAX_BYTES + 1), layer, cls.memo)
        except OSError as error:
            raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None

    @classmethod
    def read_or_empty(cls, path: Path) -> Document:
        return cls.read(path) if path.exists() else cls(path, b"")

    def at(self, *path: str | int) -> Origin:
        return Origin(self, path)

    def line(self, path: KeyPath) -> int:
        """The line of the deepest part of `path` that is in the file."""
        prefixes = (path[:length] for length in range(len(path), -1, -1))
        return next((self._lines[prefix] for prefix in prefixes if prefix in self._lines), 1)


class Origin(msgspec.Struct, frozen=True):
    """A place in a document."""

    document: Document
    path: tuple[str | int, ...] = ()

    def __str__(self) -> str:
        return f"{self.document.path}:{self.document.line(self.path)}"

    @property
    def label(self) -> str:
        """What to call it to the user: a layer such as "bundle base", or else the file and the line."""
        return self.document.layer or str(self)

    def at(self, *path: str | int) -> Origin:
        return Origin(self.document, (*self.path, *path))

    def error(self, message: str) -> ConfigError:
        return ConfigError(f"{self}: {message}")

    def convert(self, value: object, kind: type[T]) -> T:
        """`value`, which stands here, as a `kind`."""
        try:
            return convert(value, kind)
        except ConfigError as error:
            raise self.at(*error.path).error(str(error)) from None
