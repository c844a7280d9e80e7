"""Each way of using dsh, driven as its client would: a process that takes a line, and whose output can be awaited."""

import asyncio
import fcntl
import json
import os
import pty
import re
import struct
import sys
import termios
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

import aiohttp

from suite.rig import DSH, Rig

_EMBEDDING = """
import sys, dsh
with dsh.Harness() as harness:
    conversation = harness.conversation(*sys.argv[1:])
    print("ready", flush=True)
    for update in conversation.stream(input()):
        print(getattr(update, "text", ""), flush=True)
    input()
"""


class Interface:
    def __init__(self, rig: Rig, stack: AsyncExitStack, session: str | None) -> None:
        self._rig, self._stack, self._session = rig, stack, session
        self._unread = b""
        self._read: Callable[[], Awaitable[bytes]]

    async def open(self) -> None:
        """Returns once a line can be sent."""

    async def send(self, line: str) -> None:
        raise NotImplementedError

    async def see(self, text: str) -> None:
        while (at := self._unread.find(text.encode())) < 0:
            chunk = await self._read()
            assert chunk, f"dsh ended before showing {text!r}, after: {self._unread!r}"
            self._unread = self._unread[-500:] + chunk
        self._unread = self._unread[at + len(text.encode()) :]

    def peak_megabytes(self) -> float:
        """0 if the process has ended."""
        with suppress(OSError):
            found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())
            return int(found[1]) / 1024 if found else 0
        return 0

    async def _start(self, *argv: str, terminal: int | None = None) -> None:
        ends = terminal or asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=ends,
            stdout=ends,
            stderr=terminal or asyncio.subprocess.STDOUT,
            cwd=self._rig.workspace,
            env=self._rig.env | {"TERM": "xterm-256color"},
            start_new_session=True,
        )
        self._stack.push_async_callback(self._stop)
        self._read = lambda: self._process.stdout.read(1 << 20)

    async def _stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.terminate()
        await self._process.communicate()

    @property
    def _session_flags(self) -> list[str]:
        return ["--session-id", self._session] if self._session else []


class Headless(Interface):
    async def send(self, line: str) -> None:
        await self._start(DSH, "headless", *self._session_flags, line)

    async def _stop(self) -> None:
        await self._process.communicate()


class Chat(Interface):
    async def open(self) -> None:
        self._keyboard, terminal = pty.openpty()
        self._stack.callback(os.close, self._keyboard)
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 40, 120, 0, 0))
        shown: asyncio.Queue[bytes] = asyncio.Queue()
        loop = asyncio.get_running_loop()
        loop.add_reader(self._keyboard, lambda: shown.put_nowait(self._screen()))
        self._stack.callback(loop.remove_reader, self._keyboard)
        self._stack.callback(os.close, terminal)
        await self._start(DSH, "chat", *self._session_flags, terminal=terminal)
        self._read = shown.get
        await self.see("Ask anything")

    async def send(self, line: str) -> None:
        os.write(self._keyboard, f"{line}\r".encode())

    def _screen(self) -> bytes:
        if b"\x1b[6n" in (chunk := os.read(self._keyboard, 1 << 16)):
            os.write(self._keyboard, b"\x1b[1;1R")  # Where the cursor is.
        return chunk


class Web(Interface):
    """The socket that a page uses. `benchmarks/web.py` times a real browser."""

    async def open(self) -> None:
        await self._start(DSH, "web", "--port", "0", "--no-open")
        while not (
            link := re.match(r"(http://[\d.:]+)/.*token=(\S+)", (await self._process.stdout.readline()).decode())
        ):
            assert not self._process.stdout.at_eof()
        http = await self._stack.enter_async_context(aiohttp.ClientSession())
        self._socket = await self._stack.enter_async_context(http.ws_connect(f"{link[1]}/socket", max_msg_size=0))
        self._read = self._frame
        await self._socket.send_json({"token": link[2], "url": f"/s/{self._session}" if self._session else "/"})
        await self.see("composer")

    async def send(self, line: str) -> None:
        await self._socket.send_json({"id": 1, "do": "composer.send", "args": {"key": "k", "text": line}})

    async def _frame(self) -> bytes:
        return (await self._socket.receive_str()).encode()


class Rpc(Interface):
    def _request(self, method: str, **params: object) -> None:
        frame = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        self._process.stdin.write(json.dumps(frame).encode() + b"\n")

    async def _ask(self, method: str, **params: object) -> None:
        self._request(method, **params)
        await self.see(f'"id":"{method}","result"')


class Sdk(Rpc):
    async def open(self, *flags: str) -> None:
        await self._start(DSH, "sdk", *flags)
        await self._ask("initialize")
        if self._session:
            await self._ask("session/resume", sessionId=self._session)

    async def send(self, line: str) -> None:
        session = self._session or os.urandom(8).hex()
        if line.startswith("/"):
            self._request("session/command", sessionId=session, line=line)
        else:
            self._request("session/prompt", sessionId=session, contentBlocks=[{"type": "text", "text": line}])


class Ssh(Sdk):
    """The SDK, working on the far side of an sshd on loopback."""

    async def open(self, *flags: str) -> None:
        await super().open("--remote", f"box:{self._rig.workspace}")


class Acp(Rpc):
    async def open(self) -> None:
        await self._start(DSH, "acp")
        await self._ask("initialize", protocolVersion=1)
        place = {"cwd": str(self._rig.workspace), "mcpServers": []}
        if self._session:
            await self._ask("session/load", sessionId=self._session, **place)
        else:
            await self._ask("session/new", **place)
            self._session = re.search(rb'"sessionId":"(\w+)"', self._unread)[1].decode()

    async def send(self, line: str) -> None:
        self._request("session/prompt", sessionId=self._session, prompt=[{"type": "text", "text": line}])


class Python(Interface):
    async def open(self) -> None:
        await self._start(sys.executable, "-c", _EMBEDDING, *filter(None, [self._session]))
        await self.see("ready")

    async def send(self, line: str) -> None:
        self._process.stdin.write(f"{line}\n".encode())

    async def _stop(self) -> None:
        await self._process.communicate(b"\n")


INTERFACES: dict[str, type[Interface]] = {
    "Command line": Headless,
    "Chat": Chat,
    "Web": Web,
    "SDK": Sdk,
    "ACP": Acp,
    "Python": Python,
    "SDK over SSH": Ssh,
}
