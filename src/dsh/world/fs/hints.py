"""What to show a model whose text was not found. A hint is never applied."""

from collections import Counter

from dsh.core.data import clean
from dsh.world.fs.text import has_strays

_WIDTH = 200
#: How many lines are compared by likeness, which is slow, when none matches apart from whitespace.
_COMPARED = 5000


def near_miss(text: str, wanted: str) -> str:
    """Sentences to follow "not found"."""
    if not wanted.isascii() and has_strays(text):
        return " The file is not valid UTF-8: read and edit it with `encoding`."
    lines, wanted_lines = text.split("\n"), wanted.split("\n")
    places = [_excerpt(lines, wanted_lines, start) for start in _likely_starts(lines, wanted_lines)]
    if not places:
        return " Read it again, and copy the text exactly."
    return str(clean(" The nearest lines, with → for a tab and · for a space:\n" + "\n…\n".join(places)))


def _likely_starts(lines: list[str], wanted: list[str]) -> list[int]:
    squeezed = ["".join(line.split()) for line in lines]
    offsets = {key: offset for offset, line in enumerate(wanted) if (key := "".join(line.split()))}
    if not offsets:
        return []
    # Each line that matches, whitespace aside, votes for where the wanted text would then begin.
    votes = Counter(number - offsets[key] for number, key in enumerate(squeezed) if key in offsets).most_common(3)
    if votes:
        return [start for start, count in votes if count == votes[0][1]]
    longest = max(offsets, key=len)
    if holding := [number for number, key in enumerate(squeezed) if longest in key]:
        return [number - offsets[longest] for number in holding[:3]]

    import difflib

    candidates = [key[:_WIDTH] for key in squeezed[:_COMPARED]]
    close = difflib.get_close_matches(longest[:_WIDTH], candidates, 1)
    return [candidates.index(key) - offsets[longest] for key in close]


def _excerpt(lines: list[str], wanted: list[str], start: int) -> str:
    """A few lines from where the two first differ. The wanted text may begin in the middle of a line."""
    span = range(max(start, 0), min(start + len(wanted), len(lines)))
    differs = next((n for n in span[1:] if lines[n] != wanted[n - start]), span[0])
    first = max(differs - 2, span[0]) if lines[span[0]].endswith(wanted[span[0] - start]) else span[0]
    visible = str.maketrans({"\t": "→", " ": "·", "\xa0": "⍽", "\r": "␍"})
    return "\n".join(
        f"{n + 1}: {lines[n][:_WIDTH].translate(visible)}" + "… [cut]" * (len(lines[n]) > _WIDTH)
        for n in range(first, span.stop)[:8]
    )
