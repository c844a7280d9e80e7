"""Provides checkpoints. Nothing else of them is imported until a call could change a file."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

from cordis import Context, Next
from dsh.core.agent import AGENT_CREATED, AGENTS, TURN_ENDING, Agent, Turn
from dsh.core.session import SESSIONS
from dsh.core.session.events import TURN_START
from dsh.core.tools import TOOLS_EXECUTE, Call, Result
from dsh.features.checkpoints import (
    CHECKPOINT_CLOSED,
    CHECKPOINT_OPENED,
    CHECKPOINTS,
    Changes,
    CheckpointError,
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


class _Held:
    """A checkpoint in its owner's log. It stays open until the turns of all its writers have ended."""

    def __init__(self, owner: Agent, began: int, opening: asyncio.Task[Store | None], writers: set[str]) -> None:
        self.owner = owner
        #: Where the owner's turn starts in the log.
        self.began = began
        self.opening = opening
        self.writers = writers


class GitCheckpoints:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._config = config
        self._held: dict[str, _Held] = {}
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
        self._refuse_while_subagents_write(agent)
        return await self._rewinder(agent).revert(turn, onwards, paths, force, preview)

    async def redo(self, agent: Agent, *, force: bool = False, preview: bool = False) -> Restore:
        self._refuse_while_subagents_write(agent)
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

    def _refuse_while_subagents_write(self, agent: Agent) -> None:
        if agent.status == "idle" and (held := self._held.get(agent.id)) and self._still_writing(held):
            raise CheckpointError("a subagent is still changing files. Wait for it, or stop it.")

    def _still_writing(self, held: _Held) -> bool:
        """A turn that a full disk cuts off never says that it is ending."""
        writers = map(self._ctx[AGENTS].get, held.writers)
        return any(writer and writer.status == "running" for writer in writers)

    async def _before_call(self, call: Call, next: Next[Result]) -> Result:
        if not call.tool.read_only:
            owner = self._answerable_for(call.agent)
            held, began = self._held.get(owner.id), owner.session.last_seq(TURN_START)
            if not held or held.began != began:
                opening = self._ctx.spawn(self._recorder.open(owner, takes_over=bool(held)), "checkpoint")
                held = self._held[owner.id] = _Held(owner, began, opening, held.writers if held else set())
            held.writers.add(call.agent.id)
            if not held.opening.done():
                await asyncio.wait([held.opening])
        return await next()

    def _answerable_for(self, agent: Agent) -> Agent:
        """A subagent's changes belong to its parent's latest turn."""
        parent = self._ctx[AGENTS].get(agent.session.header.parent) if agent.session.header.parent else None
        return self._answerable_for(parent) if parent and parent.session.cwd == agent.session.cwd else agent

    async def _after_turn(self, turn: Turn) -> None:
        if not (held := next((held for held in self._held.values() if turn.agent.id in held.writers), None)):
            return
        held.writers.remove(turn.agent.id)
        if self._still_writing(held):
            return
        del self._held[held.owner.id]
        if held.opening.cancel():  # The turn was stopped before its first change.
            await asyncio.wait([held.opening])
        elif not held.opening.cancelled() and (store := held.opening.result()):
            await self._recorder.close(held.owner, store, last_writer=turn.agent)

    async def _after_crash(self, agent: Agent) -> None:
        if agent.session.last_seq(CHECKPOINT_OPENED) > agent.session.last_seq(CHECKPOINT_CLOSED):
            await self._recorder.recover(agent)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(CHECKPOINTS, GitCheckpoints(ctx, config))
