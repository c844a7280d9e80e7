"""Completing a mention: what the named folder holds, then the workspace's files whose path holds the text."""

import asyncio
import heapq
import time
from contextlib import aclosing, suppress
from itertools import islice

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.tools import ToolError
from dsh.features.mentions.syntax import written
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.fs.access import Files, computed
from dsh.world.search import SEARCH, Scope

_MAX_INDEXED = 300_000
#: Seconds for which the list of files serves further keystrokes.
_FRESH = 15


async def complete(ctx: Context, agent: Agent, prefix: str, limit: int) -> list[str]:
    files = Files(ctx[FS], await ctx[SANDBOX].policy(agent))
    prefix = prefix.strip("\"'")
    folder, slash, start = prefix.rpartition("/")
    found: list[str] = []
    with suppress(ToolError):
        names = await files.names(await files.resolve(folder + slash or "."))
        fitting = (name for name in names if name.lower().startswith(start.lower()) and (start or name[0] != "."))
        found = [folder + slash + name for name in islice(fitting, limit)]
    if start and len(found) < limit and not prefix.startswith(("/", "~", "../")):
        paths = await _index(ctx, agent, files)
        best = await computed(len(paths) * 10, lambda: _best(paths, prefix.lower(), limit * 5))
        found += [path for path in best if not files.policy.hides(f"{files.policy.workspace}/{path}")]
    return [written(path) for path in dict.fromkeys(found) if path.isprintable()][:limit]


def _best(paths: list[str], text: str, count: int) -> list[str]:
    def rank(path: str) -> tuple[bool, bool, int, str]:
        name = path.rpartition("/")[2].lower()
        return not name.startswith(text), text not in name, len(path), path

    return heapq.nsmallest(count, [path for path in paths if text in path.lower()], key=rank)


async def _index(ctx: Context, agent: Agent, files: Files) -> list[str]:
    """The listing outlives the keystroke that began it, which the next one may cancel."""

    async def listed() -> list[str]:
        paths: list[str] = []
        if search := ctx.get(SEARCH):
            with suppress(ToolError):
                async with aclosing(search.files(Scope(files.policy.workspace, files.policy))) as batches:
                    async for batch in batches:
                        paths += batch
                        if len(paths) >= _MAX_INDEXED:
                            break
        return paths

    known: tuple[float, asyncio.Task[list[str]]] | None = agent.cache.get("mentions/index")
    if not known or (known[1].done() and time.monotonic() > known[0]):
        known = agent.cache["mentions/index"] = time.monotonic() + _FRESH, agent.ctx.spawn(listed(), "file index")
    return await asyncio.shield(known[1])
