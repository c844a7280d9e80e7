"""`dsh web` for a long time: does it grow, and does any page lose or double an event?

python benchmarks/soak.py [--minutes 30] [--sessions 20] [--pause 30]    (Linux: it reads /proc)

Each session has a client that speaks the page's protocol. Turns stream, run commands and ask for approval, while pages
reload, sockets drop and plugins are reloaded. After every turn, what the client shows has to equal the log. A session
is replaced after some turns, so that the load is steady and any growth is a leak.

RSS includes what the allocators hold in reserve. What is alive is counted inside the server, after a collection:
Python's small blocks, the bytes that malloc has handed out (which needs glibc), and the sessions in memory.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import aiohttp

from dsh.testing.model import ScriptedModel, Step

TURNS_IN_A_SESSION = 10
PLUGIN = """
from dsh.core.session.events import TOOL_CALL
from dsh.core.ui.slots import SLOTS, Panel
inject = [SLOTS]
def apply(ctx):
    ctx[SLOTS].add(ctx, Panel("status", "version", lambda tab: "version {}", follows=[TOOL_CALL]))
"""
GAUGE = """
import asyncio, ctypes, gc, signal, sys, weakref
from dsh.core.agent import AGENT_CREATED
sessions = weakref.WeakSet()
class Mallinfo(ctypes.Structure):
    _fields_ = [(f"field{number}", ctypes.c_size_t) for number in range(10)]
(mallinfo := ctypes.CDLL(None).mallinfo2).restype = Mallinfo
def report():
    gc.collect()
    blocks, heap = sys.getallocatedblocks(), mallinfo()
    mapped, in_use = heap.field4, heap.field7
    print(f"{blocks:8} {(mapped + in_use) / 2**20:10.1f} {len(sessions):9}", flush=True)
def apply(ctx):
    asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, report)
    ctx.on(AGENT_CREATED, lambda agent: sessions.add(agent.session))
"""
PATCH = """
- insert: [{{id: version, name: ./version.py}}, {{id: gauge, name: ./gauge.py}}]
- {{id: llm-retry, config: {{attempts: {}}}}}
- {{id: panel-conversation, disabled: {}}}
"""
#: Every prompt, reply and output is made of these, each used once.
WORD = re.compile(r"\bw\d+x\b")
counts = Counter()
numbers = itertools.count()


def words(count):
    return " ".join(f"w{next(numbers)}x" for _ in range(count))


class Page:
    """Keeps what `static/ops.js` would: each panel's HTML, and the conversation item by item."""

    def __init__(self, client, link, url):
        self._client, (self._address, _, self._token) = client, link.partition("#token=")
        self.url, self.kept, self.panels, self.items = url, {}, {}, {}
        self._acks, self._changed, self._socket = {}, asyncio.Event(), None

    async def connect(self, *, reload=False):
        await self.hang_up()
        if reload:
            self.kept, self.items = {}, {}
        self.panels = {}
        self._socket = await self._client.ws_connect(f"{self._address}socket", max_msg_size=0)
        await self._socket.send_json({"token": self._token, "url": self.url, "kept": self.kept})
        self._reading = asyncio.create_task(self._read())
        await self.until(lambda: {"panel-conversation", "panel-composer"} <= self.panels.keys())

    async def hang_up(self):
        """Without a goodbye, as when a network goes."""
        if self._socket:
            self._reading.cancel()
            await asyncio.wait([self._reading])
            self._socket._response.close()

    async def request(self, action, **args):
        await self._socket.send_json({"id": (number := next(numbers)), "do": action, "args": args})
        await self.until(lambda: number in self._acks)
        assert not (error := self._acks.pop(number)), f"{action}: {error}"

    async def until(self, holds):
        async with asyncio.timeout(120):
            while not (found := holds()):
                self._changed.clear()
                await self._changed.wait()
        return found

    def shown(self):
        return [word for parts in self.items.values() for word in WORD.findall(re.sub("<[^>]*>", " ", "".join(parts)))]

    async def _read(self):
        async for frame in self._socket:
            for op in frame.json():
                self._perform(**op)
            self._changed.set()

    def _perform(self, op, id="", html="", **more):
        if op == "ack":
            self._acks[id] = more.get("error")
        elif op == "url":
            self.url = more["url"]
        elif op == "keep":
            self.kept[more["name"]] = more["value"]
        elif op == "grow":
            settled, _ = self.items[seq := int(id.removeprefix("open-"))]
            self.items[seq] = settled + more["settled"], more["open"]
        elif op == "fill":
            self.panels[id] = html
        if op == "fill" and id == "panel-conversation":
            self.items = {}
        if op == "put" or id == "panel-conversation":
            for seq, item in re.findall(r'id="item-(\d+)"[^>]*>(.*?)(?=<[^<>]* id="item-|\Z)', html, re.DOTALL):
                if "data-text data-keep" not in item:
                    self.items[int(seq)] = re.split(r'<div class="open"', f'{item}<div class="open"')[:2]


def logged(log, start):
    """The words of a log from a `seq` on, read without dsh's help."""
    events = [json.loads(line) for line in log.read_text().splitlines()[1:]]
    assert [event["seq"] for event in events] == list(range(len(events))), f"{log} has a gap"
    kinds = ("user/message", "assistant/message", "tool/result")
    messages = [event["data"]["message"] for event in events[start:] if event["type"] in kinds]
    return [
        word for message in messages for block in message["content"] for word in WORD.findall(block.get("text", ""))
    ]


