"""One server's life: connecting in the background, following its tools, and coming back after a loss."""

from __future__ import annotations

import asyncio
import importlib
import shlex
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from cordis import Context
from dsh.core.tools import ToolError
from dsh.features.mcp import MCP_CHANGED, McpError, State, Status
from dsh.features.mcp.listing import Offering
from dsh.features.mcp.sources import Declared
from dsh.safety.credentials import CREDENTIALS

if TYPE_CHECKING:
    from mcp import Client

    from dsh.features.mcp.link import Link

T = TypeVar("T")


async def load_sdk() -> None:
    """It takes most of a second."""
    await asyncio.to_thread(importlib.import_module, "dsh.features.mcp.link")


class Server:
    def __init__(
        self, ctx: Context, declared: Declared, seconds: float, vet: Callable[[], Awaitable[bool]] | None
    ) -> None:
        """`vet` says, before each start, whether it is still trusted."""
        self.declared = declared
        #: A new object whenever it changes.
        self.offering = Offering()
        self._ctx, self._seconds, self._vet = ctx, seconds, vet
        self._link: Link | None = None
        self._settled = asyncio.Event()
        self._restarting = asyncio.Lock()
        self._stopped = False
        self._login_advice = f"it needs a login. Run `dsh mcp login {shlex.quote(declared.name)}`."
        self._refused_with: list[str | None] = []
        self._start()

    async def settle(self, patience: float | None = None) -> None:
        """Wait until it has connected or failed, or has been trying for `patience` seconds."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None if patience is None else self._began + patience - time.monotonic()):
                await self._settled.wait()

    async def restart(self, *, unless_working: bool = False) -> None:
        async with self._restarting:
            if not (unless_working and self._is_working()):
                await self._end()
                if not self._stopped:
                    self._start()
        await self.settle()

    async def catch_up(self) -> None:
        """Try again if the user may have signed in through another process."""
        if self.status.state == "needs-login" and self._stored_keys() != self._refused_with:
            await self.restart(unless_working=True)

    async def stop(self) -> None:
        self._stopped = True
        await self._end()

    async def request(self, send: Callable[[Client], Awaitable[T]]) -> T:
        """It is sent again only if the server says that it never ran. Raises `ToolError`."""
        name = self.declared.name
        for last in (False, True):
            await self.restart(unless_working=True)
            if not (link := self._link):
                raise ToolError(f"the MCP server {name} is not connected: {self.status.problem}")
            try:
                return await send(link.client)
            except Exception as error:
                if link.forgot_session(error) and not last:
                    continue
                problem = link.failed(error)
                if link.needs_login:
                    raise ToolError(f"the MCP server {name}: {self._login_advice}") from None
                lost = " The call may have run. The next one connects again." if link.lost else ""
                raise ToolError(f"the MCP server {name}: {problem}{lost}") from None
        raise AssertionError

    def _stored_keys(self) -> list[str | None]:
        credentials = self._ctx[CREDENTIALS]
        return [credentials.get(name) for name in credentials.stored()]

    def _is_working(self) -> bool:
        return self.status.state == "connecting" or bool(self._link and not self._link.lost)

    def _start(self) -> None:
        self._began = time.monotonic()
        self._task = self._ctx.spawn(self._run(), f"MCP server {self.declared.name}")
        self._task.add_done_callback(lambda _: self._settled.set())
        self._become("connecting")

    async def _end(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        if self._vet and not await self._vet():
            self._become("untrusted", "its files have changed. Review them with `dsh trust` or /trust.")
            return
        await load_sdk()
        from dsh.features.mcp.link import Link

        link = Link(self._ctx, self.declared.config)
        try:
            await self._serve(link)
        except Exception as error:
            if link.needs_login:
                self._refused_with = self._stored_keys()
                self._become("needs-login", self._login_advice)
            else:
                self._become("disconnected" if self.offering.tools else "failed", link.explain(error))

    async def _serve(self, link: Link) -> None:
        try:
            async with asyncio.timeout(self._seconds) as deadline, link.opened():
                try:
                    while not link.lost:
                        self.offering = await link.offering(self.declared.name)
                        deadline.reschedule(None)
                        self._link = link
                        self._become("connected")
                        await link.news.wait()
                        link.news.clear()
                finally:
                    self._link = None
        except TimeoutError:
            raise McpError(f"it did not answer within {self._seconds:g} s.") from None
        raise McpError("the connection was lost.")

    def _become(self, state: State, problem: str = "") -> None:
        declared, offering = self.declared, self.offering
        problem, warnings = self._ctx[CREDENTIALS].mask(problem), [*declared.warnings, *offering.warnings]
        self.status = Status(declared.name, declared.source, state, problem, list(offering.tools), warnings)
        (self._settled.clear if state == "connecting" else self._settled.set)()
        self._ctx.notify(MCP_CHANGED, declared.name)
