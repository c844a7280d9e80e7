"""Lines over this process's stdin and stdout, for a protocol. Both ends may be slow, or anything but a pipe."""

import asyncio
import os
import stat
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

MAX_LINE_BYTES = 64 << 20
#: With this much unsent, `room` makes its callers wait.
_HIGH_WATER = 4 << 20
#: Each write wakes the other side, so lines are gathered for this long after one.
_GATHER_SECONDS = 0.005


class Stdio:
    """Takes both streams over. From then on, whatever else prints goes to stderr, and reads nothing."""

    def __init__(self) -> None:
        self._input, self._output = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
        #: Stdin is a file: nobody there can answer, and its end does not mean that a client has gone.
        self.is_scripted = stat.S_ISREG(os.fstat(0).st_mode)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        self._unsent: list[bytes] = []
        self._size = 0
        self._sender: asyncio.Task[None] | None = None
        self._has_room = asyncio.Event()
        self._thread = ThreadPoolExecutor(1)

    async def lines(self) -> AsyncIterator[bytes | None]:
        """Until stdin ends. `None` stands for a line past the limit, which is skipped."""
        loop, queue, space = asyncio.get_running_loop(), asyncio.Queue[bytes | None](), threading.Semaphore(8)

        def read() -> None:
            line: bytes | None = None
            while line != b"":
                space.acquire()
                line = self._read_line()
                loop.call_soon_threadsafe(queue.put_nowait, line)

        threading.Thread(target=read, daemon=True).start()
        while (line := await queue.get()) != b"":
            await self.room()
            space.release()
            if line is None or line.strip():
                yield line

    def send(self, line: bytes) -> None:
        self._unsent += (line, b"\n")
        self._size += len(line) + 1
        self._sender = self._sender or asyncio.create_task(self._send_all())

    async def room(self) -> None:
        """Wait while the other side is far behind."""
        while self._size > _HIGH_WATER:
            self._has_room.clear()
            await self._has_room.wait()

    async def flush(self) -> None:
        if self._sender:
            await asyncio.wait([self._sender])

    def _read_line(self) -> bytes | None:
        try:
            line = rest = self._input.readline(MAX_LINE_BYTES + 1)
            while len(line) > MAX_LINE_BYTES and rest and not rest.endswith(b"\n"):
                rest = self._input.readline(1 << 20)
        except OSError:
            return b""
        return None if len(line) > MAX_LINE_BYTES else line

    async def _send_all(self) -> None:
        while self._unsent:
            data, self._unsent = b"".join(self._unsent), []
            await asyncio.get_running_loop().run_in_executor(self._thread, self._write, data)
            self._size -= len(data)
            self._has_room.set()
            await asyncio.sleep(_GATHER_SECONDS)
        self._sender = None

    def _write(self, data: bytes) -> None:
        with suppress(OSError):  # The reader has gone, and stdin is about to end.
            self._output.write(data)
            self._output.flush()
