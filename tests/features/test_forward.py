import asyncio
import socket
import urllib.request

import pytest

from dsh.core.commands import COMMANDS
from dsh.testing.fixtures import require


async def fetch(url):
    def get():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20) as response:
            return response.read()

    return await asyncio.to_thread(get)


async def test_a_server_in_the_sandbox_is_reachable_only_while_it_is_forwarded(boot, workspace):
    require("bwrap")
    (workspace / "page").write_bytes(page := bytes(range(256)) * 8000)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    app = await boot(profile="live")
    agent, url = await app.agent(), f"http://127.0.0.1:{port}"
    assert (await app[COMMANDS].run(agent, f"/forward {port}")).failed
    serve = f"/usr/bin/python3 -m http.server {port} --bind 127.0.0.1 >/dev/null 2>&1 &"
    await app.call("bash", command=f"{serve} until : </dev/tcp/127.0.0.1/{port}; do sleep 0.05; done 2>/dev/null")
    with pytest.raises(OSError, match="refused"):
        await fetch(url)
    assert "give a port" in (await app[COMMANDS].run(agent, "/forward 000000001234567")).text

    assert (await app[COMMANDS].run(agent, f"/forward {port}")).text == f"Port {port} is at {url}"
    assert await asyncio.gather(*(fetch(f"{url}/page") for _ in range(4))) == [page] * 4
    assert (await app[COMMANDS].run(agent, f"/forward stop {port}")).text == "No port is forwarded."
    with pytest.raises(OSError, match="refused"):
        await fetch(url)
