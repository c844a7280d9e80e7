"""Unified diffs of bounded size, in time that grows only linearly with the file."""

from collections.abc import Iterator

from dsh.core.data import clean
from dsh.world.fs.text import shared_ends, with_plain_endings

_CONTEXT = 3
#: Only a stretch of up to this many lines goes to difflib, which is quadratic at best.
_REFINED = 100

#: Lines from..to of the old text, and the lines from..to of the new that take their place.
_Change = tuple[int, int, int, int]


def unified(before: str, after: str, budget: int = 20_000) -> str:
    """Hunks of about `budget` characters at most. What is left out is said."""
    before, after = with_plain_endings(before), with_plain_endings(after)
    head, tail = shared_ends(before, after)
    start, stop = head, len(before) - tail
    for _ in range(_CONTEXT + 1):
        start = max(before.rfind("\n", 0, start), 0)
        stop = before.find("\n", stop) + 1 or len(before)
    start += start > 0
    old, new = _lines(before[start:stop]), _lines(after[start : stop + len(after) - len(before)])
    shown, room, width = [], budget, budget // 10
    for line in _hunks(old, new, before.count("\n", 0, start), budget // 10):
        if room <= 0:
            shown.append("\\ More changes are not shown\n")
            break
        shown.append(line if len(line) <= width else f"{line[:width]}… [{len(line) - width} more characters]\n")
        room -= max(len(shown[-1]), 10)
    return str(clean("".join(shown)))


def _lines(text: str) -> list[str]:
    *ended, last = text.split("\n")
    return [*ended, last + "\n\\ No newline at end of file"] if last else ended


def _hunks(old: list[str], new: list[str], skipped: int, enough: int) -> Iterator[str]:
    group: list[_Change] = []
    for change in _changes(old, new):
        if group and (change[0] - group[-1][1] > 2 * _CONTEXT or len(group) > enough):
            yield from _hunk(old, new, group, skipped)
            group = []
        group.append(change)
    if group:
        yield from _hunk(old, new, group, skipped)


def _hunk(old: list[str], new: list[str], group: list[_Change], skipped: int) -> Iterator[str]:
    def span(start: int, stop: int) -> str:
        return f"{skipped + start + (stop > start)},{stop - start}"

    above, below = min(_CONTEXT, group[0][0]), min(_CONTEXT, len(old) - group[-1][1])
    done, stop = group[0][0] - above, group[-1][1] + below
    yield f"@@ -{span(done, stop)} +{span(group[0][2] - above, group[-1][3] + below)} @@\n"
    for old_start, old_stop, new_start, new_stop in group:
        yield from (f" {line}\n" for line in old[done:old_start])
        yield from (f"-{line}\n" for line in old[old_start:old_stop])
        yield from (f"+{line}\n" for line in new[new_start:new_stop])
        done = old_stop
    yield from (f" {line}\n" for line in old[done:stop])


def _changes(old: list[str], new: list[str]) -> Iterator[_Change]:
    i = j = 0
    while i < len(old) or j < len(new):
        if i < len(old) and j < len(new) and old[i] == new[j]:
            i, j = i + 1, j + 1
            continue
        old_stop, new_stop = _rejoin(old, new, i, j)
        sizes = old_stop - i, new_stop - j
        if min(sizes) > 0 and 1 < max(sizes) <= _REFINED:
            import difflib

            for kind, a, b, c, d in difflib.SequenceMatcher(None, old[i:old_stop], new[j:new_stop]).get_opcodes():
                if kind != "equal":
                    yield i + a, i + b, j + c, j + d
        else:
            yield i, old_stop, j, new_stop
        i, j = old_stop, new_stop


def _rejoin(old: list[str], new: list[str], i: int, j: int) -> tuple[int, int]:
    """The nearest place from which three lines agree again. The search costs as much as the lines that it skips."""
    in_old: dict[tuple[str, ...], int] = {}
    in_new: dict[tuple[str, ...], int] = {}
    for ahead in range(min(max(len(old) - i, len(new) - j), 20_000)):
        old_run, new_run = tuple(old[i + ahead : i + ahead + 3]), tuple(new[j + ahead : j + ahead + 3])
        in_old.setdefault(old_run, i + ahead)
        in_new.setdefault(new_run, j + ahead)
        for run in (old_run, new_run):
            if run in in_old and run in in_new:
                return in_old[run], in_new[run]
    return len(old), len(new)
