"""`/forward`: makes a server in a session's private network reachable from this machine's browser."""

import asyncio
from contextlib import closing, suppress

from msgspec.structs import replace

from cordis import Context, CordisError, Effect
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command
from dsh.core.tools import own_call
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.shell import SHELL, SHELL_CONFINEMENT
from dsh.world.shell.commands import script
from dsh.world.subprocess import SUBPROCESS, Process

inject = [COMMANDS, FS, SANDBOX, SHELL, SUBPROCESS]

#: One runs in the sandbox for each connection, so this works on a remote machine too.
_RELAY = "exec 2>/dev/null 3<>/dev/tcp/localhost/{port} || exit; cat <&3 & exec cat >&3"
_MAX_CONNECTIONS = 64


class Forwards:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        #: By agent and port: the address that it is served at, and the effect that ends that.
        self._open: dict[tuple[str, int], tuple[str, Effect]] = {}

    async def command(self, agent: Agent, text: str) -> str:
        action, _, number = text.rpartition(" ")
        is_port = number.isdecimal() and len(number) <= 5 and 0 < int(number) < 65536
        if text and not (is_port and action in ("", "stop")):
            raise CordisError("give a port, as in /forward 3000, or /forward stop 3000.")
        if text:
            found = self._open.get((agent.id, int(number)))
            if found and action == "stop":
                _, stop = found
                await stop()
            elif not found and not action:
                await self._start(agent, int(number))
        lines = [f"Port {port} is at {url}" for (owner, port), (url, _) in self._open.items() if owner == agent.id]
        return "\n".join(lines) or "No port is forwarded."

    async def _start(self, agent: Agent, port: int) -> None:
        confinement = agent.session.last(SHELL_CONFINEMENT)
        if not confinement or confinement.backend != "bubblewrap":
            raise CordisError("no command of this session has run in a private network. There is nothing to forward.")
        relays: set[asyncio.Task[None]] = set()

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if len(relays) >= _MAX_CONNECTIONS:
                writer.close()
                return
            relay = agent.ctx.spawn(self._relay(agent, port, reader, writer), "a forwarded connection")
            relays.add(relay)
            relay.add_done_callback(relays.discard)

        async def stop() -> None:
            del self._open[agent.id, port]
            server.close()
            for relay in relays:
                if not relay.cancelling():  # A second cancellation would cut its clean-up short.
                    relay.cancel()
            await asyncio.gather(*relays, return_exceptions=True)

        try:
            server = await asyncio.start_server(accept, "127.0.0.1", port)
        except OSError:
            server = await asyncio.start_server(accept, "127.0.0.1", 0)
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self._open[agent.id, port] = url, self._ctx.adopt(agent.ctx.defer(stop, f"forwarding of port {port}"))

    async def _relay(self, agent: Agent, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        ctx = self._ctx
        with closing(writer), suppress(OSError, CordisError):
            policy = replace(await ctx[SANDBOX].policy(agent), network=False)
            if policy.mode == "danger-full-access" or not ctx[SHELL].confines:
                return  # The relay would be on this machine's network, and could reach our own listener.
            command = replace(await script(ctx, policy, _RELAY.format(port=port)), stdin=True)
            call = own_call(ctx, agent, "forward")
            process = (await ctx[SHELL].spawn(agent.ctx, call, policy, command)).process
            await _copy_both_ways(process, reader, writer)


async def _copy_both_ways(process: Process, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    async def inward() -> None:
        while data := await reader.read(1 << 16):
            await process.write(data)

    async def outward() -> None:
        while data := await process.stdout.read(1 << 16):
            writer.write(data)
            await writer.drain()

    copies = [asyncio.create_task(inward()), asyncio.create_task(outward())]
    try:
        await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
    finally:
        writer.close()
        for copy in copies:
            copy.cancel()
        await asyncio.gather(*copies, process.stop(), return_exceptions=True)


def apply(ctx: Context) -> None:
    summary = "Open a server that runs in the sandbox in your browser"
    ctx[COMMANDS].register(ctx, Command("forward", summary, Forwards(ctx).command, "[[stop] PORT]"))
