"""Markdown that starts with YAML between two `---` lines. Other people wrote it, so it is read leniently."""

import re
from pathlib import Path

import msgspec

from cordis import ConfigError
from cordis.loader import Document
from dsh.core.data import Json


class Page(msgspec.Struct, frozen=True):
    fields: Json
    body: str
    #: What had to be guessed. Each starts with the file's path; show them to the user.
    warnings: list[str] = []

    def text(self, key: str) -> str:
        """A field as one line. A list, as `argument-hint: [file]` is to YAML, is given as it was written."""
        value = self.fields.get(key)
        if isinstance(value, list):
            value = f"[{', '.join(map(str, value))}]"
        return "" if value is None else " ".join(str(value).split())

    def flag(self, key: str, default: bool = False) -> bool:
        word = self.text(key).lower()
        return word in ("true", "yes", "on", "1") if word else default


def parse(source: bytes | str, path: str) -> Page:
    """Never fails. Bytes are UTF-8, or UTF-16 with a byte order mark. `path` is for the warnings."""
    if isinstance(source, bytes):
        source = source.decode("utf-16" if source.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8", "replace")
    text = re.sub(r"\r\n?", "\n", source.removeprefix("\ufeff"))
    warnings = [f"{path} has characters that could not be read. Save it as UTF-8."] if "\ufffd" in text else []
    if not (opening := re.match(r"\s*---[ \t]*\n", text)):
        return Page({}, text.strip(), warnings)
    rest = text[opening.end() :]
    if not (closing := re.search(r"^---[ \t]*$", rest, re.MULTILINE)):
        return Page({}, text.strip(), [*warnings, f"{path}: its front matter is never closed. End it with `---`."])
    head, body = rest[: closing.start()], rest[closing.end() :].strip()
    try:
        return Page(_strictly("\n" * opening[0].count("\n") + head, path), body, warnings)
    except ConfigError as error:
        return Page(_field_by_field(head, path), body, [*warnings, f"{error} It was read as plain text; quote it."])


def _strictly(head: str, path: str) -> Json:
    fields = Document(Path(path), head.encode(errors="replace")).value or {}
    if not isinstance(fields, dict):
        raise ConfigError(f"{path}: its front matter is not made of `key: value` lines.")
    return fields


def _field_by_field(head: str, path: str) -> Json:
    """A field that is not YAML is the text after its colon. The others keep their meaning."""
    fields: Json = {}
    for entry in re.split(r"^(?=[\w-]+[ \t]*:)", head, flags=re.MULTILINE)[1:]:
        try:
            fields |= _strictly(entry, path)
        except ConfigError:
            key, _, value = entry.partition(":")
            fields[key.strip()] = " ".join(value.split())
    return fields
