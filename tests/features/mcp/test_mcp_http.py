import asyncio
import base64
import hashlib
import json
import socket

import aiohttp
import pytest
import uvicorn
from aiohttp import web
from mcp.server.mcpserver import Context, MCPServer
from mcp_mock import Mock
from mcp_rig import ALLOW, declare, states
from yarl import URL

from dsh.features.mcp import MCP, McpError
from dsh.safety.credentials import CREDENTIALS
from dsh.testing.model import Step


class Remote:
    """A server with sessions, and its authorization server."""

    def __init__(self):
        self.mock, self.sessions, self.issued = Mock(), set(), 0
        self.token = self.refresh = None
        self.refuse = self.hang = False

    async def handle(self, request):
        origin = str(request.url.origin())
        match request.path:
            case "/mcp":
                return await self.message(request, origin)
            case "/.well-known/oauth-protected-resource/mcp":
                return web.json_response({"resource": f"{origin}/mcp", "authorization_servers": [origin]})
            case "/.well-known/oauth-authorization-server":
                ends = {
                    f"{name}_endpoint": f"{origin}/as/{name}" for name in ("authorization", "token", "registration")
                }
                return web.json_response({"issuer": origin, "response_types_supported": ["code"], **ends})
            case "/as/registration":
                return web.json_response(await request.json() | {"client_id": "client"}, status=201)
            case "/as/authorization":
                self.challenge = request.query["code_challenge"]
                answer = {"error": "access_denied"} if self.refuse else {"code": "code"}
                back = URL(request.query["redirect_uri"]).with_query(state=request.query["state"], **answer)
                return web.Response(status=302, headers={"location": str(back)})
            case "/as/token":
                return self.grant(await request.post())
        return web.Response(status=404)

    def grant(self, form):
        proof = base64.urlsafe_b64encode(hashlib.sha256(form.get("code_verifier", "").encode()).digest())
        if proof.decode().rstrip("=") != self.challenge and form.get("refresh_token", "") != self.refresh:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.issued += 1
        self.token, self.refresh = (f"{kind}-0123456789abcdef-{self.issued}" for kind in ("access", "refresh"))
        return web.json_response({"access_token": self.token, "refresh_token": self.refresh, "token_type": "Bearer"})

    async def message(self, request, origin):
        if self.token and request.headers.get("authorization") != f"Bearer {self.token}":
            where = f'Bearer resource_metadata="{origin}/.well-known/oauth-protected-resource/mcp"'
            return web.Response(status=401, headers={"www-authenticate": where})
        if request.method == "DELETE" and self.hang:
            await asyncio.Event().wait()
        if request.method != "POST":
            return web.Response(status=405)
        message, session = await request.json(), request.headers.get("mcp-session-id")
        if message["method"] == "initialize":
            self.sessions.add(session := f"s{len(self.mock.calls)}")
        if session not in self.sessions:
            return web.Response(status=404 if session else 400)
        replies = self.mock.reply(message)
        if (message.get("params") or {}).get("name") == "change":
            request.transport.abort()
        headers = {"mcp-session-id": session}
        return web.json_response(replies[-1], headers=headers) if replies else web.Response(status=202)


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
