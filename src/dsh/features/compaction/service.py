"""Provides `compaction`, `/compact` and `/context`, and makes room before a step or after a refused request."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from cordis import Context, CordisError, Next
from dsh.core.agent import PRE_STEP, REQUEST_ERROR, Agent, Entering, Failure, Proposal, Reject, Step, Turn, model_of
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.llm import LLM, Header
from dsh.core.prompt import PROMPT
from dsh.core.session.events import REQUEST_HEADER
from dsh.core.tools import TOOLS
from dsh.features.compaction import COMPACTION, Ended, Fill
from dsh.features.compaction.config import Config
from dsh.features.compaction.meter import Meter, estimate

if TYPE_CHECKING:
    from dsh.features.compaction.compactor import Compactor

inject = [LLM, COMMANDS, PROMPT, TOOLS]

_MAX_OVERFLOWS = 4


class CompactionService:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._llm = ctx[LLM]
        self._config = config

    def fill(self, agent: Agent) -> Fill:
        tokens = Meter.of(agent).tokens(agent.session.last(REQUEST_HEADER))
        return Fill(tokens, self._llm.describe(model_of(agent, self._llm)).context_window)

    def breakdown(self, agent: Agent) -> dict[str, int]:
        from dsh.features.compaction.report import breakdown

        return breakdown(agent.session, self.fill(agent).tokens)

    async def compact(self, agent: Agent, focus: str = "") -> Ended:
        if agent.status != "idle" or Meter.of(agent).lock.locked():
            raise CordisError("The session is busy. Compact it when the turn, or the compaction under way, is over.")
        session = agent.session
        async with Meter.of(agent).lock:
            header = session.last(REQUEST_HEADER) or Header(
                model_of(agent, self._llm), await self._ctx[PROMPT].system(agent), self._ctx[TOOLS].schemas(agent)
            )
            # Retries and the fallback model expect a step; this one is never logged.
            step = Step(Turn(agent, session.turn_number), 1)
            return await self._compactor(step, replace(header, model=model_of(agent, self._llm))).by_hand(focus)

    async def before_step(self, proposal: Proposal, next: Next[Entering]) -> Entering:
        entering, step, header = await next(), proposal.step, proposal.header
        if isinstance(entering, Reject) or (step.number == 1 and not entering):
            return entering
        meter = Meter.of(step.agent)
        async with meter.lock:
            tokens = meter.tokens(header) + estimate(entering)
            if meter.new_images:
                from dsh.features.compaction.images import keep_to_budget

                keep_to_budget(step.agent, self._config)
                tokens, meter.new_images = meter.tokens(header) + estimate(entering), False
            if tokens >= max(self._llm.describe(header.model).context_window * self._config.threshold, meter.retry_at):
                await self._compactor(step, header).ahead_of(entering)
        return entering

    async def after_failure(self, failure: Failure, next: Next[bool]) -> bool:
        agent, error = failure.step.agent, failure.error
        if error.kind == "image":
            from dsh.features.compaction.images import drop_refused

            return drop_refused(agent.session, error) or await next()
        if error.kind == "overflow" and sum(each.kind == "overflow" for each in failure.earlier) < _MAX_OVERFLOWS:
            async with Meter.of(agent).lock:
                if await self._compactor(failure.step, failure.header).after_overflow(error):
                    return True
        return await next()

    async def compact_command(self, agent: Agent, focus: str) -> Output:
        from dsh.features.compaction.report import outcome

        before = self.fill(agent).tokens
        ended = await self.compact(agent, focus)
        return Output(outcome(before, ended), failed=bool(ended.error))

    async def context_command(self, agent: Agent, text: str) -> Output:
        from dsh.features.compaction.report import context

        return context(self.fill(agent), self.breakdown(agent), self._config.threshold)

    def _compactor(self, step: Step, header: Header) -> Compactor:
        from dsh.features.compaction.compactor import Compactor

        return Compactor(self._llm, self._config, step, header)


def apply(ctx: Context, config: Config) -> None:
    service = CompactionService(ctx, config)
    ctx.provide(COMPACTION, service)
    # Outside most listeners, so that it sees what really enters; inside the limits, which may forbid a summary's cost.
    ctx.on(PRE_STEP, service.before_step, priority=50)
    ctx.on(REQUEST_ERROR, service.after_failure)
    for command in (
        Command(
            "compact", "Summarise the conversation to make room", service.compact_command, "[FOCUS]", needs_idle=True
        ),
        Command("context", "Show what fills the model's window", service.context_command),
    ):
        ctx[COMMANDS].register(ctx, command)
