"""From YAML to plain data and the line of each value. Scalars follow YAML 1.2, so `no` is text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from cordis.errors import ConfigError
from cordis.loader.documents import MAX_BYTES
from cordis.loader.expressions import Expression

#: These and `MAX_BYTES` are counted with aliases expanded.
MAX_DEPTH, MAX_VALUES = 64, 500_000

#: The keys and indexes that lead to a value.
KeyPath = tuple[str | int, ...]

_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_HINTS = {
    rb"(?m)^ *\t": "Indent with spaces, not tabs.",
    rb"\xc2\xa0": "Replace the no-break space with an ordinary one.",
    rb"```": "Remove the ``` lines.",
}
_NUMBER = re.compile(
    r"(?P<based>0x[0-9a-fA-F]{1,99}|0o[0-7]{1,99})|(?P<whole>[-+]?[0-9]{1,99})"
    r"|[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
)


class Parser:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[KeyPath, int] = {}
        #: Each with the values, characters and levels that it holds.
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._values = self._characters = self._deepest = 0

    def parse(self, source: bytes) -> Any:
        events = yaml.parse(source, yaml.CBaseLoader)
        try:
            starts = (event for event in events if isinstance(event, yaml.DocumentStartEvent))
            documents = [(start, self._value(next(events), events, ())) for start in starts]
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            within = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
            raise ConfigError(
                f"{self.path}:{line}: not valid YAML: {error.problem}{within}.{_hint(source, line)}"
            ) from None
        except yaml.reader.ReaderError as error:
            line = source.count(b"\n", 0, error.position) + 1
            raise ConfigError(f"{self.path}:{line}: {error.reason}. Save the file as UTF-8 text.") from None
        documents = [(start, value) for start, value in documents if value is not None]
        if len(documents) > 1:
            raise self._error(documents[1][0], "a second YAML document begins here; remove the `---`.")
        return documents[0][1] if documents else None

    def _value(self, event: Any, events: Iterator[Any], path: KeyPath) -> Any:
        self.lines.setdefault(path, _line(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no earlier anchor; quote text that starts with *.")
            value, values, characters, levels = self._anchors[event.anchor]
            self._count(event, values, characters, len(path) + levels)
            return value
        # The counts so far, from which to work out what an anchor here holds.
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), len(path))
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
            held = self._values - values, self._characters - characters, self._deepest - len(path)
            self._anchors[event.anchor] = value, *held
        self._deepest = max(self._deepest, deepest)
        return value

    def _mapping(self, events: Iterator[Any], path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        while not isinstance(key := next(events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                raise self._error(key, "a key must be plain text; quote text that starts with {.")
            place = (*path, key.value)
            if key.value in mapping:
                raise self._error(key, f"the key '{key.value}' is already set on line {self.lines[place]}.")
            self.lines[place] = _line(key)
            self._characters += len(key.value)
            mapping[key.value] = self._value(next(events), events, place)
            if key.value == "<<" and not key.style:
                inherited = self._merged(key, mapping.pop("<<")) | inherited
        return inherited | mapping if inherited else mapping

    def _merged(self, key: Any, value: Any) -> dict[str, Any]:
        """Of several mappings, the first to set a key holds."""
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._error(key, "<< takes a mapping, or a list of them.")
        return {name: item for source in reversed(sources) for name, item in source.items()}

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        text = event.value
        if event.tag == "!expr":
            return Expression(text)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._error(event, f"unknown tag {event.tag}; the only one here is !expr.")
        if event.tag or event.style:
            return text
        if number := _NUMBER.fullmatch(text):
            if number["based"]:
                return int(text, 0)
            return int(text) if number["whole"] else float(text)
        return _CONSTANTS.get(text, text)

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise self._error(event, f"past the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values.")
        if self._characters > MAX_BYTES:
            raise self._error(event, f"past the limit of {MAX_BYTES >> 20} MB, with its aliases spelt out.")

    def _error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self.path}:{_line(event)}: {message}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _hint(source: bytes, line: int) -> str:
    """What pasting or an editor may have put on a line, or on the one before it."""
    text = b"\n".join(source.split(b"\n")[max(line - 2, 0) : line])
    return next((f" {hint}" for sign, hint in _HINTS.items() if re.search(sign, text)), "")
