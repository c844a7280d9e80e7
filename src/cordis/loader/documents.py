"""YAML files as plain data that remembers its lines. Scalars follow YAML 1.2, so `no` is text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from cordis.config import convert
from cordis.errors import ConfigError
from cordis.loader.expressions import Expression

T = TypeVar("T")

MAX_BYTES = 4 << 20
MAX_DEPTH = 64
#: Counted with aliases expanded.
MAX_VALUES = 500_000

#: The keys and indexes that lead to a value.
KeyPath = tuple[str | int, ...]

_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<based>0x[0-9a-fA-F]{1,99}|0o[0-7]{1,99})|(?P<whole>[-+]?[0-9]{1,99})"
    r"|[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
)


class Document:
    """A parsed file. Every mistake is a `ConfigError` that starts with the file and the line."""

    def __init__(self, path: Path, source: bytes, layer: str = "") -> None:
        self.path = path
        self.source = source
        #: What this file is to the user, such as "bundle base".
        self.layer = layer
        self._lines: dict[KeyPath, int] = {}
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0
        self.value = self._parse(source)

    @classmethod
    def read(cls, path: Path, layer: str = "") -> Document:
        try:
            with path.open("rb") as file:
                return cls(path, file.read(MAX_BYTES + 1), layer)
        except OSError as error:
            raise ConfigError(f"{path}: cannot be read: {error.strerror}.") from None

    def at(self, *path: str | int) -> Origin:
        return Origin(self, path)

    def line(self, path: KeyPath) -> int:
        """The line of the deepest part of `path` that is in the file."""
        prefixes = (path[:length] for length in range(len(path), -1, -1))
        return next((self._lines[prefix] for prefix in prefixes if prefix in self._lines), 1)

    def _parse(self, source: bytes) -> Any:
        if len(source) > MAX_BYTES:
            raise ConfigError(f"{self.path}: larger than the limit of {MAX_BYTES >> 20} MB.")
        events = yaml.parse(source, yaml.CBaseLoader)
        try:
            starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
            documents = [(start, self._value(next(events), events, ())) for start in starts]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            within = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
            raise ConfigError(f"{self.path}:{line}: not valid YAML: {error.problem}{within}.") from None
        except yaml.reader.ReaderError as error:
            line = source.count(b"\n", 0, error.position) + 1
            raise ConfigError(f"{self.path}:{line}: {error.reason}. Save the file as UTF-8 text.") from None
        documents = [(start, value) for start, value in documents if value is not None]
        if len(documents) > 1:
            raise self._error(documents[1][0], "a second YAML document begins here; remove the `---`.")
        return documents[0][1] if documents else None

    def _value(self, event: Any, events: Iterator[Any], path: KeyPath) -> Any:
        self._lines.setdefault(path, _line(event))
        before = self._values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no earlier anchor; quote text that starts with *.")
            value, size = self._anchors[event.anchor]
            self._count(event, size, path)
            return value
        self._count(event, 1, path)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif event.tag:
            raise self._error(event, f"the tag {event.tag} cannot be put on a list or a mapping; quote its text.")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                value.append(self._value(item, events, (*path, len(value))))
        else:
            value = self._mapping(events, path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _mapping(self, events: Iterator[Any], path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        while not isinstance(key := next(events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key must be plain text; quote text that starts with {.")
            place = (*path, key.value)
            if key.value in mapping:
                raise self._error(key, f"the key '{key.value}' is already set on line {self.line(place)}.")
            self._lines[place] = _line(key)
            mapping[key.value] = self._value(next(events), events, place)
        return mapping

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        text = event.value
        if event.tag == "!expr":
            return Expression(text)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._error(event, f"unknown tag {event.tag}; the only one here is !expr.")
        if event.tag or event.style:
            return text
        if number := _NUMBER.fullmatch(text):
            return int(text, 0) if number["based"] else int(text) if number["whole"] else float(text)
        return _CONSTANTS.get(text, text)

    def _count(self, event: Any, values: int, path: KeyPath) -> None:
        self._values += values
        if len(path) > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._error(event, f"past the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values.")

    def _error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self.path}:{_line(event)}: {message}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class Origin(msgspec.Struct, frozen=True):
    """A place in a document."""

    document: Document
    path: KeyPath = ()

    def __str__(self) -> str:
        return f"{self.document.path}:{self.document.line(self.path)}"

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
