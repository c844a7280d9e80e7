"""One agent's language servers: starting them, one question at a time, and the errors that follow an edit."""

import asyncio
from collections import Counter
from contextlib import suppress

from msgspec.structs import replace

from cordis import Context, Next
from dsh.core.agent import AGENT_STATUS, Agent
from dsh.core.data import Json
from dsh.core.llm import as_content
from dsh.core.tools import TOOLS_EXECUTE, Call, Result, ToolError
from dsh.features.lsp import Action, ServerSettings
from dsh.features.lsp.answers import ask, capped, described, source
from dsh.features.lsp.connection import DeadError
from dsh.features.lsp.server import Server, start
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.fs.access import Files

#: Seconds for an answer, and for the check on each side of an edit.
_PATIENCE, _EDIT_PATIENCE = 60, 3
_MAX_NEW_ERRORS = 10


class Desk:
    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx, self._agent = ctx, agent
        self._servers: list[tuple[ServerSettings, Server]] = []
        self._lock = asyncio.Lock()
        self._effects = [
            agent.ctx.on(TOOLS_EXECUTE, self._around_call),
            agent.ctx.on(AGENT_STATUS, lambda _: self._fall_behind()),
            *(owner.defer(self._close, "language servers") for owner in (ctx, agent.ctx)),
        ]

    async def answer(
        self, call: Call, installed: list[ServerSettings], action: Action, name: str, line: int | None, symbol: str
    ) -> str:
        files = await self._files()
        path = await files.resolve(name)
        if not (settings := next((each for each in installed if path.endswith(each.extensions)), None)):
            endings = " ".join(sorted({ending for each in installed for ending in each.extensions}))
            raise ToolError(f"no language server reads {files.shown(path)}; there is one for {endings}. Use grep.")

        async def attempt() -> str:
            server = await self._server(call, settings, files)
            async with asyncio.timeout(_PATIENCE):
                await server.catch_up()
                answer = await ask(server, files, action, path, line, symbol)
            return (
                answer + "\n[The server is still at work on the project, so there may be more.]" * server.progress.busy
            )

        try:
            async with self._lock:
                with suppress(DeadError):
                    return await attempt()
                return await attempt()
        except TimeoutError:
            raise ToolError(f"{settings.command[0]} did not answer in {_PATIENCE} s. Use grep for now.") from None

    async def _server(self, call: Call, settings: ServerSettings, files: Files) -> Server:
        for entry in self._servers[:]:
            known, server = entry
            same_view = (server.policy.workspace, server.policy.hidden) == (files.policy.workspace, files.policy.hidden)
            if known == settings and same_view and not server.connection.dead:
                return server
            if known.extensions == settings.extensions:
                self._servers.remove(entry)
                await server.stop()
        server = await start(self._ctx, call, settings, files.policy, _PATIENCE)
        self._servers.append((settings, server))
        return server

    async def _files(self) -> Files:
        return Files(self._ctx[FS], await self._ctx[SANDBOX].policy(self._agent))

    def _fall_behind(self) -> None:
        for _, server in self._servers:
            server.behind = True

    async def _around_call(self, call: Call, next: Next[Result]) -> Result:
        if call.tool.read_only:
            return await next()
        if call.tool.name in ("edit", "write"):
            files = await self._files()
            path = await files.resolve(call.arguments["file_path"])
            for settings, server in self._servers:
                if path.endswith(settings.extensions) and not server.connection.dead:
                    return await self._around_edit(server, files, path, next)
        try:
            return await next()
        finally:
            self._fall_behind()

    async def _around_edit(self, server: Server, files: Files, path: str, next: Next[Result]) -> Result:
        before = await self._errors(server, files, path) if await files.stat(path) else []
        if (result := await next()).code:
            return result
        after = await self._errors(server, files, path, changed=True)
        if before is None or after is None:
            return result
        known, new = Counter(error["message"] for error in before), []
        for error in after:
            known[error["message"]] -= 1
            if known[error["message"]] < 0:
                new.append(described(files.shown(path), error))
        report = f"{result.text}\nNew errors, from {server.connection.name}:\n{capped(new, _MAX_NEW_ERRORS)}"
        return replace(result, content=as_content(report)) if new else result

    async def _errors(self, server: Server, files: Files, path: str, *, changed: bool = False) -> list[Json] | None:
        """`None` if they cannot be had in time. An edit never fails for that."""
        with suppress(ToolError, TimeoutError):
            async with asyncio.timeout(_EDIT_PATIENCE), self._lock:
                await (server.changed(path) if changed else server.catch_up())
                async with server.opened(path, await source(files, path)) as document:
                    return [each for each in await server.diagnostics(document) if each.get("severity", 1) == 1]
        server.behind = True
        return None

    async def _close(self) -> None:
        self._agent.cache.pop("lsp", None)
        *listeners, with_plugin, with_agent = self._effects
        for listener in listeners:
            listener.undo()
        with_plugin.forget()
        with_agent.forget()
        servers, self._servers = self._servers, []
        await asyncio.gather(*(server.stop() for _, server in servers))


def desk_of(ctx: Context, agent: Agent) -> Desk:
    desk: Desk = agent.cache.get("lsp") or agent.cache.setdefault("lsp", Desk(ctx, agent))
    return desk
