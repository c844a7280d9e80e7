"""Provides the library, and `/rename`. It listens to nothing: it catches up with the logs when it is asked."""

from __future__ import annotations

import asyncio
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from cordis import Context, CordisError
from cordis.errors import log
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command
from dsh.core.session import SESSIONS, STORE
from dsh.features.library import LIBRARY, LIBRARY_CHANGED, Entry, Format, Hit
from dsh.features.usage import USAGE
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS

if TYPE_CHECKING:
    from dsh.features.library.catalogue import Catalogue

inject = [HOST, STORE, SESSIONS, CREDENTIALS, COMMANDS]


class LogLibrary:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def listing(
        self,
        *,
        workspace: str | None = None,
        archived: bool | None = False,
        subagents: bool = False,
        limit: int | None = None,
    ) -> list[Entry]:
        return await asyncio.to_thread(lambda: self._catalogue.listing(workspace, archived, subagents, limit))

    async def find(self, prefix: str) -> Entry:
        return await asyncio.to_thread(lambda: self._catalogue.find(prefix))

    async def search(
        self, query: str, *, workspace: str | None = None, subagents: bool = False, limit: int = 20
    ) -> list[Hit]:
        return await asyncio.to_thread(lambda: self._catalogue.search(query, workspace, subagents, limit))

    async def label(
        self, session_id: str, *, title: str | None = None, pinned: bool | None = None, archived: bool | None = None
    ) -> None:
        await asyncio.to_thread(lambda: self._catalogue.label(session_id, title, pinned, archived))
        self._ctx.notify(LIBRARY_CHANGED, session_id)

    async def fork(self, session_id: str, *, through: int | None = None) -> str:
        from dsh.safety.decisions import carry_decisions

        title, sessions = (await self.find(session_id)).title, self._ctx[SESSIONS]
        fork = sessions.fork(session_id, through=through)
        with ExitStack() as stack:
            stack.callback(sessions.close, fork)
            if through is not None:
                source = sessions.read(session_id)
                stack.callback(sessions.close, source)
                carry_decisions(source, fork)
        await self.label(fork.id, title=f"{title[:90]} (fork)" if title else "")
        return fork.id

    async def delete(self, session_id: str) -> None:
        if usage := self._ctx.get(USAGE):
            try:
                await usage.refresh()  # What the session spent still counts.
            except CordisError as error:  # On a full disk, deleting is the way out.
                log.warning("what the session spent may be left out of the totals: %s", error)
        await asyncio.to_thread(lambda: self._catalogue.delete(session_id))
        self._ctx.notify(LIBRARY_CHANGED, session_id)

    async def repair(self, session_id: str, *, workspace: str | None = None) -> list[str]:
        folder = workspace or (await self.find(session_id)).workspace or str(self._ctx[HOST].cwd)
        repairs = await asyncio.to_thread(self._ctx[STORE].repair, session_id, folder)
        self._ctx.notify(LIBRARY_CHANGED, session_id)
        return repairs

    async def export(self, session_id: str, format: Format) -> str:
        store, mask, entry = self._ctx[STORE], self._ctx[CREDENTIALS].mask, await self.find(session_id)

        def render() -> str:
            from dsh.features.library.export import export

            return export(store, entry, format, mask)

        return await asyncio.to_thread(render)

    @cached_property
    def _catalogue(self) -> Catalogue:
        from dsh.features.library.catalogue import Catalogue

        return Catalogue(self._ctx[HOST].home, self._ctx[STORE], self._ctx[CREDENTIALS].mask)


def apply(ctx: Context) -> None:
    library = LogLibrary(ctx)

    async def rename(agent: Agent, title: str) -> str:
        if title:
            await library.label(agent.id, title=title)
        return f"Title: {(await library.find(agent.id)).title or '(none yet)'}"

    ctx.provide(LIBRARY, library)
    ctx[COMMANDS].register(ctx, Command("rename", "Show or change the session's title", rename, "[TITLE]"))
