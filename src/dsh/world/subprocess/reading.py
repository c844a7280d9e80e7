"""Reading a process's output in bounded memory."""

from collections.abc import AsyncIterator
from contextlib import suppress

from cordis import CordisError
from dsh.world.subprocess import Output

_CHUNK = 1 << 18


class LineTooLongError(CordisError):
    pass


class Kept:
    """The start of a stream, or its end. The rest is read too, so that the process never waits to write."""

    def __init__(self, limit: int, *, end: bool = False) -> None:
        self.data = bytearray()
        self._limit, self._end = limit, end

    @property
    def text(self) -> str:
        return self.data.decode("utf-8-sig", "replace").strip()

    async def drain(self, stream: Output) -> None:
        with suppress(OSError):  # Waiting for the process says what went wrong.
            while chunk := await stream.read(_CHUNK):
                self.data += chunk
                if self._end:
                    del self.data[: -self._limit]
                else:
                    del self.data[self._limit :]


async def lines(stream: Output, limit: int) -> AsyncIterator[bytes]:
    """Split at the byte 0x0A alone. An unfinished last line is dropped."""
    line = bytearray()
    while chunk := await stream.read(_CHUNK):
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += rest
        if len(line) > limit:
            raise LineTooLongError(f"sent a line past the limit of {limit >> 20} MB.")
