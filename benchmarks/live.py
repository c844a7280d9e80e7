"""A dsh that stays open: hot reload, 1,000 reloads and swaps, and 100 subagents.

python benchmarks/live.py
"""

import asyncio
import gc
import multiprocessing
import os
import statistics
import tempfile
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from multiprocessing.connection import Connection
from pathlib import Path

from msgspec.structs import replace

from cordis.loader import LOADER
from dsh.core.agent import AGENTS, finished
from dsh.core.session.events import ASSISTANT_CHUNK, NOTICE
from dsh.launch import Host
from dsh.launch.boot import boot
from dsh.launch.home import open_home
from dsh.launch.profiles import Profiles
from dsh.testing import ScriptedModel, Step
from dsh.testing.booted import Booted

CHILDREN = 100
START_CHILD = ("subagent", {"description": "Work", "prompt": "[[child]]", "run_in_background": True})
SCRIPTS = {
    "echo": [Step(calls=[("bash", {"command": "echo ran"})]), Step(text="Done.")],
    "parent": [Step(calls=[START_CHILD] * CHILDREN), Step(text="Started.")],
    "child": [Step(calls=[("read", {"file_path": "."})]), Step(text="Working. " * 50, faults=["stall"] * CHILDREN)],
}


def serve(pipe: Connection) -> None:
    """In a process of its own, so that its threads and memory are not counted."""
    with ScriptedModel(SCRIPTS) as model:
        pipe.send(model.url)
        pipe.recv()


@asynccontextmanager
async def running(url: str, profile: str) -> AsyncIterator[tuple[Booted, Path]]:
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as unused:
        env = {"PATH": os.environ["PATH"], "HOME": folder, "DEEPSEEK_API_KEY": "sk-scripted", "DEEPSEEK_BASE_URL": url}
        (workspace := Path(folder, "workspace")).mkdir()
        home = open_home(env)
        async with boot(Host(home, workspace, env, profile, []), lambda: Profiles(home).compose(profile)) as ctx:
            yield Booted(ctx, unused, workspace), home


def megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def census(app: Booted) -> str:
    gc.collect()
    listeners = sum(len(app.ctx.bus.listeners(name)) for name in app.ctx.bus.events())
    children = sum(len(path.read_text().split()) for path in Path("/proc/self/task").glob("*/children"))
    return (
        f"{listeners} listeners, {len(asyncio.all_tasks())} tasks, {threading.active_count()} threads, "
        f"{len(os.listdir('/proc/self/fd'))} descriptors, {children} child processes, {megabytes():.1f} MB"
    )


async def subagents(url: str) -> None:
    async with running(url, "base") as (app, _):
        parent, start = await app.agent(), time.perf_counter()
        parent.followup("[[parent]]")
        while (
            sum(each.session.last(ASSISTANT_CHUNK) is not None for each in app[AGENTS] if each is not parent) < CHILDREN
        ):
            await app.expect(ASSISTANT_CHUNK)
        print(f"{CHILDREN} subagents streaming after {time.perf_counter() - start:.2f} s, in {megabytes():.0f} MB")
        start = time.perf_counter()
        parent.cancel()
        await finished(parent)
        print(f"cancelled in {time.perf_counter() - start:.2f} s; agents left: {len(list(app[AGENTS]))}")


async def reload_latency(url: str) -> None:
    async with running(url, "live") as (app, home):
        await app.agent()
        taken = []
        for number in range(21):
            notice, start = app.expect(NOTICE), time.perf_counter()
            (home / "mine.py").write_text(f"def apply(ctx):\n    version = {number}\n")
            (home / "cordis.patch.yml").write_text("[{insert: [{id: mine, name: ./mine.py}]}]")
            await notice
            taken.append((time.perf_counter() - start) * 1000)
            await asyncio.sleep(number * 0.002)
        print(f"from save to reloaded: median {statistics.median(taken):.0f} ms, worst {max(taken):.0f} ms")


async def churn(url: str) -> None:
    async with running(url, "base") as (app, _):
        loader, agent = app[LOADER], await app.agent()
        sandboxed = loader.rows
        local = [replace(row, name="dsh.world.shell.local") if row.id == "shell" else row for row in sandboxed]
        for number in range(1, 1101):
            await loader.mounts["tools"].fiber.restart()
            await loader.reload(local if number % 2 else sandboxed)
            if number % 20 == 0:
                agent.followup("[[echo]]")
                await agent.idle()
            if number in (100, 1100):
                print(f"after {number} reloads of all tools and swaps of the shell: {census(app)}")


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=[theirs], daemon=True)
    server.start()
    url = ours.recv()
    for measure in (subagents, reload_latency, churn):
        asyncio.run(measure(url))
    ours.send(None)


if __name__ == "__main__":
    main()
