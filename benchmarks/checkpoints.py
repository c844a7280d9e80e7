"""Times checkpoints in a large workspace: python benchmarks/checkpoints.py [FILES]"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from dsh.core.commands import COMMANDS
from dsh.core.session.events import TOOL_CALL, TURN_END
from dsh.features.checkpoints import CHECKPOINT_CLOSED, CHECKPOINT_OPENED
from dsh.launch import Host
from dsh.launch.boot import boot
from dsh.launch.home import open_home
from dsh.launch.profiles import Profiles
from dsh.testing.booted import Booted
from dsh.testing.model import ScriptedModel, Step


def fill(workspace: Path, files: int) -> None:
    for number in range(files):
        path = workspace / f"package{number // 1000}/module{number // 20}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
        os.utime(path, (1e9, 1e9))


async def turn(dsh: Booted, number: int) -> tuple[int, int]:
    """Milliseconds for the snapshots before and after one change, from the times in the log."""
    call = ("write", {"file_path": f"new{number}.txt", "content": "new"})
    run = await dsh.run(Step(calls=[call]), Step(text="Done."))
    assert run.logged(CHECKPOINT_CLOSED), run.notices
    times = {event.type: event.time for event in run.agent.session.events(run.since)}
    return times[CHECKPOINT_OPENED.name] - times[TOOL_CALL.name], times[TURN_END.name] - times["step/end"]


async def main(root: Path, model: ScriptedModel, files: int) -> None:
    fill(workspace := root / "workspace", files)
    env = {"PATH": os.environ["PATH"], "HOME": str(root / "user")}
    env |= {"DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": model.url}
    home = open_home(env)
    async with boot(Host(home, workspace, env, "base", []), lambda: Profiles(home).compose("base")) as ctx:
        dsh = Booted(ctx, model, workspace)
        print(f"{files:,} files\nfirst snapshot: {(await turn(dsh, 0))[0]} ms")
        before, after = zip(*[await turn(dsh, number) for number in range(1, 10)], strict=True)
        print(f"before a turn: {statistics.median(before)} ms\nafter a turn: {statistics.median(after)} ms")
        for line in ("/diff last", "/undo --yes"):
            started = time.perf_counter()
            assert "new9.txt" in (await ctx[COMMANDS].run(await dsh.agent(), line)).text
            print(f"{line}: {(time.perf_counter() - started) * 1000:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as server:
        asyncio.run(main(Path(folder).resolve(), server, int(sys.argv[1]) if sys.argv[1:] else 50_000))
