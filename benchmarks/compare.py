"""dsh-py beside the original, on the same scripted work and with default settings. Lower is better.

    python benchmarks/compare.py [--original PATH] [--runs N]

To get the original: `pip install deepseek-harness-sdk==0.2.1rc2` in an environment of its own; PATH is its `dsh`.
The model answers at once, so each figure is the agent's own cost.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

from dsh.testing import ScriptedModel, Step

Figures = dict[str, float]
DONE = Step(text="Finished.")


class Subject:
    """One `dsh` program with a new home and workspace. Each method that gives `Figures` is a workload."""

    def __init__(self, program: str, root: Path, model: ScriptedModel) -> None:
        self._program, self._model, self._workspace = program, model, root / "workspace"
        self._workspace.mkdir()
        self._env = {"PATH": os.environ["PATH"], "HOME": str(root), "DSH_HOME": str(root / "home"), "LANG": "C.UTF-8"}
        self._env |= {"DEEPSEEK_API_KEY": "sk-bench", "DEEPSEEK_BASE_URL": model.url, "DSH_TELEMETRY_MODE": "DISABLED"}
        self._play("warm", [DONE])

    def fix(self) -> Figures:
        (self._workspace / "area.sh").write_text("echo $((6 + 7))\n")
        edit = {"file_path": "area.sh", "old_string": "6 + 7", "new_string": "6 * 7"}
        test = {"command": "sh area.sh", "description": "Check it"}
        calls = [("read", {"file_path": "area.sh"}), ("edit", edit), ("bash", test)]
        began, ended, megabytes, _ = self._play("fix", [*(Step(calls=[call]) for call in calls), DONE])
        first, *_, last = self._model.played("fix")
        assert "42" in last.results[-1]
        return {
            "Four-step task, whole process (s)": ended - began,
            "Start to first request (s)": first.received - began,
            "Four-step task, peak memory (MB)": megabytes,
            "First request (kB)": len(first.raw) / 1000,
        }

    def long_turn(self) -> Figures:
        _, _, megabytes, output = self._play("long", [*self._reads(300), DONE])
        began, *_ = self._play("again", [DONE], "--session-id", json.loads(output.partition("\n")[0])["sessionId"])
        pauses, resumed = self._pauses("long"), self._model.played("again")[0]
        assert len(resumed.results) == 300
        return {
            "Step, among the first 50 (ms)": statistics.median(pauses[:50]),
            "Step, among the last 50 of 300 (ms)": statistics.median(pauses[-50:]),
            "300 steps, peak memory (MB)": megabytes,
            "Resume of 300 steps to first request (s)": resumed.received - began,
        }

    def commands(self) -> Figures:
        calls = [("bash", {"command": f"expr {number} + 1000", "description": "Add"}) for number in range(40)]
        self._play("bash", [*(Step(calls=[call]) for call in calls), DONE])
        assert "1039" in self._model.played("bash")[-1].results[-1]
        return {"Sandboxed bash step (ms)": statistics.median(self._pauses("bash"))}

    def long_reply(self) -> Figures:
        text = " ".join(f"{number:07}" for number in range(25_000))
        _, ended, _, output = self._play("reply", [Step(text=text, piece=4)])
        assert text in output
        return {"Reply of 50,000 deltas, to exit (s)": ended - self._model.played("reply")[0].began}

    def many_sessions(self) -> Figures:
        self._model.scripts["many"] = [*self._reads(9), DONE]
        process = self._start("--profile", "sdk")
        assert process.stdin
        assert process.stdout

        def send(method: str, **params: object) -> None:
            frame = {"jsonrpc": "2.0", "id": os.urandom(4).hex(), "method": method, "params": params}
            print(json.dumps(frame), file=process.stdin, flush=True)

        send("initialize", cwd=str(self._workspace), provider="deepseek-official", model="deepseek-flash")
        next(line for line in process.stdout if "serverInfo" in line)
        began = time.perf_counter()
        for number in range(50):
            send("session/prompt", sessionId=f"n{number}", contentBlocks=[{"type": "text", "text": "[[many]]"}])
        endings = (line for line in process.stdout if '"type":"turn/end"' in line)
        assert all('"completed"' in next(endings) for _ in range(50))
        seconds = time.perf_counter() - began
        send("shutdown")
        return {"50 sessions of 10 steps (s)": seconds, "50 sessions, peak memory (MB)": self._finish(process)[0]}

    def _reads(self, count: int) -> list[Step]:
        for number in range(count):
            (self._workspace / f"f{number}.txt").write_text("".join(f"line {line} of {number}\n" for line in range(40)))
        return [Step(reasoning="One more.", calls=[("read", {"file_path": f"f{n}.txt"})]) for n in range(count)]

    def _pauses(self, script: str) -> list[float]:
        return [(after.received - before.answered) * 1000 for before, after in pairwise(self._model.played(script))]

    def _play(self, name: str, steps: list[Step], *flags: str) -> tuple[float, float, float, str]:
        self._model.scripts[name], began = steps, time.perf_counter()
        megabytes, output = self._finish(self._start("--profile", "headless", "--json", *flags, f"[[{name}]]"))
        return began, time.perf_counter(), megabytes, output

    def _start(self, *arguments: str) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE
        return subprocess.Popen(
            [self._program, *arguments], cwd=self._workspace, env=self._env, stdin=pipe, stdout=pipe, text=True
        )

    def _finish(self, process: subprocess.Popen[str]) -> tuple[float, str]:
        assert process.stdin
        assert process.stdout
        process.stdin.close()
        output = process.stdout.read()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0, output[-500:]
        return usage.ru_maxrss / 1024, output


def measure(program: str, workload: str) -> Figures:
    with tempfile.TemporaryDirectory(dir=Path.home()) as root, ScriptedModel() as model:
        figures: Figures = getattr(Subject(program, Path(root), model), workload)()
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--original", type=os.path.abspath)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    programs = [str(Path(sys.executable).with_name("dsh")), *filter(None, [options.original])]
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    # A new process for each run, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for workload in ("fix", "long_turn", "commands", "long_reply", "many_sessions"):
            for program in programs * options.runs:
                for name, value in pool.submit(measure, program, workload).result().items():
                    samples[name][program].append(value)
    for name, by_program in samples.items():
        medians = [statistics.median(values) for values in by_program.values()]
        ratio = f"{medians[1] / medians[0]:8.1f}x" if options.original else ""
        print(f"{name:44}" + "".join(f"{median:10.2f}" for median in medians) + ratio)


if __name__ == "__main__":
    main()
