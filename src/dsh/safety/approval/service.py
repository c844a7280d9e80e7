"""Puts questions to whichever front end answers, one at a time for each agent, and logs both sides."""

import asyncio

from cordis import Context, Service, describe
from cordis.errors import log
from dsh.core.agent import Agent
from dsh.core.data import new_id
from dsh.core.session import Event
from dsh.core.settings import SETTINGS, Setting
from dsh.core.tools import Ask, Call, ToolError
from dsh.safety.approval import (
    APPROVAL,
    APPROVAL_ASKED,
    APPROVAL_DECIDED,
    APPROVAL_GRANTED,
    APPROVAL_POLICY,
    APPROVAL_REQUEST,
    APPROVAL_STANDING,
    Answer,
    Asking,
    Decided,
    Granted,
    Need,
    Policy,
    PolicySet,
    Question,
)

DEFAULT_POLICY = Setting[Policy]("approval", Policy, "ask")

_REFUSALS = {
    "rejected": "the user refused this.",
    "cancelled": "the user dismissed the question.",
    "unavailable": "this needs the user's approval, and nobody is there to give it.",
    "never": "this needs the user's approval, and they have chosen never to be asked.",
}


class _SessionGrants:
    types = {APPROVAL_GRANTED.name}

    def __init__(self) -> None:
        self.rules: set[str] = set()

    def apply(self, event: Event) -> None:
        self.rules.update(APPROVAL_GRANTED.read(event).rules)


class ApprovalService(Service):
    key = APPROVAL
    inject = [SETTINGS]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._default_policy = ctx[SETTINGS].declare(ctx, DEFAULT_POLICY)

    def policy(self, agent: Agent) -> Policy:
        chosen = agent.session.last(APPROVAL_POLICY)
        return chosen.policy if chosen else self._default_policy()

    def set_policy(self, agent: Agent, policy: Policy) -> None:
        agent.session.append(APPROVAL_POLICY, PolicySet(policy))

    def granted(self, agent: Agent, rule: str) -> bool:
        in_session = rule in agent.session.view(_SessionGrants).rules
        return in_session or bool(agent.ctx.bail(APPROVAL_STANDING, Need(agent, rule)))

    async def require(self, call: Call, ask: Ask) -> None:
        agent = call.agent
        async with agent.cache.setdefault(APPROVAL.name, asyncio.Lock()):
            rules = [rule for rule in ask.rules if not self.granted(agent, rule)]
            if ask.rules and not rules:
                return
            answer = await self._ask(agent, Question(new_id(), call.id, call.tool.name, ask.reason, rules, ask.card))
        if answer.outcome == "allowed-once":
            await agent.session.sync()
            return
        refusal = _REFUSALS["never" if self.policy(agent) == "never" else answer.outcome]
        advice = f"They said: {answer.reason}" if answer.reason else "Do not try another way to do the same thing."
        raise ToolError(f"{refusal} {advice}", "DENIED")

    async def _ask(self, agent: Agent, question: Question) -> Answer:
        agent.session.append(APPROVAL_ASKED, question)
        answer, answerers = Answer("cancelled"), [self.ctx.fiber]
        try:
            if self.policy(agent) == "never":
                answer = Answer("rejected")
            else:
                asking = Asking(agent, question)
                given = await agent.ctx.waterfall(
                    APPROVAL_REQUEST, asking, Answer("unavailable"), decided=answerers.append
                )
                if not isinstance(given, Answer):
                    raise TypeError(f"plugin {answerers[-1].name} gave no Answer")
                answer = given
        except Exception as error:
            log.error("an approval could not be asked for: %s", describe(error), exc_info=error)
            answer = Answer("unavailable")
        finally:
            agent.session.append(APPROVAL_DECIDED, Decided(question.id, answer, answerers[-1].name))
        if answer.outcome == "allowed-once" and answer.remember and question.rules:
            agent.session.append(APPROVAL_GRANTED, Granted(question.rules))
        return answer


apply = ApprovalService
