"""What the MCP tests share."""

import asyncio
import base64
import hashlib
import json
import sys

import mcp_mock
from aiohttp import web
from yarl import URL

from dsh.core.tools import TOOLS
from dsh.features.mcp import MCP, MCP_CHANGED

ALLOW = "permissions: {allow: [mcp__*]}"


class Remote:
    """A server with sessions, and its authorization server."""

    def __init__(self):
        self.mock, self.sessions, self.issued = mcp_mock.Mock(), set(), 0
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


def mock(*mode, **more):
    return {"command": sys.executable, "args": ["-S", mcp_mock.__file__, *mode], **more}


def declare(path, **servers):
    path.write_text(json.dumps({"mcpServers": servers}))


async def offered(dsh):
    return [name for name in dsh[TOOLS].offered(await dsh.agent()) if name.startswith("mcp_")]


async def states(dsh):
    return {status.name: status.state for status in await dsh[MCP].status(await dsh.agent())}


async def until_listed(dsh, tool):
    changed = asyncio.Event()
    dsh.ctx.on(MCP_CHANGED, lambda _: changed.set())
    while not any(tool in status.tools for status in await dsh[MCP].status(await dsh.agent())):
        await changed.wait()
        changed.clear()
