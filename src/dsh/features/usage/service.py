"""Provides `usage` and `/cost`. Nothing is read or counted until somebody asks."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from cordis import Context
from dsh.core.agent import AGENT_CREATED, AGENTS, Agent
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.llm import LLM, ModelChoice
from dsh.core.session import STORE
from dsh.features.usage import USAGE, Grouping, Spend, Tally
from dsh.launch import HOST

if TYPE_CHECKING:
    from dsh.features.usage.bookkeeper import Bookkeeper

inject = [HOST, STORE, AGENTS, LLM, COMMANDS]


class UsageService:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        #: The sessions that have had an agent here and may hold more than the ledger knows.
        self.active = {agent.id for agent in ctx[AGENTS]}

    @cached_property
    def _books(self) -> Bookkeeper:
        from dsh.features.usage.bookkeeper import Bookkeeper

        return Bookkeeper(self._ctx, self.active)

    async def tally(self, agent: Agent) -> Tally:
        return await self._books.tally(agent)

    async def report(self, by: Grouping, since: str = "") -> dict[str, Spend]:
        return await self._books.report(by, since)

    async def refresh(self) -> None:
        await self._books.refresh()

    async def has_price(self, model: ModelChoice) -> bool:
        return await self._books.has_price(model)

    async def cost_command(self, agent: Agent, text: str) -> Output:
        from dsh.features.usage.table import UNPRICED, table

        await self.refresh()
        tally = await self.tally(agent)
        rows = {"Last turn": tally.turn, "Session": tally.session, "Today, all sessions": tally.today}
        return Output(UNPRICED if any(spend.unpriced for spend in rows.values()) else "", [table("", rows)])


def apply(ctx: Context) -> None:
    service = UsageService(ctx)
    ctx.provide(USAGE, service)
    ctx.on(AGENT_CREATED, lambda agent: service.active.add(agent.id))
    ctx[COMMANDS].register(ctx, Command("cost", "Show tokens and cost", service.cost_command))
