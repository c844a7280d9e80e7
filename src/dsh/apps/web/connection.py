"""One WebSocket: the token in its first frame, then requests one way and batches of instructions the other."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from aiohttp import WSMsgType, web

from cordis import CordisError, Plugin, describe
from cordis.errors import log
from dsh.apps.web.access import Access
from dsh.core.data import Json, encode

if TYPE_CHECKING:
    from dsh.apps.web.site import WebSite
    from dsh.apps.web.tab import LiveTab

#: The page takes a silence of twice this for a lost connection.
_BEAT_SECONDS = 10
#: A page that is this many instructions behind is dropped. It connects again, and gets things as they then are.
_MAX_BEHIND = 5000
_UNAUTHORISED = 4401


class _Hello(msgspec.Struct):
    token: str
    #: From the link with which dsh opened the browser. It is exchanged for the token.
    ticket: str = ""
    url: str = "/"
    language: str = "en"
    #: What panels had put in the page's keeping before the connection was lost.
    kept: dict[str, str] = {}


class _Request(msgspec.Struct):
    id: int
    do: str
    args: Json = {}


class Outbox:
    def __init__(self) -> None:
        self._ops: list[Json] = []
        self._filled = asyncio.Event()
        self._is_behind = False

    def put(self, op: Json) -> None:
        self._is_behind = self._is_behind or len(self._ops) >= _MAX_BEHIND
        if not self._is_behind:
            self._ops.append(op)
            self._filled.set()

    async def drain(self, socket: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            while not self._is_behind:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_BEAT_SECONDS):
                        await self._filled.wait()
                self._filled.clear()
                ops, self._ops = self._ops, []
                await socket.send_frame(encode(ops), WSMsgType.TEXT)
            await socket.close()


async def converse(site: WebSite, socket: web.WebSocketResponse, access: Access) -> None:
    try:
        hello = msgspec.json.decode(await socket.receive_str(timeout=10), type=_Hello)
    except (TimeoutError, TypeError, ValueError, RecursionError, msgspec.DecodeError):
        hello = None
    ends = socket.get_extra_info("peername"), socket.get_extra_info("sockname")
    if hello and hello.ticket and all(ends) and site.ticket.redeem(hello.ticket, *ends):
        await socket.send_frame(encode([{"op": "token", "token": access.token}]), WSMsgType.TEXT)
    elif not hello or not access.accepts(hello.token):
        await socket.close(code=_UNAUTHORISED if hello else 1008)
        return
    from dsh.apps.web.tab import LiveTab

    scope, outbox = await site.ctx.plugin(Plugin(lambda _: None, "tab")), Outbox()
    tab = LiveTab(site, scope.ctx, outbox.put, hello.language)
    site.open_tabs.append(tab)
    try:
        scope.ctx.spawn(outbox.drain(socket), "sending")
        arrival = site.ctx.spawn(tab.arrive(hello.url, hello.kept), "opening")
        async for frame in socket:
            try:
                request = msgspec.json.decode(frame.data, type=_Request)
            except (TypeError, ValueError, RecursionError, msgspec.DecodeError):
                break
            # What the user asked for goes on to its end, even if the page is closed meanwhile.
            site.ctx.spawn(_answer(tab, request, arrival), request.do)
    finally:
        site.open_tabs.remove(tab)
        tab.close()
        await scope.dispose()
        await socket.close()


async def _answer(tab: LiveTab, request: _Request, arrival: asyncio.Task[None]) -> None:
    from dsh.apps.web.drawing import sentence

    try:
        if not tab.session and not arrival.done():
            await asyncio.wait([arrival])
        tab.send("ack", id=request.id, value=await tab.act(request.do, request.args))
    except Exception as error:
        if not isinstance(error, CordisError):
            log.error("%s failed: %s", request.do, describe(error), exc_info=error)
        tab.send("ack", id=request.id, error=sentence(error))
