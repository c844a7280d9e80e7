"""What runs on the other machine. When its input ends, it stops all that it started."""

import asyncio
import errno
import os
import shutil
import sys
from collections.abc import Coroutine
from typing import Any

from dsh.world.fs.disk import LocalFileSystem
from dsh.world.ssh.frames import GREETING, WINDOW, pack, unpack
from dsh.world.subprocess import Command, Size
from dsh.world.subprocess.family import MARK, Watchdog, close_own_memory
from dsh.world.subprocess.pipes import Pipe
from dsh.world.subprocess.process import LocalProcess


class FarSide:
    """A request is `[id, target, method, arguments, options]`. We send `[id, result]` and `[topic, process, value]`."""

    def __init__(self) -> None:
        self._fs = LocalFileSystem()
        self._out, self._sending = Pipe(1), asyncio.Lock()
        self._id = os.urandom(8).hex()
        self._watchdog = Watchdog(self._id)
        self._processes: dict[int, LocalProcess] = {}
        #: For each stream that is being sent, the sizes that the reader has got through.
        self._credit: dict[tuple[int, str], asyncio.Queue[int]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def serve(self) -> None:
        reader = asyncio.StreamReader(1 << 20)
        await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), sys.stdin)
        try:
            await self._out.write(GREETING + pack([dict(os.environ)]))
            while True:
                self._begin(self._answer(*await unpack(reader.readexactly)))
        except (EOFError, OSError):
            await asyncio.gather(*(process.stop() for process in self._processes.values()))
            self._watchdog.dismiss()

    async def which(self, program: str, path: str) -> str | None:
        return shutil.which(program, path=path)

    async def spawn(self, number: int, command: Command) -> None:
        mark = f"{self._id}-{number}"
        process = LocalProcess(self._watchdog, mark)
        try:
            process.start(command, {**{k: v for k, v in command.env.items() if v is not None}, MARK: mark})
        except BaseException:
            process.release()
            raise
        self._processes[number] = process
        for topic, pipe in (("stdout", process.stdout), ("stderr", process.stderr)):
            self._credit[number, topic] = asyncio.Queue()
            self._begin(self._forward(number, topic, pipe))
        self._begin(self._report_exit(number, process))

    async def consumed(self, number: int, topic: str, size: int) -> None:
        if credit := self._credit.get((number, topic)):
            credit.put_nowait(size)

    async def write(self, number: int, data: bytes) -> None:
        await self._processes[number].write(data)

    async def close_stdin(self, number: int) -> None:
        self._processes[number].close_stdin()

    async def resize(self, number: int, size: Size) -> None:
        self._processes[number].resize(size)

    async def survivors(self, number: int) -> list[str]:
        return await self._processes[number].survivors()

    async def stop(self, number: int) -> None:
        await self._processes[number].stop()
        for topic in ("stdout", "stderr"):
            await self.consumed(number, topic, WINDOW)
        del self._processes[number]

    async def _answer(self, request: int, target: str, method: str, arguments: Any, options: Any) -> None:
        try:
            result = await getattr(self._fs if target == "fs" else self, method)(*arguments, **options)
        except OSError as error:
            result = error
        except Exception as error:
            result = OSError(errno.EINVAL, f"{type(error).__name__}: {error}")
        if request:
            await self._send([request, result])

    async def _forward(self, number: int, topic: str, pipe: Pipe) -> None:
        room, credit = WINDOW, self._credit[number, topic]
        while data := await pipe.read(1 << 18):
            await self._send([topic, number, data])
            room -= len(data)
            while room <= 0:
                room += await credit.get()
        del self._credit[number, topic]
        await self._send([topic, number, b""])

    async def _report_exit(self, number: int, process: LocalProcess) -> None:
        await self._send(["exit", number, await process.wait()])

    async def _send(self, message: list[Any]) -> None:
        async with self._sending:
            await self._out.write(pack(message))

    def _begin(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(self._tasks.discard)


def main() -> None:
    async def serve() -> None:
        await FarSide().serve()

    close_own_memory()
    asyncio.run(serve())
