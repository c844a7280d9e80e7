"""The other machine's processes. Their output is sent ahead, within a window."""

import asyncio
import errno
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, cast

from msgspec.structs import replace

from cordis import Context
from dsh.world.ssh.frames import WINDOW
from dsh.world.ssh.link import Channel, Link
from dsh.world.subprocess import Command, Exit, Process, Size
from dsh.world.subprocess.environment import split

_HANG_UP = 1


class Stream:
    def __init__(self, consumed: Callable[[int], None]) -> None:
        self._consumed = consumed
        self._data = bytearray()
        self._ready = asyncio.Event()
        self._ended = False
        self._unreported = 0

    def feed(self, data: bytes) -> None:
        self._data += data
        self._ended = self._ended or not data
        self._ready.set()

    async def read(self, n: int, /) -> bytes:
        await self._ready.wait()
        data = bytes(self._data[:n])
        del self._data[:n]
        if not (self._data or self._ended):
            self._ready.clear()
        self._unreported += len(data)
        if self._unreported >= WINDOW // 4:
            self._consumed(self._unreported)
            self._unreported = 0
        return data


class RemoteProcess:
    def __init__(self, owner: Context, channel: Channel, number: int, name: str) -> None:
        self.stdout = Stream(partial(channel.tell, "consumed", number, "stdout"))
        self.stderr = Stream(partial(channel.tell, "consumed", number, "stderr"))
        self._channel, self._number = channel, number
        self._exit: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
        self._stopping: asyncio.Task[None] | None = None
        self._effect = owner.defer(self.stop, f"process {name}")
        channel.listeners[number] = self._heard

    async def write(self, data: bytes) -> None:
        if self._stopping:
            raise BrokenPipeError("the process's input is closed")
        if data:
            await self._channel.ask("subprocess", "write", self._number, data)

    def close_stdin(self) -> None:
        self._channel.tell("close_stdin", self._number)

    def resize(self, size: Size) -> None:
        self._channel.tell("resize", self._number, size)

    async def wait(self) -> Exit:
        return await asyncio.shield(self._exit)

    async def survivors(self) -> list[str]:
        with suppress(OSError):  # It has been stopped, by us or with the connection.
            return cast(list[str], await self._channel.ask("subprocess", "survivors", self._number))
        return []

    async def stop(self) -> None:
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    async def _stop(self) -> None:
        with suppress(OSError):
            await self._channel.ask("subprocess", "stop", self._number)
        self._heard("lost", "")
        del self._channel.listeners[self._number]
        self._effect.forget()

    def _heard(self, topic: str, value: Any) -> None:
        for name, stream in (("stdout", self.stdout), ("stderr", self.stderr)):
            if topic in (name, "lost"):
                stream.feed(value if topic == name else b"")
        if topic in ("exit", "lost") and not self._exit.done():
            self._exit.set_result(value if topic == "exit" else Exit(signal=_HANG_UP, lost=value))


class RemoteSubprocess:
    def __init__(self, link: Link, login: Mapping[str, str], is_secret: Callable[[str, str], bool]) -> None:
        self._link = link
        self._environment, self._withheld = split(login, is_secret)
        self._numbers = count()

    def environment(self) -> Mapping[str, str]:
        return self._environment

    def withheld(self) -> Mapping[str, str]:
        return self._withheld

    async def which(self, program: str) -> str | None:
        path = ":".join(folder for folder in self._environment.get("PATH", "").split(":") if folder.startswith("/"))
        return cast(str | None, await (await self._link.channel()).ask("subprocess", "which", program, path))

    async def spawn(self, owner: Context, command: Command) -> Process:
        if command.thread:
            raise OSError(errno.ENOTSUP, "A thread of ours cannot confine a process on another machine")
        channel, number = await self._link.channel(), next(self._numbers)
        process = RemoteProcess(owner, channel, number, command.argv[0])
        try:
            await channel.ask("subprocess", "spawn", number, replace(command, env={**self._environment, **command.env}))
        except BaseException:
            await process.stop()
            raise
        return process
