"""Our ends of a child's pipes or terminal, without blocking the event loop."""

import asyncio
import os


class Pipe:
    """Reads only when asked to, so a child that writes faster than we read has to wait. One user at a time."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = descriptor
        self._waiter: asyncio.Future[None] | None = None
        if descriptor is not None:
            os.set_blocking(descriptor, False)

    async def read(self, n: int, /) -> bytes:
        # Going through the loop each time keeps endless output from starving everything else.
        while (descriptor := await self._ready(writing=False)) is not None:
            try:
                return os.read(descriptor, n)
            except BlockingIOError:
                continue
            except OSError:  # A terminal ends with EIO.
                break
        return b""

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            if (descriptor := await self._ready(writing=True)) is None:
                raise BrokenPipeError("the process's input is closed")
            try:
                rest = rest[os.write(descriptor, rest) :]
            except BlockingIOError:
                continue

    def close(self) -> None:
        if self.descriptor is not None:
            self._wake()
            self._unwatch()
            os.close(self.descriptor)
            self.descriptor = None

    async def _ready(self, *, writing: bool) -> int | None:
        if self.descriptor is not None:
            loop = asyncio.get_running_loop()
            self._waiter = loop.create_future()
            (loop.add_writer if writing else loop.add_reader)(self.descriptor, self._wake)
            try:
                await self._waiter
            finally:
                self._unwatch()
        return self.descriptor

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _unwatch(self) -> None:
        if self._waiter and self.descriptor is not None:
            loop = self._waiter.get_loop()
            if not loop.remove_reader(self.descriptor):
                loop.remove_writer(self.descriptor)
        self._waiter = None
