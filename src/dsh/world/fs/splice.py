"""Replacing exact text, whatever the line endings, while everything around it stays as it is."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, chain, repeat

from dsh.core.tools import ToolError
from dsh.world.fs.hints import near_miss
from dsh.world.fs.text import Encoding, shared_ends, usual_ending, with_plain_endings


def splice(text: str, old: str, new: str, *, everywhere: bool, encoding: Encoding) -> tuple[str, int]:
    """`text` with `old` replaced by `new`, and how many times. Raises `ToolError` rather than guess."""
    if not old:
        raise ToolError("old_string is empty. Give the text to replace, or use write.", "INVALID_ARGUMENTS")
    # The model is never shown a line's CR, so one that it names and the file holds is meant literally.
    literal = "\r" in old and old in text
    plain = text if literal else with_plain_endings(text)
    if not literal:
        old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if old == new:
        raise ToolError("old_string and new_string are the same.", "INVALID_ARGUMENTS")
    starts = _find(plain, old, everywhere)
    encoding.check(new, text)
    # In GBK and its kin, an ASCII letter or digit can be the second half of a character.
    if old >= "0" and any(start and not plain[start - 1].isascii() for start in starts):
        encoding.require_known(text)
    if plain == text:
        return text.replace(old, new), len(starts)
    return "".join(_keeping_endings(text, starts, old, new)), len(starts)


def _find(plain: str, old: str, everywhere: bool) -> list[int]:
    starts: list[int] = []
    start = plain.find(old)
    while start >= 0 and (everywhere or len(starts) < 6):
        starts.append(start)
        start = plain.find(old, start + (len(old) if everywhere else 1))
    if not starts:
        raise ToolError(f"old_string is not in the file.{near_miss(plain, old)}", "FS_NO_MATCH")
    if len(starts) > 1 and not everywhere:
        lines = ", ".join(str(plain.count("\n", 0, start) + 1) for start in starts[:5]) + ", …" * (len(starts) > 5)
        message = f"old_string matches more than once (lines {lines}). Add surrounding text, or set replace_all."
        raise ToolError(message, "FS_AMBIGUOUS")
    return starts


def _keeping_endings(text: str, starts: list[int], old: str, new: str) -> Iterator[str]:
    """The pieces of the new text. `starts` count each CRLF as one character."""
    past_crlf = list(accumulate(len(piece) + 1 for piece in text.split("\r\n")[:-1]))

    def stored(position: int) -> int:
        return position + bisect_left(past_crlf, position + 1)

    head, tail = shared_ends(old, new)
    *lines, last = new[head : len(new) - tail].split("\n")
    ending = re.compile("\r?\n" if "\n" in text else "\r")
    usual = local = usual_ending(text)
    done, line_end = 0, -1
    for start in starts:
        if stored(start) > line_end:
            found = ending.search(text, stored(start))
            local, line_end = (found[0], found.start()) if found else (usual, len(text))
        first, stop = stored(start + head), stored(start + len(old) - tail)
        yield text[done:first]
        for line, its_ending in zip(lines, chain(ending.findall(text, first, stop), repeat(local)), strict=False):
            yield line + its_ending
        yield last
        done = stop
    yield text[done:]
