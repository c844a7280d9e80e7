"""Provides checkpoints. Nothing else of them is imported until a call could change a file."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from cordis import Context, Next
from dsh.core.agent import AGENT_CREATED, AGENTS, TURN_ENDING, Agent, Turn
from dsh.core.session import SESSIONS
from dsh.core.tools import TOOLS_EXECUTE, Call, Result
from dsh.features.checkpoints import (
    CHECKPOINT_CLOSED,
    CHECKPOINT_OPENED,
    CHECKPOINTS,
    Changes,
    Restore,
    TurnSummary,
)
from dsh.features.checkpoints.config import Config
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS

if TYPE_CHECKING:
    from dsh.features.checkpoints.recorder import Recorder
    from dsh.features.checkpoints.rewinder import Rewinder
    from dsh.features.checkpoints.store import Store

inject = [HOST, FS, SUBPROCESS, SANDBOX, CREDENTIALS, SESSIONS, AGENTS]


class GitCheckpoints:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._config = config
        #: The opening of each running turn's checkpoint, by agent.
        self._openings: dict[str, asyncio.Task[Store | None]] = {}
        ctx.on(TOOLS_EXECUTE, self._before_call, priority=100)  # Outside the tool's timeout.
        ctx.on(TURN_ENDING, self._after_turn)
        ctx.on(AGENT_CREATED, self._after_crash)

    def turns(self, agent: Agent) -> list[TurnSummary]:
        return self._rewinder(agent).turns()

    async def changes(self, agent: Agent, turn: int | None = None, *, diffs: int | Collection[str] = 0) -> Changes:
        return await self._rewinder(agent).changes(turn, diffs)

    async def revert(
        self,
        agent: Agent,
        turn: int,
        *,
        onwards: bool = False,
        paths: Collection[str] | None = None,
        force: bool = False,
        preview: bool = False,
    ) -> Restore:
        return await self._rewinder(agent).revert(turn, onwards, paths, force, preview)

    async def redo(self, agent: Agent, *, force: bool = False, preview: bool = False) -> Restore:
        return await self._rewinder(agent).redo(force, preview)

    def fork_before(self, agent: Agent, turn: int, *, restore: Restore | None = None) -> str:
        return self._rewinder(agent).fork_before(turn, restore)

    @cached_property
    def _recorder(self) -> Recorder:
        from dsh.features.checkpoints.recorder import Recorder

        return Recorder(self._ctx, self._config)

    def _rewinder(self, agent: Agent) -> Rewinder:
        from dsh.features.checkpoints.rewinder import Rewinder

        return Rewinder(self._ctx, self._recorder, agent)

    async def _before_call(self, call: Call, next: Next[Result]) -> Result:
        if not call.tool.read_only:
            agent = self._answerable_for(call.agent)
            if not (opening := self._openings.get(agent.id)):
                opening = self._openings[agent.id] = self._ctx.spawn(self._recorder.open(agent), "checkpoint")
            if not opening.done():
                await asyncio.wait([opening])
        return await next()

    def _answerable_for(self, agent: Agent) -> Agent:
        """A subagent's changes belong to the turn that is waiting for it."""
        parent = self._ctx[AGENTS].get(agent.session.header.parent) if agent.session.header.parent else None
        if parent and parent.status == "running" and parent.session.cwd == agent.session.cwd:
            return self._answerable_for(parent)
        return agent

    async def _after_turn(self, turn: Turn) -> None:
        if not (opening := self._openings.pop(turn.agent.id, None)):
            return
        if opening.cancel():  # The turn was stopped before its first change.
            await asyncio.wait([opening])
        elif not opening.cancelled() and (store := opening.result()):
            await self._recorder.close(turn.agent, store)

    async def _after_crash(self, agent: Agent) -> None:
        if agent.session.last_seq(CHECKPOINT_OPENED) > agent.session.last_seq(CHECKPOINT_CLOSED):
            await self._recorder.recover(agent)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(CHECKPOINTS, GitCheckpoints(ctx, config))
