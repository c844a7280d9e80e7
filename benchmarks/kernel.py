"""The kernel's costs as plugins grow from 100 to 10,000, beside pluggy and npm's @deepseek-ai/cordis.

python benchmarks/kernel.py      # the npm package is installed into a temporary folder, if npm is there
"""

import asyncio
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pluggy

from cordis import Context, Emit, Key, Plugin

SIZES = (100, 1_000, 10_000)
PING, SHARED = Emit[int]("ping"), Key[object]("shared")
#: Microseconds: to mount a plugin, to call a listener, to unload a plugin.
Costs = tuple[float, float, float]

ORIGINAL = """
import { Context } from '@deepseek-ai/cordis'
const size = +process.argv[2], rounds = Math.floor(1e6 / size), root = new Context()
root.provide('shared', {})
const t0 = performance.now()
const plugin = () => ({ inject: ['shared'], apply(ctx) { ctx.on('ping', () => {}) } })
const fibers = Array.from({ length: size }, () => root.plugin(plugin()))
await Promise.all(fibers)
const t1 = performance.now()
for (let i = 0; i < rounds; i++) root.emit('ping', i)
const t2 = performance.now()
await Promise.all(fibers.map((fiber) => fiber.dispose()))
const costs = [(t1 - t0) / size, (t2 - t1) / size / rounds, (performance.now() - t2) / size]
console.log(JSON.stringify(costs.map((ms) => ms * 1000)))
"""


def costs(stamps: list[float], size: int, rounds: int) -> Costs:
    start, mounted, called, unloaded = (stamp * 1e6 for stamp in stamps)
    return (mounted - start) / size, (called - mounted) / size / rounds, (unloaded - called) / size


async def ours(size: int) -> Costs:
    root, rounds, stamps = Context(), 1_000_000 // size, [time.perf_counter()]
    root.provide(SHARED, object())
    for _ in range(size):
        root.plugin(Plugin(lambda ctx: ctx.on(PING, lambda number: None), inject=[SHARED]))
    await root.settle()
    stamps.append(time.perf_counter())
    for number in range(rounds):
        root.emit(PING, number)
    stamps.append(time.perf_counter())
    await root.fiber.dispose()
    return costs([*stamps, time.perf_counter()], size, rounds)


def with_pluggy(size: int) -> Costs:
    class Listener:
        @pluggy.HookimplMarker("bench")
        def ping(self, number: int) -> None: ...

    manager, rounds, stamps = pluggy.PluginManager("bench"), 1_000_000 // size, [time.perf_counter()]
    plugins = [Listener() for _ in range(size)]
    for plugin in plugins:
        manager.register(plugin)
    stamps.append(time.perf_counter())
    for number in range(rounds):
        manager.hook.ping(number=number)
    stamps.append(time.perf_counter())
    for plugin in plugins:
        manager.unregister(plugin)
    return costs([*stamps, time.perf_counter()], size, rounds)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runners = {"cordis (this)": lambda size: asyncio.run(ours(size)), "pluggy": with_pluggy}
        if shutil.which("npm"):
            Path(folder, "bench.mjs").write_text(ORIGINAL)
            install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, "@deepseek-ai/cordis"]
            subprocess.run(install, check=True)
            runners["cordis (npm)"] = lambda size: json.loads(
                subprocess.check_output(["node", f"{folder}/bench.mjs", str(size)])
            )
        print(f"{'µs for each plugin':20}{'plugins':>8}{'mount':>10}{'dispatch':>10}{'unload':>10}")
        for name, run in runners.items():
            for size in SIZES:
                print(f"{name:20}{size:8}" + "".join(f"{cost:10.2f}" for cost in run(size)))


if __name__ == "__main__":
    main()
