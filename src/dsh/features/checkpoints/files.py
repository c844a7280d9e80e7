"""Moving files from one version to another, and showing the difference."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from posixpath import dirname

from dsh.core.ui import DiffCard
from dsh.features.checkpoints import CheckpointError, FileChange
from dsh.features.checkpoints.store import MISSING, UNKNOWN, Store, Version, mode_of
from dsh.world.fs.access import one_line
from dsh.world.fs.diff import unified
from dsh.world.fs.text import Encoding, is_binary

#: Each file's version before and after.
Moves = dict[str, tuple[Version, Version]]

_LINK = "120000"
_KINDS = {"100644": "a file", "100755": "an executable file", _LINK: "a link"}


def listed(moves: Moves) -> list[FileChange]:
    return [
        FileChange(path, "added" if old == MISSING else "deleted" if new == MISSING else "modified")
        for path, (old, new) in moves.items()
    ]


async def diff_cards(store: Store, moves: Moves, mask: Callable[[str], str]) -> list[DiffCard]:
    contents = store.contents([version for pair in moves.values() for version in pair])
    cards = []
    for path, (old, new) in moves.items():
        # Masked before the diff cuts lines, since half of a key would not be recognised.
        stored = await anext(contents), await anext(contents)
        before, after = (mask(Encoding.of(data).shown(data)) for data in stored)
        cards.append(DiffCard(one_line(path), await asyncio.to_thread(_diff, old, new, before, after)))
    return cards


def _diff(old: Version, new: Version, before: str, after: str) -> str:
    if new == UNKNOWN:
        return "\\ No checkpoint covers what this file became\n"
    if is_binary(before) or is_binary(after):
        return "\\ Binary file\n"
    diff = unified(before, after)
    if MISSING in (old, new):
        return diff or "\\ Empty file\n"
    if mode_of(old) != mode_of(new):
        return f"{diff}\\ Was {_KINDS[mode_of(old)]}, and is now {_KINDS[mode_of(new)]}\n"
    return diff or "\\ Only line endings or the encoding differ\n"


async def move(store: Store, moves: Moves) -> dict[str, str]:
    """Gives the reason for each file that could not be moved."""
    fs, root = store.fs, store.workspace
    failed: dict[str, str] = {}
    # Written in place, a file keeps its permissions, owner and hard links.
    in_place = {path: new for path, (old, new) in moves.items() if mode_of(old) == mode_of(new) != _LINK}
    created = {path: new for path, (_, new) in moves.items() if new != MISSING and path not in in_place}
    removed = [path for path, (old, _) in moves.items() if old != MISSING and path not in in_place]

    for path in removed:
        try:
            if (stat := await fs.stat(f"{root}/{path}")) and stat.kind != "directory":
                await fs.remove(f"{root}/{path}")
        except OSError as error:
            failed[path] = error.strerror or str(error)
    await _remove_empty_folders(store, removed)

    contents = store.contents(list(in_place.values()))
    for path in in_place:
        data = await anext(contents)
        try:
            await fs.write(f"{root}/{path}", data)
        except OSError as error:
            failed[path] = error.strerror or str(error)

    for path in created:
        if path not in failed and await _is_obstructed(store, path):
            failed[path] = "something else is in its place"
    if created := {path: new for path, new in created.items() if path not in failed}:
        try:
            await store.create_files(created)
        except CheckpointError as error:
            failed |= {path: str(error) for path in created if not await fs.stat(f"{root}/{path}")}
    return failed


async def _remove_empty_folders(store: Store, removed: list[str]) -> None:
    for folder in sorted({dirname(path) for path in removed}, reverse=True):
        with suppress(OSError):
            while folder and not await store.fs.entries(f"{store.workspace}/{folder}"):
                await store.fs.remove(f"{store.workspace}/{folder}")
                folder = dirname(folder)


async def _is_obstructed(store: Store, path: str) -> bool:
    """By anything at the path, or by a file or a link where one of its folders would be."""
    with suppress(OSError):
        above = path
        while above and not (stat := await store.fs.stat(f"{store.workspace}/{above}")):
            above = dirname(above)
        return bool(above and stat and (above == path or stat.kind != "directory"))
    return True
