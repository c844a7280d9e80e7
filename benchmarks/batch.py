"""Five-step tasks through `dsh batch`: here, and on a Dask cluster that loses a worker and its caller midway.

    python benchmarks/batch.py [TASKS]

It runs itself in a network namespace that has only loopback, with a clean environment and temporary homes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from dsh.testing import ScriptedModel, Step

SCRIPT = [
    Step(calls=[("glob", {"pattern": "*.sh"})]),
    Step(calls=[("read", {"file_path": "add.sh"})]),
    Step(calls=[("edit", {"file_path": "add.sh", "old_string": "40 - 2", "new_string": "40 + 2"})]),
    Step(calls=[("bash", {"command": "sh add.sh"})]),
    Step(text="Fixed."),
]
SCHEDULER = "tcp://127.0.0.1:8786"


def start(stack: ExitStack, root: Path, name: str, url: str | None, *argv: str) -> subprocess.Popen[str]:
    """A Python process with a home of its own, and a key only if `url` is given."""
    (root / name).mkdir(exist_ok=True)
    env = {"PATH": os.environ["PATH"], "HOME": str(root / name), "TMPDIR": str(root)}
    env |= {"DEEPSEEK_API_KEY": "sk-scripted", "DEEPSEEK_BASE_URL": url} if url else {}
    log = subprocess.PIPE if argv[0] == "dsh" else stack.enter_context((root / f"{name}.log").open("w"))
    process = subprocess.Popen([sys.executable, "-m", *argv], cwd=root, env=env, stdout=log, stderr=log, text=True)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def verify(out: Path, count: int, caller: subprocess.Popen[str]) -> None:
    summary, errors = caller.communicate()
    assert caller.returncode == 0, errors[-2000:] + summary
    results = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    assert Counter(result["id"] for result in results) == Counter(range(count))
    assert all("+echo $((40 + 2))" in Path(each["diff"]).read_text() and Path(each["log"]).exists() for each in results)


def measure(root: Path, count: int, url: str, stack: ExitStack) -> None:
    (root / "project").mkdir()
    (root / "project/add.sh").write_text("echo $((40 - 2))\n")
    task = {"prompt": "[[fix]]", "workspace": "project", "check": '[ "$(sh add.sh)" = 42 ]'}
    (root / "tasks.jsonl").write_text("".join(json.dumps({"id": number, **task}) + "\n" for number in range(count)))

    began = time.perf_counter()
    verify(root / "local", count, start(stack, root, "here", url, "dsh", "batch", "tasks.jsonl", "--out", "local"))
    print(f"here: {count / (time.perf_counter() - began):.1f} tasks a second")

    quiet = ["--host", "127.0.0.1", "--no-dashboard"]
    start(stack, root, "scheduler", None, "distributed.cli.dask_scheduler", *quiet)
    worker = ["distributed.cli.dask_worker", SCHEDULER, *quiet, "--no-nanny", "--nthreads", "4"]
    doomed, _ = (start(stack, root, name, url, *worker) for name in ("worker-1", "worker-2"))
    batch = ["dsh", "batch", "tasks.jsonl", "--out", "cluster", "--scheduler", SCHEDULER]
    began, caller = time.perf_counter(), start(stack, root, "caller", None, *batch)
    for finished, line in enumerate(caller.stderr or (), 1):
        assert line.startswith("✓"), line
        if finished == count // 3:
            doomed.kill()
            start(stack, root, "worker-3", url, *worker)
        if finished == count // 2:
            caller.kill()
            break
    caller.wait()
    verify(root / "cluster", count, start(stack, root, "caller", None, *batch))
    print(f"cluster: {count / (time.perf_counter() - began):.1f} tasks a second; each of {count} has one result")


def main() -> None:
    if sys.argv[-1] != "--inside":
        isolate = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        os.execvp("bwrap", [*isolate, sys.executable, __file__, (sys.argv[1:] or ["1000"])[0], "--inside"])
    with tempfile.TemporaryDirectory() as root, ScriptedModel({"fix": SCRIPT}) as model, ExitStack() as stack:
        measure(Path(root), int(sys.argv[1]), model.url, stack)


if __name__ == "__main__":
    main()
