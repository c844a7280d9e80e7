"""JSON-RPC with a language server, over its standard streams."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec

from dsh.core.data import Json, encode
from dsh.core.tools import ToolError
from dsh.world.shell.commands import stop_gently
from dsh.world.subprocess import Process
from dsh.world.subprocess.reading import Kept

MAX_MESSAGE = 64_000_000
#: The server was busy with a change, and wants to be asked again.
_TRY_AGAIN = (-32801, -32802)


class DeadError(ToolError):
    """The server has gone, or cannot be understood."""


class Connection:
    def __init__(self, name: str, process: Process, heard: Callable[[str, Any], None]) -> None:
        self.name = name
        self.dead = False
        self._process = process
        self._heard = heard
        self._ids = count(1)
        self._waiting: dict[int, asyncio.Future[Json | None]] = {}
        self._stderr = Kept(500, end=True)
        self._misbehaviour = ""

    async def serve(self) -> None:
        """Until the server ends. Cancelling ends it."""
        complaints = asyncio.create_task(self._stderr.drain(self._process.stderr))
        try:
            await self._read()
            await asyncio.wait([complaints], timeout=0.2)
        except (ValueError, LookupError, TypeError, msgspec.MsgspecError, OSError) as error:
            self._misbehaviour = f"it sent something that is not the protocol: {error}"
        finally:
            self.dead = True
            for answer in self._waiting.values():
                if not answer.done():
                    answer.set_result(None)
            self._process.close_stdin()
            await stop_gently(self._process)
            await complaints

    async def request(self, method: str, params: Json) -> Any:
        for pause in (0.05, 0.2, 1, 3, 0):
            reply = await self._exchange(method, params)
            if not (error := reply.get("error")):
                return reply.get("result")
            if error.get("code") not in _TRY_AGAIN or not pause:
                raise ToolError(f"{self.name} could not answer: {str(error.get('message'))[:500]}")
            await asyncio.sleep(pause)
        return None

    async def notify(self, method: str, params: Json) -> None:
        await self._send({"method": method, "params": params})

    async def _exchange(self, method: str, params: Json) -> Json:
        number = next(self._ids)
        answer = self._waiting[number] = asyncio.Future[Json | None]()
        try:
            await self._send({"id": number, "method": method, "params": params})
            if self.dead or (reply := await answer) is None:
                last_words = self._misbehaviour or self._stderr.text or "it gave no reason"
                raise DeadError(f"the language server {self.name} ended: {last_words}")
            return reply
        finally:
            del self._waiting[number]

    async def _send(self, message: Json) -> None:
        body = encode({"jsonrpc": "2.0", **message})
        with suppress(OSError):  # `serve` finds out why.
            await self._process.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    async def _read(self) -> None:
        buffer = bytearray()
        while data := await self._process.stdout.read(1 << 18):
            buffer += data
            while header := re.match(rb"(?is).{0,1000}?content-length: *(\d+).{0,1000}?\r\n\r\n", buffer):
                if (size := int(header[1])) > MAX_MESSAGE:
                    raise ValueError(f"a message of {size:,} bytes")
                if len(buffer) < (end := header.end() + size):
                    break
                body, buffer = buffer[header.end() : end], buffer[end:]
                await self._take(msgspec.json.decode(body, type=dict[str, Any]))
            if not header and len(buffer) > 4000:
                raise ValueError(repr(bytes(buffer[:100])))

    async def _take(self, message: Json) -> None:
        if "method" not in message:
            if (answer := self._waiting.get(message.get("id", 0))) and not answer.done():
                answer.set_result(message)
            return
        self._heard(message["method"], message.get("params"))
        if "id" in message:
            # We hold no settings for it, and make no edits.
            wanted = message["params"]["items"] if message["method"] == "workspace/configuration" else None
            await self._send({"id": message["id"], "result": wanted and [None] * len(wanted)})
