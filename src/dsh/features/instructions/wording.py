"""Instruction files as the model gets them: each text once, and within a limit."""

from collections.abc import Iterator

import msgspec

from dsh.core.session import Session
from dsh.features.instructions.sources import Source

_PREAMBLE = "Follow these instruction files. A later one overrides an earlier one, and the user overrides them all."


class Told(msgspec.Struct, frozen=True):
    text: str = ""
    warnings: list[str] = []

    @classmethod
    def of(cls, found: list[Source], limit: int) -> "Told":
        kept = _within(_distinct(found), limit)
        return cls(_worded(kept), list(_warnings(found, kept, limit)))

    def warn(self, session: Session, earlier: "Told | None") -> None:
        for warning in self.warnings:
            if not earlier or warning not in earlier.warnings:
                session.notice(warning)


def _distinct(sources: list[Source]) -> list[Source]:
    first: dict[str, Source] = {}
    for source in sources:
        if source.text:
            first.setdefault(source.text, source)
    return list(first.values())


def _within(sources: list[Source], room: int) -> list[Source]:
    """The largest files are cut, so that one of them cannot crowd out the rest."""
    sizes = sorted(len(source.text.encode()) for source in sources)
    while sizes and sizes[0] * len(sizes) <= room:
        room -= sizes.pop(0)
    if not sizes:
        return sources
    share = room // len(sizes)
    return [
        Source(source.path, data[:share].decode(errors="ignore"), whole=False) if len(data) > share else source
        for source, data in ((source, source.text.encode()) for source in sources)
    ]


def _worded(sources: list[Source]) -> str:
    def block(source: Source) -> str:
        cut = "" if source.whole else "[Cut here. Read the rest.]\n"
        return f'<file path="{source.path}">\n{source.text}\n{cut}</file>'

    return "\n\n".join([_PREAMBLE, *map(block, sources)]) if sources else ""


def _warnings(found: list[Source], kept: list[Source], limit: int) -> Iterator[str]:
    for source in found:
        if source.problem:
            yield f"{source.path} was not loaded: {source.problem}."
        elif "\ufffd" in source.text:
            yield f"{source.path} has characters that could not be read. Save it as UTF-8."
    for source in kept:
        if not source.whole:
            yield f"Only the start of {source.path} was loaded: instruction files may total {limit} bytes."
