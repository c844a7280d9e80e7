"""Fetches pages of 100 kB and 10 MB through the base profile: time, peak memory, and the event loop's longest pause."""

import asyncio
import resource
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from aiohttp import web

from dsh.testing.fixtures import Boot
from dsh.testing.model import ScriptedModel

BLOCK = b"<div><h2>Head</h2><p>Some <b>text</b> and <a href='/x'>a link</a>, with more words to fill it.</p></div>\n"


async def page(request: web.BaseRequest) -> web.StreamResponse:
    response = web.StreamResponse(headers={"content-type": "text/html"})
    await response.prepare(request)
    for _ in range(int(request.path[1:]) // 100_000):
        await response.write(BLOCK * (100_000 // len(BLOCK)))
    return response


async def watch(pauses: list[float]) -> None:
    while True:
        began = time.perf_counter()
        await asyncio.sleep(0.001)
        pauses.append(time.perf_counter() - began)


async def main() -> None:
    async with AsyncExitStack() as stack:
        root, model = Path(stack.enter_context(tempfile.TemporaryDirectory())), stack.enter_context(ScriptedModel())
        (root / "workspace").mkdir()
        runner = web.ServerRunner(web.Server(page))
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        env = {"HOME": str(root), "DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": model.url}
        settings = "permissions: {allow: [web_fetch]}\nfetch: {privateHosts: [127.0.0.1]}"
        dsh = await Boot(stack, model, root / "workspace", env)(settings=settings)
        for size in 100_000, 100_000, 10_000_000, 10_000_000:
            pauses: list[float] = []
            watching, began = asyncio.create_task(watch(pauses)), time.perf_counter()
            result = await dsh.call("web_fetch", url=f"http://127.0.0.1:{runner.addresses[0][1]}/{size}")
            seconds, peak = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            watching.cancel()
            assert result.code is None, result.text
            print(f"{size / 1e6:4g} MB: {seconds:.3f} s, peak {peak:.0f} MB, longest pause {max(pauses) * 1000:.0f} ms")


if __name__ == "__main__":
    asyncio.run(main())
