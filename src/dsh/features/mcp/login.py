"""Signing in to a remote server: the user's browser comes back to a port on loopback."""

import asyncio
import socket
from collections.abc import Callable

from aiohttp import web
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientInformationFull
from yarl import URL

from cordis import Context
from dsh.features.mcp import McpError, OAuthClient, ServerConfig
from dsh.features.mcp.link import Link
from dsh.features.mcp.tokens import Tokens
from dsh.safety.credentials import CREDENTIALS

_MINUTES = 5


class _Browser:
    def __init__(self, show: Callable[[str], object]) -> None:
        self._show = show
        self._state: str | None = None
        self._replies = asyncio.Queue[dict[str, str]]()
        self.problem = ""

    async def send_to(self, address: str) -> None:
        if (url := URL(address)).scheme not in ("http", "https"):
            self.problem = "the server's sign-in page is not a web address."
        if self.problem:
            raise McpError(self.problem)
        self._state = url.query.get("state")
        self._show(address)

    async def returned(self, request: web.BaseRequest) -> web.Response:
        if not self._state or request.query.get("state") != self._state:
            return web.Response(status=400, text="This is not the sign-in that dsh is waiting for.")
        self._replies.put_nowait(dict(request.query))
        return web.Response(text="You can close this page and go back to dsh.")

    async def code(self) -> AuthorizationCodeResult:
        reply = await self._replies.get()
        if "code" not in reply:
            self.problem = f"it was refused ({reply.get('error_description') or reply.get('error')})."
            raise McpError(self.problem)
        return AuthorizationCodeResult(code=reply["code"], state=reply["state"], iss=reply.get("iss"))


async def login(ctx: Context, config: ServerConfig, show: Callable[[str], object]) -> None:
    client, browser = config.oauth or OAuthClient(), _Browser(show)
    try:
        listener = socket.create_server(("127.0.0.1", client.callback_port))
    except (OSError, OverflowError):
        raise McpError(f"port {client.callback_port} cannot be used. Free it, or change oauth.callbackPort.") from None
    redirect = f"http://127.0.0.1:{listener.getsockname()[1]}/callback"
    tokens = Tokens(ctx[CREDENTIALS], config.url, fresh=True)
    if client.client_id:
        known = {"client_id": client.client_id, "redirect_uris": [redirect]}
        await tokens.set_client_info(OAuthClientInformationFull.model_validate(known))
    link = Link(ctx, config, tokens.provider(redirect, browser.send_to, browser.code))
    runner = web.ServerRunner(web.Server(browser.returned), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        async with asyncio.timeout(_MINUTES * 60), link.opened():
            await link.offering("")
    except TimeoutError:
        raise McpError(f"nobody signed in within {_MINUTES} minutes.") from None
    except Exception as error:
        raise McpError(f"the login failed: {browser.problem or link.explain(error, by_status=False)}") from None
    finally:
        await runner.cleanup()
    if not tokens.granted:
        raise McpError("that server asks for no login.")
