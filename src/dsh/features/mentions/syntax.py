"""Picking mentions out of a prompt."""

import re
from collections.abc import Iterator

import msgspec

_ENDS = r"\s`\"\u3001\u3002\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"  # With Chinese punctuation.
_LINES = r"(?:#L?|:)(\d{1,9})(?:-L?(\d{1,9}))?"
_TOKEN = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*`"  # Code is passed over.
    r"|(?<![A-Za-z0-9_.+/@\\-])@"
    rf"""(?:(?P<quote>["'])(?P<quoted>[^\n]{{1,1000}}?)(?P=quote)(?P<lines>{_LINES})?"""
    rf"|(?P<bare>(?:\\ |[^{_ENDS}]){{1,1000}}+)(?!\s+(?:async def|def|class) \w+[(:]))",
    re.DOTALL,
)


class Mention(msgspec.Struct, frozen=True):
    #: The ways to read it, since punctuation after a path could be a part of its name.
    paths: tuple[str, ...]
    first: int | None = None
    last: int | None = None
    #: It cannot be meant as a handle, a package or a decorator.
    certain: bool = False


def mentions(prompt: str) -> Iterator[Mention]:
    for token in _TOKEN.finditer(prompt):
        if token["quoted"]:
            yield Mention((token["quoted"],), *_range(re.match(_LINES, token["lines"] or "")), certain=True)
        elif token["bare"]:
            whole = token["bare"].replace("\\ ", " ")
            trimmed = whole.rstrip(".,;:!?)]}>'").removesuffix("'s")
            lines = re.search(rf"{_LINES}$", trimmed)
            if path := trimmed[: lines.start()] if lines else trimmed:
                certain = bool(re.match(r"[.~]*/|.*/.*\.[A-Za-z]\w*$", path))
                yield Mention(tuple(dict.fromkeys([path, whole])), *_range(lines), certain=certain)


def written(path: str) -> str:
    """A path as it has to stand after `@`."""
    if not re.search(rf"[{_ENDS}]", path):
        return path
    return f"'{path}'" if '"' in path else f'"{path}"'


def _range(lines: re.Match[str] | None) -> tuple[int | None, int | None]:
    if not lines:
        return None, None
    first, last = sorted(max(int(number), 1) for number in (lines[1], lines[2] or lines[1]))
    return first, last
