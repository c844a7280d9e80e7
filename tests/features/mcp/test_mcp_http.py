import asyncio
import json
import socket

import aiohttp
import pytest
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp_rig import ALLOW, Remote, declare, states

from dsh.features.mcp import MCP, McpError
from dsh.safety.credentials import CREDENTIALS
from dsh.testing.model import Step


@pytest.fixture
async def remote(serve, home):
    remote = Remote()
    remote.url = f"http://127.0.0.1:{await serve(remote.handle)}/mcp"
    declare(home / "mcp.json", r={"type": "http", "url": remote.url})
    return remote


async def browse(url):
    async with aiohttp.ClientSession() as browser, browser.get(url) as page:
        return await page.text()


async def test_a_forgotten_session_is_renewed_and_a_call_that_may_have_run_is_not_repeated(remote, boot):
    dsh = await boot(settings=ALLOW)
    await dsh.call("mcp__r__look")
    remote.sessions.clear()
    assert (await dsh.call("mcp__r__browse")).code is None
    assert "may have run" in (await dsh.call("mcp__r__change")).text
    assert json.loads((await dsh.call("mcp__r__look")).text)["calls"] == ["look", "browse", "change", "look"]


async def test_a_server_that_does_not_answer_the_goodbye_does_not_block_unloading(remote, boot):
    remote.hang = True
    assert (await (await boot()).call("mcp__r__look")).code is None
    await boot.stop()


async def test_a_header_takes_a_variable(remote, boot, home, dsh_env):
    remote.token = dsh_env["SOME_TOKEN"] = "static-0123456789"
    good, bad = ({"url": remote.url, "headers": {"Authorization": f"Bearer {key}"}} for key in ("${SOME_TOKEN}", "no"))
    declare(home / "mcp.json", good=good, bad=bad)
    dsh = await boot()
    assert "answered HTTP 401" in (await dsh.run(Step(text="Done."))).notices[0]
    assert await states(dsh) == {"good": "connected", "bad": "failed"}


async def test_login_refresh_and_logout(remote, boot, cli, home, workspace):
    remote.token = "nobody has it"
    dsh = await boot()
    assert "dsh mcp login r" in (await dsh.run(Step(text="Done."))).notices[0]
    with cli.start("mcp", "login", "r") as process:
        url = [await asyncio.to_thread(process.stdout.readline) for _ in range(2)][1]
        assert "close this page" in await browse(url.strip())
        assert await asyncio.to_thread(process.communicate) == ("Signed in to r.\n", "")
    assert (await dsh.call("mcp__r__look")).code is None
    remote.token = "expired"
    assert (await dsh.call("mcp__r__look")).code is None
    assert remote.issued == 2
    assert "0123456789" not in dsh[CREDENTIALS].mask(f"{remote.token} {remote.refresh}")
    assert (home / "credentials.json").stat().st_mode & 0o777 == 0o600

    remote.token = remote.refresh = "revoked"
    assert "dsh mcp login r" in (await dsh.call("mcp__r__look")).text
    await dsh[MCP].logout(str(workspace), "r")
    assert dsh[CREDENTIALS].stored() == []


async def test_a_refused_login_stores_nothing(remote, boot, workspace):
    remote.token, remote.refuse = "nobody has it", True
    dsh, visits = await boot(), []
    with pytest.raises(McpError, match="access_denied"):
        await dsh[MCP].login(str(workspace), "r", lambda url: visits.append(asyncio.create_task(browse(url))))
    await asyncio.gather(*visits)
    assert dsh[CREDENTIALS].stored() == []


@pytest.mark.parametrize(("kind", "path", "version"), [("http", "mcp", "2026-07-28"), ("sse", "sse", "2025-11-25")])
async def test_the_sdks_own_server(boot, home, kind, path, version):
    sdk = MCPServer("sdk")

    @sdk.tool()
    def which(ctx: Context) -> str:
        return ctx.protocol_version

    app = sdk.sse_app() if kind == "sse" else sdk.streamable_http_app()
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        declare(home / "mcp.json", r={"type": kind, "url": f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"})
        serving = asyncio.create_task(server.serve([listener]))
        try:
            assert (await (await boot(settings=ALLOW)).call("mcp__r__which")).text == version
        finally:
            await boot.stop()
            server.should_exit = True
            await serving