async def turn(page, model, folder, home, chance):
    (folder / "old").mkdir()
    (folder / "old/work.txt").write_text("mine")
    (folder / "out.txt").write_text(output := words(5))
    prompt, first, last = words(3), words(10), "\n\n".join(words(12) for _ in range(12))
    model.scripts[folder.name] = [
        Step(text=first, calls=[("bash", {"command": "cat out.txt"})]),
        Step(calls=[("bash", {"command": "rm -rf old"})]),
        Step(text=last, piece=60, delay=0.1),
    ]
    said = WORD.findall(f"{prompt} {first} {output} {last}")

    async def mishap(when):
        if kind := chance.choice(["reloads", "drops", None, None, None]):
            counts[f"{kind} {when}"] += 1
            await page.connect(reload=kind == "reloads")

    def decision():
        return re.search(r'data-decision="([^"]+)"', page.panels.get("panel-decisions", ""))

    await page.request("composer.send", key=prompt, text=f"{prompt} [[{folder.name}]]")
    await page.until(decision)
    await mishap("at an approval")
    await page.request("decisions.allow", decision=(await page.until(decision))[1])
    await page.until(lambda: said[-100] in page.shown())
    await mishap("in mid-stream")
    await page.until(lambda: said[-1] in page.shown() and "data-running" not in page.panels["panel-composer"])

    log = next(home.glob(f"sessions/**/{page.url.removeprefix('/s/')}.jsonl"))
    shown, wanted = page.shown(), logged(log, int(page.kept["conversation/start"]))
    counts["turns"] += 1
    counts["words compared"] += len(wanted)
    counts["turns that differ"] += shown != wanted or wanted[-len(said) :] != said or (folder / "old").exists()


async def work(page, model, folder, home, pause, end):
    chance = random.Random(folder.name)
    await page.connect()
    for number in itertools.count(chance.randrange(TURNS_IN_A_SESSION) + 1):
        if (wait := chance.uniform(0, 2 * pause)) > end - time.monotonic():
            return
        await asyncio.sleep(wait)
        await turn(page, model, folder, home, chance)
        model.exchanges.clear()
        if number % TURNS_IN_A_SESSION == 0:
            counts["sessions replaced"] += 1
            await page.request("sessions.close", session=page.url.removeprefix("/s/"))
            await page.connect(reload=True)


async def reload_plugins(home, page, pause):
    """A plugin's file, a row's config, and the conversation's own row, which every page then draws afresh."""
    await page.connect()
    for number in itertools.count(1):
        await asyncio.sleep(pause)
        (home / "version.py").write_text(PLUGIN.format(number))
        await page.until(lambda wanted=f"version {number}": page.panels.get("panel-version") == wanted)
        for is_off in (True, False):
            (home / "cordis.patch.yml").write_text(PATCH.format(number % 5 + 1, is_off))
            await page.until(lambda is_off=is_off: ("panel-conversation" in page.panels["app"]) != is_off)
        counts["hot reloads"] += 3


async def sample(dsh):
    process = Path(f"/proc/{dsh.pid}")
    status, times = (process / "status").read_text(), (process / "stat").read_text().split()[13:15]
    resident, threads = (int(re.search(rf"{name}:\s+(\d+)", status)[1]) for name in ("VmRSS", "Threads"))
    children = (process / f"task/{dsh.pid}/children").read_text().split()
    seconds = sum(map(int, times)) / os.sysconf("SC_CLK_TCK")
    held = f"{len(os.listdir(process / 'fd')):12} {threads:8} {len(children):9}"
    dsh.send_signal(signal.SIGUSR1)
    alive = (await dsh.stdout.readline()).decode().rstrip()
    return f"{counts['turns']:6} {resident / 1024:7.1f} {alive} {held} {seconds:6.0f}"


async def watch(dsh, every):
    print("minute  turns  RSS MB   blocks  malloc MB  sessions  descriptors  threads  children  CPU s")
    for number in itertools.count():
        print(f"{number * every / 60:6.1f} {await sample(dsh)}", flush=True)
        await asyncio.sleep(every)


async def main(root, model, options):
    (home := root / "home").mkdir(mode=0o700)
    (home / "version.py").write_text(PLUGIN.format(0))
    (home / "gauge.py").write_text(GAUGE)
    (home / "cordis.patch.yml").write_text(PATCH.format(1, False))
    folders = [root / f"project{number}" for number in range(options.sessions + 1)]
    for folder in folders:
        folder.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(root), "DSH_HOME": str(home)}
    env |= {"DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": model.url}
    argv, end = ["-m", "dsh", "web", "--no-open", "--port", "0"], time.monotonic() + options.minutes * 60
    dsh = await asyncio.create_subprocess_exec(sys.executable, *argv, cwd=folders[0], env=env, stdout=-1)
    try:
        await dsh.stdout.readline()
        link = (await dsh.stdout.readline()).decode().strip()
        async with aiohttp.ClientSession() as client, asyncio.TaskGroup() as tasks:
            pages = {folder: Page(client, link, f"/?folder={folder}") for folder in folders}
            watching = tasks.create_task(watch(dsh, options.minutes * 4))
            reloading = tasks.create_task(reload_plugins(home, pages.pop(folders[0]), options.pause))
            await asyncio.gather(*(work(pages[each], model, each, home, options.pause, end) for each in pages))
            watching.cancel()
            reloading.cancel()
            for page in pages.values():
                if page.url.startswith("/s/"):
                    await page.request("sessions.close", session=page.url.removeprefix("/s/"))
        await asyncio.sleep(2)
        print(f"closed {await sample(dsh)}")
    finally:
        dsh.terminate()
        await dsh.wait()
        print(*(f"{name}: {count}" for name, count in sorted(counts.items())), sep="\n")
    return counts["turns that differ"] > 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--sessions", type=int, default=20)
    parser.add_argument("--pause", type=float, default=30, help="mean seconds between a session's turns")
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel() as scripted:
        sys.exit(asyncio.run(main(Path(scratch).resolve(), scripted, parser.parse_args())))
