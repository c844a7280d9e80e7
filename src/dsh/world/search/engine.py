"""What the providers share: running a program, and reading its records with bounded memory."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager

from cordis import Context
from dsh.core.tools import ToolError
from dsh.world.search import Match
from dsh.world.subprocess import SUBPROCESS, Command
from dsh.world.subprocess.reading import Kept

LINE_BYTES = 2000
_CHUNK = 1 << 16


class Engine:
    def __init__(self, ctx: Context, program: str) -> None:
        self.ctx = ctx
        self.program = program

    @asynccontextmanager
    async def running(self, arguments: Sequence[str], cwd: str) -> AsyncIterator[AsyncGenerator[bytes]]:
        """The program's output. It starts with none of the user's variables, through which it could be configured."""
        subprocess = self.ctx[SUBPROCESS]
        env: dict[str, str | None] = dict.fromkeys(subprocess.environment())
        env |= {"LC_ALL": "C.UTF-8", "GIT_DIR": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1", "HOME": "/dev/null"}
        try:
            process = await subprocess.spawn(self.ctx, Command([self.program, *arguments], cwd, env))
        except (OSError, ValueError) as error:
            raise ToolError(f"the search could not start: {error}") from None
        stderr = Kept(1000)
        draining = self.ctx.spawn(stderr.drain(process.stderr), "search errors")

        async def output() -> AsyncGenerator[bytes]:
            found = False
            while chunk := await process.stdout.read(_CHUNK):
                found = True
                yield chunk
                await asyncio.sleep(0)  # A fast program never leaves the pipe empty.
            ended = await process.wait()
            await draining
            if ended.signal:
                raise ToolError(f"the search was ended by signal {ended.signal}. Narrow it with `path`.")
            if stderr.text and not found and ended.code not in (0, 1):
                raise ToolError(f"the search failed: {stderr.text}")

        chunks = output()
        try:
            yield chunks
        finally:
            draining.cancel()
            await chunks.aclose()
            await process.stop()


class Records:
    """Cuts output into records, however it is chunked. `prefix` is taken off each path."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._rest = b""

    def paths(self, chunk: bytes) -> list[str]:
        """Each ends in a NUL."""
        ended, _, self._rest = (self._rest + chunk).rpartition(b"\0")
        return [path.removeprefix(self._prefix) for path in _name(ended).split("\0") if path]

    def matches(self, chunk: bytes, after_number: bytes) -> list[Match]:
        """Each is a path, a NUL, a number, `after_number`, and a line. A path can hold a newline."""
        data, start, found = self._rest + chunk, 0, []
        while (nul := data.find(b"\0", start)) >= 0 and (end := data.find(b"\n", nul)) >= 0:
            number, _, text = data[nul + 1 : min(end, nul + 20 + LINE_BYTES)].partition(after_number)
            found.append(Match(self._path(data[start:nul]), int(number), text))
            start = end + 1
        self._rest = data[start:] if nul < 0 else data[start : nul + 20 + LINE_BYTES]
        return found

    def _path(self, raw: bytes) -> str:
        # ripgrep puts a remark between records when a file turns out to be binary.
        _, remark, after = raw.rpartition(b'"\\0" byte around offset ')
        return _name(after.partition(b"\n")[2] if remark else raw).removeprefix(self._prefix)


def _name(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")
