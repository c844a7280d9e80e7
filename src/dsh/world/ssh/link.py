"""Requests to the other machine. A lost connection fails those in flight, and the next one connects again."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import count
from typing import Any

import asyncssh

from dsh.world.ssh import DisconnectedError
from dsh.world.ssh.dial import Line
from dsh.world.ssh.frames import pack, unpack

#: Takes a process's output or its exit, by topic; or, as the topic `lost`, why nothing more will come.
Listener = Callable[[str, Any], None]


class Channel:
    """One connection's life."""

    def __init__(self, line: Line, machine: str) -> None:
        self.environment = line.environment
        self.listeners: dict[int, Listener] = {}
        self._line = line
        self._loss = f"the connection to {machine} was lost, and is made again by the next call"
        self._ids = count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._reading = asyncio.create_task(self._read(), name=f"connection to {machine}")

    @property
    def open(self) -> bool:
        return not self._reading.done()

    async def ask(self, target: str, method: str, *arguments: object, **options: object) -> Any:
        if not self.open:
            raise DisconnectedError(self._loss)
        answer = self._waiting[request := next(self._ids)] = asyncio.get_running_loop().create_future()
        try:
            self._write([request, target, method, arguments, options])
            if isinstance(result := await answer, OSError):
                raise result
            return result
        finally:
            del self._waiting[request]

    def tell(self, method: str, *arguments: object) -> None:
        self._write([0, "subprocess", method, arguments, {}])

    async def close(self) -> None:
        """The other side stops what it started, and then hangs up."""
        with suppress(OSError):
            self._line.process.stdin.write_eof()
        await asyncio.wait([self._reading], timeout=5)
        self._reading.cancel()
        await asyncio.wait([self._reading])
        await self._line.connection.wait_closed()

    def _write(self, message: list[Any]) -> None:
        with suppress(OSError, asyncssh.Error):  # The reader finds out.
            self._line.process.stdin.write(pack(message))

    async def _read(self) -> None:
        try:
            with suppress(EOFError, OSError, ValueError, asyncssh.Error):
                while True:
                    match await unpack(self._line.process.stdout.readexactly):
                        case [request, result] if request in self._waiting:
                            _settle(self._waiting[request], result)
                        case [topic, number, value] if number in self.listeners:
                            self.listeners[number](topic, value)
        finally:
            self._line.connection.abort()
            for answer in self._waiting.values():
                _settle(answer, DisconnectedError(self._loss))
            for listener in list(self.listeners.values()):
                listener("lost", self._loss)


class Link:
    def __init__(self, machine: str, dial: Callable[[], Awaitable[Line]]) -> None:
        self._machine, self._dial = machine, dial
        self._channel: Channel | None = None
        self._dialling = asyncio.Lock()
        self._closed = False

    async def channel(self) -> Channel:
        async with self._dialling:
            if self._closed:
                raise DisconnectedError(f"the connection to {self._machine} is closed")
            if not (self._channel and self._channel.open):
                self._channel = Channel(await self._dial(), self._machine)
            return self._channel

    async def close(self) -> None:
        async with self._dialling:
            self._closed = True
        if self._channel:
            await self._channel.close()


def _settle(answer: asyncio.Future[Any], result: object) -> None:
    if not answer.done():
        answer.set_result(result)
