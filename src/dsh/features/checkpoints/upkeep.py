"""Keeping the stores bounded. A snapshot's ref is `refs/tags/TIME-BYTES-LIST`: when, how much it added, its list."""

import time
from contextlib import suppress
from posixpath import dirname

from dsh.features.checkpoints.config import MB
from dsh.features.checkpoints.store import Store

_DAY = 86_400
#: Younger files may belong to a snapshot that another process is taking.
_GRACE_SECONDS = 900


async def pressure(store: Store) -> float:
    """From 1 on, a tidy is due."""
    mark = await store.fs.stat(f"{store.folder}/tidied")
    since = [ref for ref in await _refs(store) if not mark or _time_of(ref) > mark.modified]
    added = sum(int(ref.split("-")[1]) for ref in since)
    age = time.time() - _time_of(since[0]) if since else 0
    config = store.config
    return max(5 * len(since) / config.keep_snapshots, 4 * added / (config.max_store_mb * MB), min(age / _DAY, 1))


async def tidy(store: Store) -> None:
    """Drop the oldest snapshots until the store is within its limits. The latest two always stay."""
    config, fs, started = store.config, store.fs, time.time()
    refs = await _refs(store)
    recent = sum(_time_of(ref) > started - config.keep_days * _DAY for ref in refs)
    keep = max(min(recent, config.keep_snapshots), 2)
    while True:
        for ref in refs[:-keep]:
            await fs.remove(f"{store.folder}/refs/tags/{ref}")
        refs = refs[-keep:]
        await store.git("-c", "repack.writeBitmaps=false", "repack", "-a", "-d", "-q", "-n", "--threads=1")
        counts = dict(line.split(b": ") for line in (await store.git("count-objects", "-v")).splitlines())
        if int(counts[b"size-pack"]) * 1024 <= config.max_store_mb * MB or keep == 2:
            break
        keep = max(keep // 2, 2)
    await store.git("prune", f"--expire={_GRACE_SECONDS}.seconds.ago")

    lists = {ref.split("-")[2] for ref in await _refs(store)}
    spare = [name for name in await fs.entries(store.folder) if name.startswith("busy-")]
    with suppress(FileNotFoundError):
        spare += [f"left-out/{name}" for name in await fs.entries(f"{store.folder}/left-out") if name not in lists]
    for path in (f"{store.folder}/{name}" for name in spare):
        if (stat := await fs.stat(path)) and stat.modified < started - _GRACE_SECONDS:
            await fs.remove(path)
    await fs.write(f"{store.folder}/tidied", b"")


async def remove_unused(store: Store) -> None:
    """The stores of other workspaces, once all of their snapshots are too old."""
    root, fs = dirname(store.folder), store.fs
    for folder in {f"{root}/{name}" for name in await fs.entries(root)} - {store.folder}:
        # Each snapshot renames the index, which counts as a change to the folder.
        if (stat := await fs.stat(folder)) and stat.modified < time.time() - store.config.keep_days * _DAY:
            await fs.remove(folder)


async def _refs(store: Store) -> list[str]:
    return sorted(name for name in await store.fs.entries(f"{store.folder}/refs/tags") if name[0].isdigit())


def _time_of(ref: str) -> float:
    return int(ref.partition("-")[0]) / 1e9
