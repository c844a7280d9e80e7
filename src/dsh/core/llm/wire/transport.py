"""Provides `llm-transport`: sends a request and reads its stream, over connections that all formats share."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from cordis import Context, Options
from dsh.core.llm import Adapter, Endpoint, ModelError, Reply, Request
from dsh.core.llm.providers import Positive
from dsh.core.llm.wire import TRANSPORT, Format, Opening
from dsh.core.llm.wire.body import Body
from dsh.core.llm.wire.failures import explained, failure
from dsh.core.llm.wire.reader import Reader
from dsh.core.llm.wire.sse import Splitter
from dsh.core.network import NetworkError, load_client, network_failure, way_to
from dsh.launch import HOST

if TYPE_CHECKING:
    import aiohttp

    from dsh.core.network import Way

inject = [HOST]

_MAX_ERROR_BYTES = 64 * 1024
_LINGER_SECONDS = 2
#: Roughly what a new connection costs, and so how long it pays to wait for the end of the session's last response.
_HANDSHAKE_SECONDS = 0.05
_ENDING = f"{__name__}.ending"


class Config(Options):
    connect_ms: Positive = 10_000
    #: How long a stream may send nothing at all, unless its provider has a `silenceMs`.
    silence_ms: Positive = 90_000
    #: How long keep-alives alone may hold it open.
    idle_ms: Positive = 600_000


class Http:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._config = config
        self._env = ctx[HOST].env
        self._client: aiohttp.ClientSession | None = None
        self._ways: dict[str, Way] = {}
        self._lingering: dict[aiohttp.ClientResponse, Callable[[], None]] = {}
        self._reading: set[aiohttp.ClientResponse] = set()
        self._preparing = asyncio.Lock()

    def adapter(self, format: Format) -> Adapter:
        return partial(self._stream, format)

    async def close(self) -> None:
        for end in list(self._lingering.values()):
            end()
        for response in self._reading:
            response.close()  # Closing the client alone would leave its reader waiting.
        if self._client:
            await self._client.close()

    async def _stream(self, format: Format, endpoint: Endpoint, request: Request) -> Reply:
        body, reader = Body.of(format, endpoint, request), format.reader()
        try:
            try:
                await self._exchange(endpoint, request, body, reader)
            except (ModelError, NetworkError) as error:
                if not (reader.whole and error.kind == "transport"):  # Only the usage can be missing then.
                    raise
            reply = reader.reply(request.header.model)
        except NetworkError as error:
            raise explained(ModelError(error.kind, str(error)), endpoint, request.header.model) from None
        except ModelError as error:
            raise explained(error, endpoint, request.header.model) from None
        body.measured(reply.usage)
        return reply

    async def _prepare(self, url: str) -> aiohttp.ClientSession:
        """Do what is slow once, and off the event loop."""
        if url not in self._ways:
            async with self._preparing:
                if url not in self._ways:
                    await load_client()
                    self._ways[url] = await way_to(url, self._env)
        if self._client is None:
            import aiohttp

            self._client = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=self._config.connect_ms / 1000),
            )
        return self._client

    async def _exchange(self, endpoint: Endpoint, request: Request, body: Body, reader: Reader) -> None:
        url = body.opening.url
        client = await self._prepare(url)
        import aiohttp

        if (ending := request.cache.pop(_ENDING, None)) and not ending.done():
            await asyncio.wait([ending], timeout=_HANDSHAKE_SECONDS)
        if client.closed:
            raise ModelError("transport", "the transport was reloaded")
        way, pieces = self._ways[url], body.encoded()
        watch = _Watch(endpoint.provider.silence_ms or self._config.silence_ms, self._config.idle_ms)
        try:
            async with watch.deadline:
                response = await client.post(
                    url,
                    data=_one_by_one(pieces),
                    headers=_headers(endpoint, body.opening) | {"content-length": str(sum(map(len, pieces)))},
                    allow_redirects=False,  # A redirect would carry the key and the conversation elsewhere.
                    **way,
                )
                self._reading.add(response)
                try:
                    await _read(response, reader, request, watch)
                except BaseException:
                    response.close()
                    raise
                finally:
                    self._reading.remove(response)
        except (aiohttp.ClientError, TimeoutError) as error:
            if watch.deadline.expired():
                raise ModelError("transport", watch.complaint) from None
            raise network_failure(error, url, way["proxy"]) from None
        if not response.closed:
            request.cache[_ENDING] = self._linger(response)

    def _linger(self, response: aiohttp.ClientResponse) -> asyncio.Future[None]:
        """The reply is whole but the response has not ended. If it soon does, its connection goes back to the pool."""
        loop = asyncio.get_running_loop()
        ended = loop.create_future()

        def end() -> None:
            if self._lingering.pop(response, None):
                timer.cancel()
                response.release()  # It closes the connection if there is more to come.
                ended.set_result(None)

        timer = loop.call_later(_LINGER_SECONDS, end)
        self._lingering[response] = end
        response.content.on_eof(end)
        return ended


class _Watch:
    """The deadline of a stream. Any bytes put it off, but without a real event only so far."""

    def __init__(self, silence_ms: int, idle_ms: int) -> None:
        self._silence, self._idle = silence_ms / 1000, max(idle_ms, silence_ms) / 1000
        self._now = asyncio.get_running_loop().time
        self._last_event = self._last_bytes = self._now()
        self.deadline = asyncio.timeout(self._silence)

    def heard(self, *, event: bool) -> None:
        self._last_bytes = self._now()
        if event:
            self._last_event = self._last_bytes
        self.deadline.reschedule(min(self._last_bytes + self._silence, self._last_event + self._idle))

    @property
    def complaint(self) -> str:
        if self._last_bytes + self._silence <= self._last_event + self._idle:
            return f"nothing arrived for {self._silence:g} s"
        return f"nothing but keep-alives arrived for {self._idle:g} s"


async def _read(response: aiohttp.ClientResponse, reader: Reader, request: Request, watch: _Watch) -> None:
    if response.status != 200:
        raise await _refusal(response)
    splitter = Splitter()
    preface: bytes | None = b""  # What came before any event, which may turn out to be a page or an error.
    while True:
        chunk = await response.content.readany()
        events = splitter.feed(chunk) if chunk else splitter.close()
        preface = None if events or preface is None else (preface + chunk)[:_MAX_ERROR_BYTES]
        alive = reader.take(events, request.on_delta)
        if reader.over or not chunk:
            break
        watch.heard(event=alive)
    if reader.whole:
        return
    if preface and preface.lstrip().startswith((b"{", b"[", b"<")):
        if b'"error"' in preface:
            raise failure(None, preface)
        raise ModelError("invalid", f"HTTP 200, but {response.content_type} came in place of an event stream")
    raise ModelError("transport", "the stream ended before the reply was complete")


async def _refusal(response: aiohttp.ClientResponse) -> ModelError:
    import aiohttp

    if 300 <= response.status < 400:
        target = response.headers.get("location", "").partition("?")[0]
        return failure(response.status, f"a redirect to {target} was not followed")
    body = b""
    with suppress(aiohttp.ClientError):  # The status stands, even if the body breaks off.
        while len(body) < _MAX_ERROR_BYTES and (chunk := await response.content.readany()):
            body += chunk
    return failure(response.status, body, response.headers)


async def _one_by_one(pieces: list[bytes]) -> AsyncIterator[bytes]:
    for piece in pieces:
        yield piece


def _headers(endpoint: Endpoint, opening: Opening) -> dict[str, str]:
    headers = {
        "content-type": "application/json",
        "accept": "text/event-stream",
        "user-agent": "dsh-py",
    } | opening.headers
    if endpoint.key:
        name = (endpoint.provider.key_header or opening.key_header).lower()
        headers[name] = f"Bearer {endpoint.key}" if name == "authorization" else endpoint.key
    for name, value in (endpoint.provider.headers or {}).items():
        if not (name + value).isprintable():
            raise ModelError("setup", f"the header {name!r} in settings.yml has a line break or a control character")
        headers[name.lower()] = value
    return headers


def apply(ctx: Context, config: Config) -> None:
    http = Http(ctx, config)
    ctx.defer(http.close, "connections")
    ctx.provide(TRANSPORT, http)
