"""The stdio transport, over `subprocess`: so a server gets none of our credentials, and never outlives us."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from cordis import Context
from dsh.core.agent import AGENTS
from dsh.features.mcp import McpError, ServerConfig
from dsh.launch import HOST
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS, Command, Process
from dsh.world.subprocess.lookup import projects_last
from dsh.world.subprocess.reading import Kept, LineTooLongError, lines

MAX_MESSAGE_BYTES = 64 << 20

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


class Stdio:
    def __init__(self, ctx: Context, config: ServerConfig, ended: Callable[[], object]) -> None:
        self._ctx, self._config, self._ended = ctx, config, ended
        #: Why it can be heard no more.
        self.ending = ""
        self._stderr = Kept(600, end=True)

    @property
    def last_words(self) -> str:
        words = " ".join(self._stderr.text.split())
        return f" It wrote: {words}" if words else ""

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[Streams]:
        self.ending = ""
        self._stderr.data.clear()
        process = await self._spawn()
        heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, said = anyio.create_memory_object_stream[SessionMessage]()
        pumps = self._read(process, heard), self._write(process, said), self._stderr.drain(process.stderr)
        tasks = [asyncio.create_task(pump) for pump in pumps]
        with heard, incoming, outgoing, said:
            try:
                yield incoming, outgoing
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                await process.stop()

    async def _spawn(self) -> Process:
        ctx, config = self._ctx, self._config
        projects = {str(ctx[HOST].cwd), *(agent.session.cwd for agent in ctx[AGENTS])}
        env = await projects_last(ctx[FS], ctx[SUBPROCESS], projects)
        env |= {name: str(value) for name, value in config.env.items()}
        command = Command([config.command, *config.args], config.cwd or await self._neutral_folder(), env, stdin=True)
        try:
            return await self._ctx[SUBPROCESS].spawn(self._ctx, command)
        except OSError as error:
            what = error.filename or config.command
            raise McpError(f"it could not be started: {what}: {error.strerror}. Check its command.") from None

    async def _neutral_folder(self) -> str:
        """In the workspace, `python -m` or `npx` would run the project's files, which nobody has trusted."""
        (folder := self._ctx[HOST].home / "mcp").mkdir(mode=0o700, exist_ok=True)
        return str(folder) if await self._ctx[FS].stat(str(folder)) else "/"

    async def _read(self, process: Process, heard: MemoryObjectSendStream[SessionMessage | Exception]) -> None:
        with heard, suppress(anyio.BrokenResourceError):
            try:
                async for line in lines(process.stdout, MAX_MESSAGE_BYTES):
                    with suppress(ValueError):  # Many servers print other things too.
                        await heard.send(SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False)))
                self.ending = await _exit(process)
            except LineTooLongError as error:
                self.ending = f"it {error}"
            self._ended()

    async def _write(self, process: Process, said: MemoryObjectReceiveStream[SessionMessage]) -> None:
        async for each in said:
            with suppress(OSError):  # The reader reports that it has gone.
                await process.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _exit(process: Process) -> str:
    try:
        status = await asyncio.wait_for(process.wait(), 1)
    except TimeoutError:
        return "it closed its output."
    return f"it was ended by signal {status.signal}." if status.signal else f"it exited with code {status.code}."
