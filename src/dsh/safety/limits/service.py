"""Provides `limits`, and stops a run that has used up its steps, its time or its money."""

import asyncio
import time

import msgspec

from cordis import Context, Next
from dsh.core.agent import AGENT_STATUS, AGENTS, PRE_STEP, Agent, Entering, Proposal, Reject
from dsh.core.llm import HUMAN, ModelChoice
from dsh.core.settings import SETTINGS, Setting
from dsh.core.ui import counted
from dsh.features.usage import USAGE, Spend, dollars
from dsh.safety.limits import LIMIT, LIMITS, Budget

inject = [AGENTS, SETTINGS]

SETTING = Setting("limits", Budget, Budget())
DEFAULT = Budget(steps=1000, seconds=0, cost=0)


class _Run:
    """What an agent and its subagents have used since the user last spoke."""

    def __init__(self) -> None:
        self.steps = 0
        self.seconds = 0.0
        #: Set while the clock runs.
        self.working_since: float | None = None
        self.alarm: asyncio.Task[None] | None = None
        #: What the session had cost before.
        self.baseline: Spend | None = None

    def pause(self) -> None:
        if self.working_since is not None:
            self.seconds += time.monotonic() - self.working_since
        if self.alarm:
            self.alarm.cancel()
        self.working_since = self.alarm = None


def _stopped(what: str, flag: str, key: str) -> str:
    return (
        f"Stopped at the limit of {what}. To carry on, send another message (with dsh headless, add --continue). "
        f"To raise the limit, use {flag} or limits.{key} in settings.yml."
    )


class LimitService:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._agents = ctx[AGENTS]
        self._setting = ctx[SETTINGS].declare(ctx, SETTING)

    def budget(self, agent: Agent) -> Budget:
        own: Budget | None = self._root(agent).cache.get("limits.budget")
        budget = _over(DEFAULT, self._setting())
        return _over(budget, own) if own else budget

    def set_budget(self, agent: Agent, budget: Budget) -> None:
        self._root(agent).cache["limits.budget"] = budget

    async def before_step(self, proposal: Proposal, next: Next[Entering]) -> Entering:
        agent = proposal.step.agent
        root, budget = self._root(agent), self.budget(agent)
        run = root.cache.get("limits")
        if not run or (agent is root and any(message.source == HUMAN for message in proposal.messages)):
            if run:
                run.pause()
            run = root.cache["limits"] = _Run()
        problem = self._check_time(root, run, budget.seconds)
        if not problem and budget.cost:
            problem = await self._check_cost(root, run, budget.cost, proposal.header.model)
        if not problem and budget.steps and run.steps >= budget.steps:
            problem = _stopped(counted(budget.steps, "step"), "--max-steps", "steps")
        if problem:
            return Reject(problem, LIMIT, keep_input=True)
        run.steps += 1
        return await next()

    def on_status(self, agent: Agent) -> None:
        root = self._root(agent)
        if agent.status != "idle" or not (run := root.cache.get("limits")):
            return
        if all(member.status == "idle" for member in self._family(root)):
            run.pause()

    def _check_time(self, root: Agent, run: _Run, seconds: float | None) -> str | None:
        now = time.monotonic()
        if run.working_since is None:
            run.working_since = now
        if not seconds:
            return None
        left = seconds - run.seconds - (now - run.working_since)
        message = _stopped(f"{seconds:g} s of work", "--max-time", "seconds")
        if left > 0 and (not run.alarm or run.alarm.done()):
            run.alarm = self._ctx.spawn(self._stop_after(left, root, message), "time limit")
        return message if left <= 0 else None

    async def _stop_after(self, seconds: float, root: Agent, message: str) -> None:
        await asyncio.sleep(seconds)
        for member in reversed(self._family(root)):  # Subagents first, so that they report the limit as the cause.
            member.cancel(LIMIT, keep_inbox=True, message=message)

    async def _check_cost(self, root: Agent, run: _Run, limit: float, model: ModelChoice) -> str | None:
        cannot = f"Stopped, as the limit of {dollars(limit)} cannot be kept"
        remedy = "or lift the limit with --max-cost 0 or limits.cost in settings.yml."
        if not (usage := self._ctx.get(USAGE)):
            return f"{cannot}: nothing counts the cost. Enable the row `usage`, {remedy}"
        if not await usage.has_price(model):
            setting = f"providers.{model.provider}.models.{model.model}.prices"
            return f"{cannot}: the price of {model} is unknown. Set {setting}, {remedy}"
        spend = (await usage.tally(root)).session
        run.baseline = run.baseline or spend
        if spend.unpriced > run.baseline.unpriced:
            return f"{cannot}: the cost of a request is unknown. `dsh usage --by model` names it. Price it, {remedy}"
        if (spent := spend.cost - run.baseline.cost) >= limit:
            return _stopped(f"{dollars(limit)}, having spent {dollars(spent)}", "--max-cost", "cost")
        return None

    def _root(self, agent: Agent) -> Agent:
        while agent.session.header.parent and (parent := self._agents.get(agent.session.header.parent)):
            agent = parent
        return agent

    def _family(self, root: Agent) -> list[Agent]:
        return [agent for agent in self._agents if self._root(agent) is root]


def _over(base: Budget, over: Budget) -> Budget:
    pairs = zip(msgspec.structs.astuple(base), msgspec.structs.astuple(over), strict=True)
    return Budget(*[old if new is None else new for old, new in pairs])


def apply(ctx: Context) -> None:
    service = LimitService(ctx)
    ctx.provide(LIMITS, service)
    ctx.on(PRE_STEP, service.before_step, priority=100)
    ctx.on(AGENT_STATUS, service.on_status)
