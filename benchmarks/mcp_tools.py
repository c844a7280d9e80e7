"""Servers with 7, 500 and 5,000 tools: time to connect, the first request's size, and the cost of a step."""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from dsh.features.mcp.server import load_sdk
from dsh.launch.home import open_home
from dsh.testing.fixtures import Boot
from dsh.testing.model import ScriptedModel, Step

MOCK = Path(__file__).parents[1] / "tests" / "mcp_mock.py"


async def measure(count: int) -> None:
    async with AsyncExitStack() as stack:
        root, model = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(ScriptedModel())
        (root / "workspace").mkdir()
        env = {"HOME": str(root), "DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": model.url}
        server = {"command": sys.executable, "args": [str(MOCK), str(count)]}
        (open_home(env) / "mcp.json").write_text(json.dumps({"mcpServers": {"m": server}}))
        dsh = await Boot(stack, model, root / "workspace", env)()
        calls = [("mcp_search", {"query": "topic3x"})] + [("mcp__m__tool_3", {"field0": str(n)}) for n in range(50)]
        began = time.perf_counter()
        run = await dsh.run(*(Step(calls=[call]) for call in calls), Step(text="Done."))
        assert run.results[-1].code is None
        first = run.requests[0]
        search, *steps = (b.received - a.answered for a, b in zip(run.requests, run.requests[1:], strict=False))
        print(
            f"{count:5} tools: first request after {first.received - began:.2f} s, of {first.size / 1000:.1f} kB; "
            f"search {search * 1000:.1f} ms; median step with a call {sorted(steps)[len(steps) // 2] * 1000:.1f} ms"
        )


async def main() -> None:
    began = time.perf_counter()
    await load_sdk()
    print(f"Importing the SDK: {time.perf_counter() - began:.2f} s")
    for count in 7, 500, 5000:
        await measure(count)


if __name__ == "__main__":
    asyncio.run(main())
