"""A long session in a small window, through `dsh headless`. Prints compactions, refusals, memory and step times.

python benchmarks/long_session.py [STEPS] [WINDOW]    (Linux: it reads /proc)
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from dsh.testing.model import ScriptedModel, Step


def resident_mb(pid: int) -> float:
    found = re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def main(folder: Path, steps: int = 2000, window: int = 24_000) -> int:
    home, workspace = folder / "home", folder / "workspace"
    home.mkdir(mode=0o700)
    workspace.mkdir()
    settings = f"providers: {{deepseek-official: {{defaults: {{contextWindow: {window}}}}}}}"
    (home / "settings.yml").write_text(settings)
    for n in range(steps):
        lines = 600 if n % 25 == 0 else 20 + n * 37 % 120
        (workspace / f"m{n}.py").write_text("".join(f"value_{n}_{i} = {i}\n" for i in range(lines)))
    script = [Step(reasoning="Next file.", calls=[("read", {"file_path": f"m{n}.py"})]) for n in range(steps)]

    with ScriptedModel({"long": [*script, Step(text="Read them all.")]}, window=window) as model:
        env = {"PATH": os.environ["PATH"], "HOME": str(folder), "DSH_HOME": str(home)}
        env |= {"DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": model.url}
        argv = [sys.executable, "-m", "dsh", "headless", "--max-steps", str(steps + 1), "[[long]]"]
        memory: dict[int, float] = {}
        began = time.perf_counter()
        with subprocess.Popen(argv, cwd=workspace, env=env, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                if model.exchanges and (step := model.exchanges[-1].index):
                    tenth = min(step * 10 // steps, 9)
                    memory[tenth] = max(memory.get(tenth, 0), resident_mb(process.pid))
                time.sleep(0.02)
        seconds, requests = time.perf_counter() - began, model.exchanges

    refused = sum(bool(request.refusal) for request in requests)
    gaps = [(after.received - before.answered) * 1000 for before, after in pairwise(requests)]
    early, late = statistics.median(gaps[: steps // 10]), statistics.median(gaps[-steps // 10 :])
    print(f"{steps} steps in a window of {window} tokens: exit {process.returncode} after {seconds:.1f} s")
    print(f"summaries: {sum(request.summary for request in requests)}; refused requests: {refused}")
    print("resident MB in each tenth of the run:", *(f"{size:.1f}" for size in memory.values()))
    print(f"median overhead of a step: {early:.2f} ms in the first tenth, {late:.2f} ms in the last")
    return process.returncode or bool(refused)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch), *map(int, sys.argv[1:])))
