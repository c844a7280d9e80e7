"""Brings the ledger up to date with the logs, and answers from it. The slow work runs on a thread of its own."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TypeVar

from cordis import Context, CordisError
from cordis.errors import log
from dsh.core.agent import AGENTS, Agent
from dsh.core.llm import LLM, ModelChoice, ModelError, Prices, Usage
from dsh.core.session import STORE, SessionError
from dsh.core.session.events import TURN_START
from dsh.features.usage import Grouping, Spend, Tally
from dsh.features.usage.charges import Statement, cost_at, listed_cost, read
from dsh.features.usage.ledger import Ledger
from dsh.launch import HOST

T = TypeVar("T")

_SURVEY_SECONDS = 60
_LOGS_AT_ONCE = 200


class Bookkeeper:
    def __init__(self, ctx: Context, active: set[str]) -> None:
        self._agents, self._store, self._llm = ctx[AGENTS], ctx[STORE], ctx[LLM]
        self._path = ctx[HOST].home / "usage.db"
        self._active = active
        self._thread = ThreadPoolExecutor(1, "usage")
        self._ledger: Ledger | None = None
        self._lock = asyncio.Lock()
        self._survey_due = 0.0
        ctx.defer(self._close, "ledger")

    async def tally(self, agent: Agent) -> Tally:
        session = agent.session
        start = next(session.journal.read([TURN_START.name], session.last_seq(TURN_START)), None)
        turn, began = (TURN_START.read(start).turn, start.time) if start else (0, 0)
        async with self._lock:
            if time.monotonic() >= self._survey_due:
                await self._survey()
            await self._follow_agents()
        return await self._with_ledger(lambda ledger: ledger.tally(session.id, turn, began))

    async def report(self, by: Grouping, since: str) -> dict[str, Spend]:
        await self.refresh()
        return await self._with_ledger(lambda ledger: ledger.report(by, since))

    async def refresh(self) -> None:
        async with self._lock:
            await self._survey()
            await self._follow_agents()

    async def has_price(self, model: ModelChoice) -> bool:
        if self._prices(model.provider, model.model):
            return True
        now = time.time_ns() // 1_000_000
        return await asyncio.to_thread(listed_cost, model.provider, model.model, Usage(input=1), now) is not None

    async def _survey(self) -> None:
        """Enter the logs that have changed and have no agent here, and the prices that have become known."""
        live = {agent.id for agent in self._agents}

        def changed(ledger: Ledger) -> list[tuple[str, str]]:
            known = ledger.stamps()
            listing = self._store.listing()
            return [
                (each.id, each.stamp) for each in listing if known.get(each.id) != each.stamp and each.id not in live
            ]

        logs = await self._with_ledger(changed)
        for start in range(0, len(logs), _LOGS_AT_ONCE):
            await self._enter(await self._with_ledger(partial(self._read_stored, logs[start : start + _LOGS_AT_ONCE])))
        for provider, model in await self._with_ledger(Ledger.unpriced_models):
            if prices := self._prices(provider, model):
                cost = partial(cost_at, prices)
                await self._with_ledger(partial(Ledger.reprice, provider=provider, model=model, cost=cost))
        self._survey_due = time.monotonic() + _SURVEY_SECONDS

    async def _follow_agents(self) -> None:
        for session_id in list(self._active):
            if agent := self._agents.get(session_id):
                await self._follow(agent)
                continue
            await self._enter(await self._with_ledger(partial(self._read_stored, [(session_id, "")])))
            if not self._agents.get(session_id):
                self._active.discard(session_id)

    async def _follow(self, agent: Agent) -> None:
        session = agent.session
        since, turn = agent.cache.get("usage") or await self._with_ledger(lambda book: book.position(session.header))
        if self._agents.get(agent.id) is not agent:  # Closed meanwhile: the next round reads its file.
            return
        statement = read(session.journal, since, turn)
        if statement.charges or not since:
            await self._enter([statement])
        agent.cache["usage"] = statement.next_seq, statement.turn

    def _read_stored(self, logs: Iterable[tuple[str, str]], ledger: Ledger) -> list[Statement]:
        statements = []
        for session_id, stamp in logs:
            try:
                with closing(self._store.open(session_id, write=False)) as journal:
                    statements.append(read(journal, *ledger.position(journal.header), stamp))
            except SessionError as error:
                if self._store.exists(session_id):
                    log.warning("the cost of a session is left out: %s", error)
        return statements

    async def _enter(self, statements: list[Statement]) -> None:
        charges = [charge for statement in statements for charge in statement.charges]
        known = {name: self._prices(*name) for name in {(charge.provider, charge.model) for charge in charges}}

        def enter(ledger: Ledger) -> None:
            for charge in charges:
                if charge.usage and (prices := known[charge.provider, charge.model]):
                    charge.cost = cost_at(prices, charge.usage, charge.time)
                elif charge.usage:
                    charge.cost = listed_cost(charge.provider, charge.model, charge.usage, charge.time)
            ledger.enter(statements)

        await self._with_ledger(enter)

    def _prices(self, provider: str, model: str) -> Prices | None:
        try:
            return self._llm.describe(ModelChoice(provider, model)).prices
        except ModelError:  # The provider has since been removed from the settings.
            return None

    async def _with_ledger(self, work: Callable[[Ledger], T]) -> T:
        def run() -> T:
            self._ledger = self._ledger or Ledger(self._path)
            return work(self._ledger)

        try:
            return await asyncio.wrap_future(self._thread.submit(run))
        except (sqlite3.Error, OSError) as error:
            raise CordisError(
                f"{self._path} cannot be used: {error}. If it is damaged, delete it: it is rebuilt from the logs."
            ) from None

    async def _close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(lambda: self._ledger.close() if self._ledger else None))
        self._thread.shutdown()
