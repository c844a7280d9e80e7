"""Times listing, search and resume: python benchmarks/sessions.py [SESSIONS] [STEPS]"""

import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from dsh.core.data import encode
from dsh.core.llm import HUMAN, AssistantMessage, Text, ToolCall, ToolMessage, UserMessage
from dsh.core.session import events as log
from dsh.core.ui import CallView
from dsh.features.library import LIBRARY
from dsh.launch import Host
from dsh.launch.boot import boot
from dsh.launch.home import open_home
from dsh.launch.profiles import Profiles
from dsh.testing.model import ScriptedModel, Step

_random = random.Random(1)
_WORDS = ["".join(_random.choices("etaoinshrdlucmfw", k=_random.randint(3, 9))) for _ in range(5000)]
_WORDS += ["".join(chr(0x4E00 + _random.randrange(500)) for _ in range(4)) for _ in range(500)]


def words(count: int) -> str:
    return " ".join(["common", *_random.choices(_WORDS, k=count)])


def turn(steps: int) -> Iterator[tuple[str, object]]:
    yield log.TURN_START.name, log.TurnStart(1)
    yield log.USER_MESSAGE.name, log.UserSaid(UserMessage([Text(words(15))], HUMAN))
    for step in range(1, steps + 1):
        text, call = words(10), ToolCall(f"call{step}", "read", '{"file_path":"a.txt"}')
        reply = AssistantMessage([Text(text), call], "deepseek-official", "deepseek-flash")
        yield log.STEP_START.name, log.StepMark(1, step)
        yield log.ASSISTANT_CHUNK.name, log.Chunk("text", text)
        yield log.ASSISTANT_MESSAGE.name, log.AssistantSaid(reply)
        yield log.TOOL_CALL.name, log.CallBegan(call.id, call.name, CallView("a.txt", "read"))
        yield log.TOOL_RESULT.name, log.ToolAnswered(ToolMessage(call.id, [Text(words(20 if steps > 99 else 60))]))
        yield log.STEP_END.name, log.StepMark(1, step)
    yield log.TURN_END.name, log.TurnEnd(1, log.EndReason("completed"))


def write(home: Path, session_id: str, workspace: Path, steps: int) -> None:
    events = ({"seq": seq, "time": 1, "type": kind, "data": data} for seq, (kind, data) in enumerate(turn(steps)))
    records = [log.SessionHeader(log.FORMAT_VERSION, session_id, 1, str(workspace)), *events]
    (home / "sessions").mkdir(exist_ok=True)
    (home / "sessions" / f"{session_id}.jsonl").write_bytes(b"".join(encode(record) + b"\n" for record in records))


async def report(name: str, work: Callable[[], Awaitable[list]], times: int = 7) -> None:
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        found = await work()
        taken.append(time.perf_counter() - started)
    print(f"{name}: {statistics.median(taken) * 1000:.0f} ms ({len(found)} found)")


async def library(home: Path, env: dict[str, str]) -> None:
    async with boot(Host(home, home, env, "base", []), lambda: Profiles(home).compose("base")) as ctx:
        await report("first listing, which builds the index", ctx[LIBRARY].listing, 1)
        await report("first search, which indexes the text", lambda: ctx[LIBRARY].search("common"), 1)
        await report("listing, the first 30", lambda: ctx[LIBRARY].listing(limit=30))
        await report("listing, all", ctx[LIBRARY].listing)
        for query in ("common", _WORDS[7], f"{_WORDS[8]} {_WORDS[9]}", _WORDS[-1], _WORDS[-1][:2], "absent!", "龘"):
            await report(f"search for {query}", lambda query=query: ctx[LIBRARY].search(query))


def resume(root: Path, env: dict[str, str], model: ScriptedModel) -> float:
    """From the start of the process until the model has the whole request."""
    model.scripts[name := f"resume-{len(model.exchanges)}"] = [Step(text="Back.")]
    command = [sys.executable, "-m", "dsh", "headless", "--session-id", "long", f"[[{name}]]"]
    started = time.perf_counter()
    subprocess.run(command, env=env, cwd=root, check=True, capture_output=True)
    return next(exchange.received for exchange in model.exchanges if exchange.received > started) - started


def main(root: Path, model: ScriptedModel, sessions: int = 10_000, steps: int = 10_000) -> None:
    env = {"PATH": os.environ["PATH"], "HOME": str(root / "user")}
    env |= {"DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": model.url}
    home = open_home(env)
    for _ in range(sessions):
        write(home, _random.randbytes(8).hex(), root, 5)
    print(f"{sessions:,} sessions of 5 steps")
    asyncio.run(library(home, env))
    write(home, "long", root, steps)
    seconds = statistics.median(resume(root, env, model) for _ in range(3))
    print(f"resume of {steps:,} steps, from start to first request: {seconds * 1000:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as server:
        main(Path(folder).resolve(), server, *map(int, sys.argv[1:]))
