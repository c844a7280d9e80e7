"""Talking to another program in lines of JSON. One task reads and acts, so stopping it stops all that it does."""

import asyncio
import itertools
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self

from cordis import CordisError
from dsh.core.data import Json, clean, encode
from dsh.core.rpc import NO_SUCH_METHOD
from dsh.core.stdio import MAX_LINE_BYTES
from dsh.world.shell.commands import how_it_ended
from dsh.world.subprocess import Process
from dsh.world.subprocess.reading import Kept, LineTooLongError, lines

#: Seconds that a program gets to store its conversation, after a turn that it has finished.
_SAVING = 3

#: Takes a method and its parameters. For a request it gives the result, or `None` if there is no such method.
Handler = Callable[[str, Json], Awaitable[Json | None]]


class Program:
    """Leaving the `async with` ends the process and all that it started."""

    def __init__(self, name: str, process: Process) -> None:
        self.name = name
        self._process = process
        self._lines = lines(process.stdout, MAX_LINE_BYTES)
        self._stderr = Kept(2000, end=True)
        self._ids = itertools.count(1)

    async def __aenter__(self) -> Self:
        self._draining = asyncio.create_task(self._stderr.drain(self._process.stderr))
        return self

    async def __aexit__(self, error_type: object, *details: object) -> None:
        try:
            if not error_type:
                self._process.close_stdin()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._process.wait(), _SAVING)
        finally:
            self._draining.cancel()
            await self._process.stop()

    async def send(self, frame: Json) -> None:
        with suppress(OSError):  # It has ended, and `receive` will say how.
            await self._process.write(encode(frame) + b"\n")

    async def receive(self) -> Json:
        """The next object. Other lines, such as a banner, are skipped. Raises `CordisError` if the program ends."""
        try:
            async for line in self._lines:
                with suppress(ValueError, RecursionError):
                    if isinstance(frame := clean(json.loads(line)), dict):
                        return frame
        except LineTooLongError as error:
            raise CordisError(f"{self.name} {error}") from None
        ending = how_it_ended(await self._process.wait())
        await asyncio.wait([self._draining], timeout=0.2)
        raise CordisError(f"{self.name} ended early ({ending}). {self._stderr.text}".strip())

    async def request(self, method: str, params: Json, handler: Handler) -> Json:
        """A JSON-RPC request. Whatever arrives before its answer goes to `handler`."""
        await self.send({"jsonrpc": "2.0", "id": (key := next(self._ids)), "method": method, "params": params})
        while "method" in (frame := await self.serve_one(handler)) or frame.get("id") != key:
            pass
        if error := frame.get("error"):
            raise CordisError(f"{self.name} refused {method}: {error.get('message')}")
        return frame.get("result") or {}

    async def serve_one(self, handler: Handler) -> Json:
        if "method" in (frame := await self.receive()):
            result = await handler(frame["method"], frame.get("params") or {})
            if "id" in frame:
                refusal = {"error": {"code": NO_SUCH_METHOD, "message": "not supported"}}
                await self.send(
                    {"jsonrpc": "2.0", "id": frame["id"]} | (refusal if result is None else {"result": result})
                )
        return frame
