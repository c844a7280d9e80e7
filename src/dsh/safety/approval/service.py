"""Puts questions to whichever front end answers, one at a time for each agent, and logs both sides."""

import asyncio
from collections.abc import Collection, Iterable

from cordis import Context, CordisError, Service, describe
from cordis.errors import log
from dsh.core.agent import Agent
from dsh.core.data import new_id
from dsh.core.settings import SETTINGS, Setting
from dsh.core.tools import Ask, Call, ToolError
from dsh.safety.approval import (
    APPROVAL,
    APPROVAL_ASKED,
    APPROVAL_DECIDED,
    APPROVAL_POLICY,
    APPROVAL_REQUEST,
    Answer,
    Asking,
    Decided,
    Policy,
    PolicySet,
    Question,
)
from dsh.safety.rules import RULES, Entry, log_allowed

DEFAULT_POLICY = Setting[Policy]("approval", Policy, "ask")

#: The latest call to be allowed, and the questions about leaving the sandbox that it need not be asked again.
_ANSWERED = "approval/answered"

_REFUSALS = {
    "rejected": "the user refused this.",
    "cancelled": "the user dismissed the question.",
    "unavailable": "this needs the user's approval, and nobody is there to give it.",
    "never": "this needs the user's approval, and they have chosen never to be asked.",
}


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

    def granted(self, agent: Agent) -> Collection[str]:
        rules = self.ctx.get(RULES)
        return rules.granted(agent) if rules else ()

    async def require(self, call: Call, *asks: Ask) -> None:
        agent = call.agent
        if rules := self.ctx.get(RULES):
            rules.check_grants(agent, [rule for ask in asks for rule in ask.rules])
        async with agent.cache.setdefault(APPROVAL.name, asyncio.Lock()):
            answered_call, answered = agent.cache.get(_ANSWERED, (None, []))
            unanswered = [ask for ask in asks if answered_call is not call or ask.reason not in answered]
            granted = self.granted(agent)
            log_allowed(call, (rule for ask in asks for rule in ask.rules if rule in granted))
            if not (question := _question(call, unanswered, granted)):
                return
            answer = await self._ask(agent, question)
            if answer.outcome == "allowed-once" and answer.remember and rules:
                try:
                    for rule in question.rules:
                        await rules.add(agent, Entry("allow", rule, answer.remember))
                except CordisError as error:
                    agent.session.notice(f"Your answer holds for this call, but could not be remembered: {error}")
        if answer.outcome != "allowed-once":
            raise _refusal(question, answer, self.policy(agent))
        agent.cache[_ANSWERED] = call, [ask.reason for ask in asks if ask.rules == ["danger-full-access"]]
        await agent.session.sync()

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
        return answer


def _refusal(question: Question, answer: Answer, policy: Policy) -> ToolError:
    cause = "never" if policy == "never" else answer.outcome
    if cause in ("never", "unavailable"):
        advice = f"The question was: {question.reason} Try no other way to do it, unless the question names one."
    elif answer.reason:
        advice = f"They said: {answer.reason}"
    else:
        advice = "Do not try another way to do the same thing."
    return ToolError(f"{_REFUSALS[cause]} {advice}", "DENIED")


def _question(call: Call, asks: Iterable[Ask], granted: Collection[str]) -> Question | None:
    """What is left to ask, as one question."""
    asks = [ask for ask in asks if not ask.rules or any(rule not in granted for rule in ask.rules)]
    rules = list(dict.fromkeys(rule for ask in asks for rule in ask.rules if rule not in granted))
    card = next((ask.card for ask in asks if ask.card), None)
    reason, in_person = " ".join(ask.reason for ask in asks), any(ask.in_person for ask in asks)
    return Question(new_id(), call.id, call.tool.name, reason, rules, card, in_person) if asks else None


apply = ApprovalService
