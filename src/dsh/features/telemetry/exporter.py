"""Sends spans over OTLP/HTTP in batches. A collector that is slow or down never holds up a turn."""

import asyncio
from collections import deque
from collections.abc import Mapping
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec

from cordis import Context, Options
from cordis.errors import log
from dsh.core.data import Json, encode
from dsh.core.network import NetworkError, load_client, way_to
from dsh.core.session import SESSION_EVENT, Logged, Session
from dsh.features.telemetry.spans import Spans, attributes
from dsh.launch import HOST

inject = [HOST]

_MAX_WAITING = 10_000
_BATCH = 512


class Config(Options):
    #: The collector's address for OTLP over HTTP, such as `http://127.0.0.1:4318`.
    endpoint: Annotated[str, msgspec.Meta(pattern=r"^https?://[^/\s]")]
    headers: dict[str, str] = {}
    service_name: str = "dsh-py"
    #: Also send replies, the subjects of calls and their results.
    content: bool = False
    interval_ms: Annotated[int, msgspec.Meta(gt=0)] = 5000
    timeout_ms: Annotated[int, msgspec.Meta(gt=0)] = 3000


class Exporter:
    def __init__(self, config: Config, env: Mapping[str, str]) -> None:
        self._config = config
        self._env = env
        self._url = config.endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        self._folds: WeakKeyDictionary[Session, Spans] = WeakKeyDictionary()
        self._waiting: deque[Json] = deque(maxlen=_MAX_WAITING)
        self._failing = False

    def on_event(self, logged: Logged) -> None:
        if logged.session not in self._folds:
            self._folds[logged.session] = Spans(logged.session.header, self._config.content)
        if span := self._folds[logged.session].apply(logged.event):
            self._waiting.append(span)

    async def keep_sending(self) -> None:
        while True:
            await asyncio.sleep(self._config.interval_ms / 1000)
            await self.flush()

    async def flush(self) -> None:
        """What cannot be sent waits for the next time; past a limit, the oldest spans are dropped."""
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
            settled = False
            try:
                settled = await self._send(batch)
            finally:
                if not settled:
                    self._waiting = deque([*batch, *self._waiting], _MAX_WAITING)
            if not settled:
                return

    async def _send(self, spans: list[Json]) -> bool:
        """False if it is worth another try."""
        await load_client()
        import aiohttp

        config = self._config
        resource = {"attributes": attributes({"service.name": config.service_name})}
        body = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"scope": {"name": "dsh"}, "spans": spans}]}]}
        headers = {**config.headers, "content-type": "application/json"}
        try:
            way = await way_to(self._url, self._env)
            async with (
                aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(config.timeout_ms / 1000)) as client,
                client.post(self._url, data=encode(body), headers=headers, allow_redirects=False, **way) as response,
            ):
                problem = "" if response.status < 300 else f"HTTP {response.status}"
                settled = response.status not in (429, 502, 503, 504)
        except NetworkError as error:
            problem, settled = str(error), False
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            problem, settled = type(error).__name__, False
        if problem and not self._failing:
            log.warning("spans were not exported (%s). Check the collector, and the row `telemetry`.", problem)
        self._failing = bool(problem)
        return settled


def apply(ctx: Context, config: Config) -> None:
    exporter = Exporter(config, ctx[HOST].env)
    ctx.defer(exporter.flush, "last spans")
    ctx.spawn(exporter.keep_sending(), "export")
    ctx.on(SESSION_EVENT, exporter.on_event, everywhere=True)
