"""`dsh web` in Chromium: start-up, memory, a cold page, a long session, and a long reply while someone types.

python benchmarks/web.py [STEPS] [REPLY_KB]    (Linux: it reads /proc; needs chromium on PATH)
"""

import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from dsh.testing.model import ScriptedModel, Step

RUNS = 5
BLOCKS = [
    "Some **bold** words, a little `code`, and enough text to make a paragraph of the usual length. " * 3,
    "```python\n" + "def total(values):\n    return sum(value for value in values if value > 0)\n" * 5 + "```",
    "| Name | Value |\n|---|---|\n" + "| alpha | 1 |\n" * 6,
    "- One point that is made here\n" * 5,
]
#: Notes when the page is usable, and times each update from its arrival to the end of its layout.
PROBE = """
globalThis.seen = { bytes: 0, updates: [], keys: [] };
WebSocket = class extends WebSocket {
  set onmessage(handle) {
    super.onmessage = handle && ((event) => {
      const began = performance.now();
      handle(event);
      document.body.offsetHeight;
      seen.bytes += event.data.length;
      if (document.querySelector("#app:has(#prompt) :is(.welcome, .feed)")) seen.usable ??= performance.now();
      if (event.data.includes('"grow"')) seen.updates.push([performance.now() - began, event.data.length]);
    });
  }
};
addEventListener("keydown", (key) => requestAnimationFrame(() => seen.keys.push(performance.now() - key.timeStamp)));
"""
WEIGHT = "performance.getEntries().reduce((sum, entry) => sum + (entry.transferSize ?? 0), seen.bytes)"


@contextmanager
def serving(env, workspace):
    began, argv = time.perf_counter(), [sys.executable, "-m", "dsh", "web", "--no-open", "--port", "0"]
    with subprocess.Popen(argv, cwd=workspace, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            yield process.stdout.readline().strip(), time.perf_counter() - began, process.pid
        finally:
            process.terminate()


@contextmanager
def visiting(browser, link):
    with browser.new_context(viewport={"width": 1360, "height": 860}) as context:
        context.add_init_script(PROBE)
        page = context.new_page()
        page.wait_for_timeout(500)  # For the new renderer process.
        page.goto(link)
        page.wait_for_selector("#prompt")
        page.wait_for_selector(".welcome, .feed")
        yield page


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def cpu_ms(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e6


def first_page(browser, env, workspace):
    with serving(env, workspace) as (link, ready, pid):
        at_start = resident_mb(pid)
        with visiting(browser, link) as page:
            return ready, at_start, resident_mb(pid), page.evaluate(WEIGHT) / 1000, page.evaluate("seen.usable")


def opening(browser, env, workspace):
    click = """link => new Promise((done) => {
        const began = performance.now();
        const isShown = () => document.querySelector(".feed")?.offsetHeight;
        const look = () => isShown() ? done(performance.now() - began) : requestAnimationFrame(look);
        link.click();
        look();
    })"""
    with serving(env, workspace) as (link, _, _), visiting(browser, link) as page:
        return page.locator(".session a").evaluate(click)


def streaming(browser, env, workspace, script):
    with serving(env, workspace) as (link, _, pid), visiting(browser, link) as page:
        page.fill("#prompt", f"[[{script}]]")
        page.keyboard.press("Enter")
        page.wait_for_selector(".reply.streaming .prose")
        samples = []
        while (count := page.evaluate("document.querySelector('#stop') && seen.updates.length")) is not None:
            samples.append((count, cpu_ms(pid)))
            page.keyboard.type("typing ", delay=30)
        seen = page.evaluate("seen")
    fifth, part = len(seen["updates"]) // 5, len(samples) // 5
    for name, updates, (first, *_, last) in (
        ("first", seen["updates"][:fifth], samples[:part]),
        ("last", seen["updates"][-fifth:], samples[-part:]),
    ):
        milliseconds, size = map(statistics.median, zip(*updates, strict=True))
        server = (last[1] - first[1]) / (last[0] - first[0])
        print(f"  an update in the {name} fifth: server {server:.1f} ms, page {milliseconds:.1f} ms, {size:.0f} bytes")
    keys = statistics.quantiles(seen["keys"], n=20)
    print(f"  from a key to the next frame: median {keys[9]:.0f} ms, 95th percentile {keys[18]:.0f} ms")


def main(folder, steps=5000, reply_kb=100):
    (workspace := folder / "workspace").mkdir()
    for n in range(100):
        (workspace / f"m{n}.py").write_text("".join(f"value_{n}_{i} = {i}\n" for i in range(20)))
    mixed = "\n\n".join(BLOCKS * reply_kb * 2)[: reply_kb * 1000]
    code = f"```python\n{BLOCKS[1][10:-3] * reply_kb * 3}"[: reply_kb * 1000]
    replies = {"mixed": mixed, "code": code}
    numbers = itertools.count()  # A reply that repeats itself is cut off.
    replies = {
        name: re.sub("total|alpha|point|usual", lambda _: f"n{next(numbers):04}", text)
        for name, text in replies.items()
    }
    scripts = {name: [Step(text=text, piece=100, delay=0.008)] for name, text in replies.items()}
    scripts["long"] = [Step(text="Next.", calls=[("read", {"file_path": f"m{n}.py"})]) for n in range(100)]
    with ScriptedModel(scripts) as model, sync_playwright() as playwright:
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "DSH_HOME": str(folder / "home")}
        env |= {"DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": model.url}
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        runs = [first_page(browser, env, workspace) for _ in range(RUNS)]
        ready, at_start, with_page, weight, usable = map(statistics.median, zip(*runs, strict=True))
        print(f"ready in {ready:.2f} s and {at_start:.0f} MB; {with_page:.0f} MB with a page open")
        print(f"a cold page: {weight:.0f} kB, usable after {usable:.0f} ms")

        subprocess.run(
            [sys.executable, "-m", "dsh", "headless", "[[long]]"], cwd=workspace, env=env, capture_output=True
        )
        size = lengthen(next((folder / "home").glob("sessions/**/*.jsonl")), steps // 100)
        opened = statistics.median(opening(browser, env, workspace) for _ in range(RUNS))
        print(f"a session of {steps} steps ({size / 1e6:.1f} MB) opens in {opened:.0f} ms")
        for name in replies:
            print(f"a reply of {reply_kb} kB, {name}:")
            streaming(browser, env, workspace, name)


def lengthen(log, times):
    """Repeat a real turn, with calls of its own each time: the scripted model takes minutes over such a history."""
    header, *lines = log.read_text().splitlines()
    copies = (
        line.replace("call_long", f"call_{turn}").replace('"turn":1', f'"turn":{turn}')
        for turn in range(1, times + 1)
        for line in lines
    )
    events = (json.dumps(json.loads(line) | {"seq": seq}) for seq, line in enumerate(copies))
    return log.write_text("\n".join([header, *events, ""]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
