"""The HTTP side: an empty shell and its files for anyone, and the socket and images for whoever has the token."""

from __future__ import annotations

import asyncio
import errno
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler

from cordis import CordisError
from dsh.apps.web.access import HEADERS, Access, tls_for, token_for
from dsh.apps.web.connection import converse
from dsh.apps.web.options import Listening
from dsh.core import images
from dsh.core.data import encode
from dsh.core.session import Session
from dsh.launch import HOST, UsageError
from dsh.safety.credentials import CREDENTIALS

if TYPE_CHECKING:
    from dsh.apps.web.site import WebSite

_STATIC = Path(__file__).with_name("static")
#: In the order of the cascade. They go as one, since each request costs a cold page several milliseconds.
_SHEETS = ("theme", "controls", "layout", "conversation", "code", "composer", "panels", "settings")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".svg": "image/svg+xml"}


@asynccontextmanager
async def listen(site: WebSite, listening: Listening) -> AsyncIterator[str]:
    tls, credentials = tls_for(listening), site.ctx.get(CREDENTIALS)
    if not credentials:
        raise UsageError("the row `credentials`, which keeps the token, is not running.")
    token = await token_for(credentials, listening)
    runner = web.AppRunner(_Routes(site, Access(token, listening)).app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await _bind(web.TCPSite(runner, listening.host, listening.port, ssl_context=tls), listening)
        site.ctx.spawn(asyncio.to_thread(_warm_up, site.ctx[HOST].home), "warming up")
        anywhere = listening.host in ("", "0.0.0.0", "::")
        host = next(iter(listening.allow_host), "localhost") if anywhere else listening.host
        address = f"{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
        yield f"{'https' if tls else 'http'}://{address}/#token={quote(token, safe='')}"
    finally:
        await runner.cleanup()


async def _bind(server: web.TCPSite, listening: Listening) -> None:
    if not 0 <= listening.port <= 65535:
        raise UsageError(f"{listening.port} is not a port. Give --port a number up to 65535.")
    try:
        await server.start()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            remedy = "If dsh is running there, use that one; or choose another with --port."
            raise UsageError(f"port {listening.port} is in use. {remedy}") from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        raise UsageError(f"cannot listen on {listening.host}:{listening.port}: {cause}. See --host.") from None


def _warm_up(home: Path) -> None:
    """Do what the first page would wait for while the browser starts."""
    from dsh.apps.web import drawing, tab  # noqa: F401

    drawing.prepare(home)


class _Routes:
    def __init__(self, site: WebSite, access: Access) -> None:
        self._site, self._access = site, access
        self._files = {path.name: path for path in _STATIC.iterdir() if path.suffix in _TYPES}
        self._sockets: set[web.WebSocketResponse] = set()

        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._check(request)
            try:
                return await handler(request)
            except CordisError as error:
                raise web.HTTPUnprocessableEntity(text=str(error)) from None

        self.app = web.Application(middlewares=[guard], client_max_size=images.MAX_INPUT_BYTES)
        self.app.on_response_prepare.append(self._add_headers)
        self.app.on_shutdown.append(self._hang_up)
        self.app.add_routes([
            web.get("/", self._file),
            web.get("/s/{session}", self._file),
            web.get("/static/{name}", self._file),
            web.get("/style.css", self._style),
            web.get("/socket", self._socket),
            web.post("/api/images/{session}", self._store_image),
            web.get("/api/images/{session}/{digest}", self._image),
        ])  # fmt: skip

    def _check(self, request: web.Request) -> None:
        if refusal := self._access.refusal(request.headers.get("Host", ""), request.headers.get("Origin")):
            raise web.HTTPForbidden(text=refusal)
        is_open = request.method in ("GET", "HEAD") and not request.path.startswith("/api/")
        if not is_open and not self._access.accepts(request.headers.get("Authorization", "").removeprefix("Bearer ")):
            raise web.HTTPUnauthorized(text="This needs the token. Open the link that dsh web printed.")

    async def _add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    async def _file(self, request: web.Request) -> web.Response:
        if not (path := self._files.get(request.match_info.get("name", "shell.html"))):
            raise web.HTTPNotFound
        return web.Response(body=path.read_bytes(), content_type=_TYPES[path.suffix], charset="utf-8")

    async def _style(self, request: web.Request) -> web.Response:
        sheets = b"".join((_STATIC / f"{name}.css").read_bytes() for name in _SHEETS)
        return web.Response(body=sheets, content_type="text/css", charset="utf-8")

    async def _socket(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(heartbeat=20, compress=False, timeout=1)
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            await converse(self._site, socket, self._access)
        finally:
            self._sockets.discard(socket)
        return socket

    async def _hang_up(self, app: web.Application) -> None:
        await asyncio.gather(*(socket.close(code=1001) for socket in list(self._sockets)))

    async def _store_image(self, request: web.Request) -> web.Response:
        images.check_size(request.content_length or 0)
        picture = await asyncio.to_thread(images.prepare, await request.read())
        return web.Response(body=encode(picture.attach(self._session(request))), content_type="application/json")

    async def _image(self, request: web.Request) -> web.Response:
        data = self._session(request).journal.attachment(request.match_info["digest"])
        return web.Response(body=data, content_type="image/png" if data.startswith(b"\x89PNG") else "image/jpeg")

    def _session(self, request: web.Request) -> Session:
        for tab in self._site.open_tabs:
            if tab.session and tab.session.id == request.match_info["session"]:
                return tab.session
        raise web.HTTPNotFound(text="No page shows that session.")
