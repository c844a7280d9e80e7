"""One end of a JSON-RPC 2.0 connection, a frame to a line. A bad frame gets an error, and ends nothing."""

import asyncio
import itertools
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from cordis import ConfigError, Context, CordisError, describe, did_you_mean
from cordis.config import convert
from cordis.errors import log
from dsh.core.data import Json, encode
from dsh.core.json_input import parse_json
from dsh.core.stdio import MAX_LINE_BYTES, Stdio

P = TypeVar("P")

PARSE_ERROR, INVALID_REQUEST, NO_SUCH_METHOD, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32601, -32602, -32603
#: The request was understood, and could not be done.
REFUSED = -32000


class RpcError(CordisError):
    def __init__(self, message: str, code: int = REFUSED) -> None:
        super().__init__(message)
        self.code = code


class Peer:
    """Requests start in the order of arrival, and run side by side as tasks of `ctx`."""

    def __init__(self, ctx: Context, stdio: Stdio, refused: int = REFUSED) -> None:
        """`refused` is the code for a `CordisError`, in a protocol that gives ours another meaning."""
        self.stdio = stdio
        self._refused = refused
        self._ctx = ctx
        self._methods: dict[str, tuple[Any, Callable[[Any], Awaitable[object]]]] = {}
        self._ids = itertools.count(1)
        self._awaited: dict[object, asyncio.Future[Json]] = {}
        self._handling: set[asyncio.Task[None]] = set()
        #: The parameters of each request that is being handled, by its id.
        self.under_way: dict[object, object] = {}

    def method(self, name: str, params: type[P], handler: Callable[[P], Awaitable[object]]) -> None:
        self._methods[name] = params, handler

    def notify(self, method: str, params: object) -> None:
        self._send({"method": method, "params": params})

    async def request(self, method: str, params: object, result: type[P]) -> P:
        """Raises `CordisError` if the other side answers with an error, or with something else than a `result`."""
        key = f"dsh-{next(self._ids)}"
        future = self._awaited[key] = asyncio.get_running_loop().create_future()
        self._send({"id": key, "method": method, "params": params})
        try:
            frame = await future
        except asyncio.CancelledError:
            self.notify("$/cancel_request", {"requestId": key})
            raise
        finally:
            del self._awaited[key]
        if "error" in frame:
            raise RpcError(f"the client answered {method} with an error: {frame['error']}")
        return convert(frame.get("result"), result)

    async def serve(self) -> None:
        """Until stdin ends."""
        async for line in self.stdio.lines():
            try:
                self._receive(_parse(line))
            except RpcError as error:
                self._fail(None, error)

    async def finish(self) -> None:
        """Answer the requests that are under way, and send all that is left."""
        if self._handling:
            await asyncio.wait(self._handling)
        await self.stdio.flush()

    def _receive(self, frame: Json) -> None:
        key = frame.get("id")
        if not isinstance(key, str | int | None):
            raise RpcError("an id is a string or a whole number.", INVALID_REQUEST)
        if isinstance(frame.get("method"), str):
            task = self._ctx.spawn(self._handle(key, frame["method"], frame.get("params") or {}), frame["method"][:80])
            self._handling.add(task)
            task.add_done_callback(self._handling.discard)
        elif "result" not in frame and "error" not in frame:
            self._fail(key, RpcError("a frame needs a method, a result or an error.", INVALID_REQUEST))
        elif (future := self._awaited.get(key)) and not future.done():
            future.set_result(frame)

    async def _handle(self, key: object, method: str, params: object) -> None:
        try:
            if method not in self._methods:
                raise RpcError(
                    f"there is no method '{method[:80]}'.{did_you_mean(method[:80], self._methods)}", NO_SUCH_METHOD
                )
            shape, handler = self._methods[method]
            try:
                parsed = convert(params, shape)
            except ConfigError as error:
                raise RpcError(f"params of {method}: {error}", INVALID_PARAMS) from None
            self.under_way[key] = parsed
            try:
                result = await handler(parsed)
            finally:
                self.under_way.pop(key, None)
        except Exception as error:
            log.debug("%s failed", method, exc_info=error)
            if key is not None:
                self._fail(key, error)
        else:
            if key is not None:
                self._send({"id": key, "result": {} if result is None else result})

    def _fail(self, key: object, error: Exception) -> None:
        usual = self._refused if isinstance(error, CordisError) else INTERNAL_ERROR
        code = error.code if isinstance(error, RpcError) else usual
        self._send({"id": key, "error": {"code": code, "message": describe(error)}})

    def _send(self, frame: Json) -> None:
        self.stdio.send(encode({"jsonrpc": "2.0", **frame}))


def _parse(line: bytes | None) -> Json:
    if line is None:
        raise RpcError(f"a frame is past the limit of {MAX_LINE_BYTES >> 20} MB.", INVALID_REQUEST)
    try:
        frame = parse_json(line)
    except ValueError as error:
        raise RpcError(f"a frame is not JSON: {error}", PARSE_ERROR) from None
    if not isinstance(frame, dict):
        raise RpcError("a frame is one JSON object; batches are not supported.", INVALID_REQUEST)
    return frame
