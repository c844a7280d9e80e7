"""Kills `dsh headless --json` with SIGKILL at seeded random points, and checks what is left. Linux only.

    python benchmarks/crash_drill.py [--kills 200] [--seed 1]

After each kill: no child survives, all that was printed is in the log, and no command ran more often than the log
says. Each session is killed again as it resumes, and in the end has to finish against a strict model.
"""

import argparse
import fcntl
import json
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from dsh.testing.booted import CommandLine
from dsh.testing.model import ScriptedModel, Step

STEPS, WINDOW, KILLS_A_SESSION = 30, 8000, 5
SETTINGS = f"""
model: drill/small
providers:
  drill:
    baseUrl: URL
    format: messages
    keyName: DEEPSEEK_API_KEY
    models: {{ small: {{ contextWindow: {WINDOW}, maxOutput: 1000 }} }}
"""


class Drill:
    """One session, in a home and a workspace of its own."""

    def __init__(self, root: Path, model: ScriptedModel, chance: random.Random) -> None:
        self.root, self.model, self.chance = root, model, chance
        self.home, self.workspace = root / "home", root / "workspace"
        for folder in (self.home, self.workspace, root / "user", root / "tmp"):
            folder.mkdir(mode=0o700)
        (self.home / "settings.yml").write_text(SETTINGS.replace("URL", model.url))
        for name in ("ran", "lock"):
            (self.workspace / name).touch()
        env = {"PATH": os.environ["PATH"], "HOME": str(root / "user"), "TMPDIR": str(root / "tmp")}
        env |= {
            "DSH_HOME": str(self.home),
            "DEEPSEEK_API_KEY": "sk-scripted-0123456789",
            "DEEPSEEK_BASE_URL": model.url,
        }
        self.dsh = CommandLine(model, self.workspace, env)
        self.arguments = [self.dsh.script(*map(step, range(STEPS)), Step(text="All done."))]
        self.printed: list[dict[str, Any]] = []

    def kill_once(self) -> str:
        """Gives the phase that the kill fell in."""
        with self.dsh.start("headless", "--json", *self.arguments) as process:
            assert process.stdout
            assert process.stderr
            lines = [process.stdout.readline() for _ in range(self.chance.randint(1, 24))]
            if self.chance.random() < 0.3:  # Compaction is too brief to be hit often by chance.
                deadline = time.monotonic() + 1
                while time.monotonic() < deadline and not self.compacting():
                    time.sleep(0.001)
                time.sleep(self.chance.uniform(0, 0.003))
            else:
                time.sleep(self.chance.uniform(0, 0.04))
            process.kill()
            process.wait()
            self.check_no_child()
            lines += process.stdout.readlines()
            assert process.returncode in (0, -9), process.stderr.read()
        self.printed += [json.loads(line) for line in lines if line.endswith("\n")]
        self.arguments = ["--session-id", self.printed[0]["sessionId"], "Carry on."]
        self.check_log()
        return self.phase()

    def finish(self) -> None:
        done = self.dsh("headless", "--json", *self.arguments)
        assert done.returncode == 0, f"the session did not resume: {done.stderr}"
        self.printed += map(json.loads, done.stdout.splitlines())
        self.check_log()
        assert "All done." in [line.get("text") for line in self.printed], "the task was lost"
        refusals = [exchange.refusal for exchange in self.model.exchanges if exchange.refusal]
        assert not refusals, f"the model refused a request: {refusals[0]}"

    def events(self) -> list[dict[str, Any]]:
        (log,) = self.home.glob("sessions/**/*.jsonl")
        return [json.loads(line) for line in log.read_bytes().split(b"\n")[1:-1]]

    def compacting(self) -> bool:
        (log,) = self.home.glob("sessions/**/*.jsonl")
        data = log.read_bytes()
        return data.rfind(b'"compaction/start"') > max(data.rfind(b'"compaction/end"'), data.rfind(b'"turn/start"'))

    def phase(self) -> str:
        last = self.events()[-1]["type"]
        if self.compacting():
            return "compaction"
        if last in ("step/start", "user/message", "request/header", "assistant/chunk"):
            return "stream"
        return "tool" if last in ("tool/call", "shell/confinement") else "between"

    def check_log(self) -> None:
        events = self.events()
        assert [event["seq"] for event in events] == list(range(len(events))), "the log has a gap"

        def logged(kind: str) -> list[dict[str, Any]]:
            return [event["data"] for event in events if event["type"] == kind]

        calls = Counter(data["callId"] for data in logged("tool/call"))
        assert set(calls.values()) <= {1}, "a call was begun twice"
        results, replies = json.dumps(logged("tool/result")), json.dumps(logged("assistant/message"))
        for line in self.printed:
            match line["type"]:
                case "tool_call":
                    assert line["callId"] in calls, f"lost: {line}"
                case "tool_result":
                    assert json.dumps(line["callId"]) in results, f"lost: {line}"
                    assert json.dumps(line["result"]) in results, f"lost: {line}"
                case "text" | "thinking":
                    assert json.dumps(line["text"]) in replies, f"lost: {line}"
        begun = Counter(data["view"]["subject"] for data in logged("tool/call"))
        for number, times in Counter((self.workspace / "ran").read_text().split()).items():
            assert times == 1 <= begun[command(int(number))], f"command {number} ran {times} times, or unlogged"

    def check_no_child(self) -> None:
        deadline = time.monotonic() + 10
        while self.has_child():
            assert time.monotonic() < deadline, "a child survived"
            time.sleep(0.005)

    def has_child(self) -> bool:
        """Commands hold the lock, and the sandbox's own processes name the workspace."""
        for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if bytes(self.root) in cmdline.read_bytes():
                    return True
        with open(self.workspace / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


def command(number: int) -> str:
    detached = "setsid sleep 60 >/dev/null 2>&1 &" if number % 5 == 0 else ""
    return f"exec 9< lock; flock -s 9; echo {number} >> ran; {detached} sleep 0.01; seq {number} 200"


def step(number: int) -> Step:
    text = f"Step {number}. " + "Thinking aloud about the work. " * 70
    return Step(text=text, calls=[("bash", {"command": command(number)})], piece=200, delay=0.001)


def drill(kills: int, seed: int) -> Counter[str]:
    chance, phases = random.Random(seed), Counter[str]()
    while phases.total() < kills:
        with tempfile.TemporaryDirectory() as root, ScriptedModel(window=WINDOW) as model:
            session = Drill(Path(root).resolve(), model, chance)
            for _ in range(min(KILLS_A_SESSION, kills - phases.total())):
                phases[session.kill_once()] += 1
            session.finish()
    return phases


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    json.dump(drill(options.kills, options.seed), sys.stdout)
    print()
