"""Times terminals and language servers through the model's calls: python benchmarks/programs.py [USER@HOST]

With a host that is this machine, such as an sshd on loopback, the same is timed over SSH.
"""

import asyncio
import os
import resource
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from dsh.core.session.events import TOOL_CALL, TOOL_RESULT
from dsh.launch import Host
from dsh.launch.boot import boot
from dsh.launch.home import open_home
from dsh.launch.profiles import Profiles
from dsh.testing.booted import Booted
from dsh.testing.model import ScriptedModel, Step

MODULES = 10_000


async def report(dsh: Booted, label: str, expected: str, repeats: int, tool: str, **arguments: object) -> None:
    """The median from call to result, by the log's times."""
    calls = [(tool, arguments)] * repeats
    run = await dsh.run(*(Step(calls=[call]) for call in calls), Step(text="Done."))
    assert expected in run.results[0].text, run.results[0].text[-500:]
    times = [e.time for e in run.agent.session.events(run.since) if e.type in (TOOL_CALL.name, TOOL_RESULT.name)]
    median = statistics.median(end - start for start, end in zip(times[::2], times[1::2], strict=True))
    print(f"{label:<44} {median:>7.0f} ms, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


async def measure(dsh: Booted) -> None:
    timed, workspace = partial(report, dsh), dsh.workspace
    (workspace / "core.py").write_text("def shared() -> int:\n    return 1\n")
    await dsh.call("bash", command="true")
    await timed("read", "shared", 9, "read", file_path="core.py")
    await timed("bash", "hi", 9, "bash", command="echo hi")
    await timed("bash, 1 GB of output", "END", 1, "bash", command="yes row | head -c 1G; echo END")
    await timed("terminal_open", "term-1", 1, "terminal_open")
    await timed("terminal_send", "hi", 9, "terminal_send", id="term-1", text="echo hi")
    for size in ("10M", "100M"):
        flood = f"yes {'row ' * 20}| head -c {size}"
        await timed(f"terminal_send, {size}B", "code 0", 1, "terminal_send", id="term-1", text=flood, timeout_ms=99_000)
    question = {"action": "references", "file_path": "core.py", "symbol": "shared"}
    await timed("lsp, starting the server", "core.py:1", 1, "lsp", **question)
    await timed("lsp", "core.py:1", 9, "lsp", **question)
    for number in range(MODULES):
        (folder := workspace / f"package{number // 100}").mkdir(exist_ok=True)
        (folder / f"module{number}.py").write_text("from core import shared\nvalue = shared()\n")
    await timed(f"lsp, after {MODULES:,} new files", "more]", 1, "lsp", **question)
    await timed(f"lsp, {2 * MODULES:,} references", "more]", 3, "lsp", **question)
    await timed(f"grep, {MODULES:,} files", "shared", 3, "grep", pattern="shared")


async def main(root: Path, model: ScriptedModel, machine: str) -> None:
    (workspace := root / "workspace").mkdir()
    env = {name: os.environ[name] for name in ("PATH", "HOME", "SSH_AUTH_SOCK") if name in os.environ}
    env |= {"DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": model.url, "DSH_HOME": f"{root}/home"}
    home, flags = open_home(env), {"remote": f"{machine}:{workspace}"} if machine else {}
    ty = Path(sys.executable).with_name("ty")
    (home / "settings.yml").write_text(f"language_servers: {{ty: {{command: [{ty}, server], extensions: [.py]}}}}")
    (home / "cordis.patch.yml").write_text(
        "".join(f"- {{id: {row}, disabled: true}}\n" for row in ("repeat-guard", "checkpoints", "rewind"))
    )
    profiles, started = Profiles(home), time.perf_counter()
    profiles.layers = list(flags)
    async with boot(Host(home, workspace, env, "base", [], flags), partial(profiles.compose, "base")) as ctx:
        print(f"{'start':<44} {(time.perf_counter() - started) * 1000:>7.0f} ms")
        await measure(Booted(ctx, model, workspace))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, ScriptedModel() as server:
        asyncio.run(main(Path(temporary).resolve(), server, "".join(sys.argv[1:2])))
