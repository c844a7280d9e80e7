"""Holds approvals and questions until some page answers. They belong to no connection, and so outlast any."""

import asyncio
from typing import Any

from cordis import Context, CordisError, Next
from dsh.apps.web import DECISIONS, DECISIONS_CHANGED, Pending
from dsh.core.agent import Agent
from dsh.core.questions import QUESTIONS, Asked, Response
from dsh.safety.approval import APPROVAL_REQUEST, Answer, Asking


class Waiting:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._open: dict[str, tuple[Pending, asyncio.Future[Any]]] = {}

    def waiting(self, session_id: str | None = None) -> list[Pending]:
        return [
            each for each, future in self._open.values() if session_id in (None, each.agent.id) and not future.done()
        ]

    def settle(self, decision_id: str, outcome: Answer | Response | None) -> None:
        if decision_id not in self._open or (future := self._open[decision_id][1]).done():
            raise CordisError("that has already been answered.")
        future.set_result(outcome)

    def dismiss_all(self) -> None:
        for pending in self.waiting():
            self.settle(pending.about.id, None)

    async def approve(self, asking: Asking, next: Next[Answer]) -> Answer:
        outcome = await self._wait(Pending(asking.agent, asking.question))
        return outcome if isinstance(outcome, Answer) else Answer("cancelled")

    async def answer(self, agent: Agent, asked: Asked) -> Response | None:
        outcome = await self._wait(Pending(agent, asked))
        return outcome if isinstance(outcome, Response) else None

    async def _wait(self, pending: Pending) -> object:
        future = asyncio.get_running_loop().create_future()
        self._open[pending.about.id] = pending, future
        self._ctx.notify(DECISIONS_CHANGED, pending)
        try:
            return await future
        finally:
            del self._open[pending.about.id]
            self._ctx.notify(DECISIONS_CHANGED, pending)


def apply(ctx: Context) -> None:
    waiting = Waiting(ctx)
    ctx.provide(DECISIONS, waiting)
    ctx.defer(waiting.dismiss_all, "open decisions")
    ctx.on(APPROVAL_REQUEST, waiting.approve, priority=-100)  # After any plugin that answers for the user.
    ctx.inject([QUESTIONS], lambda ctx: ctx[QUESTIONS].answer_with(ctx, waiting.answer))
