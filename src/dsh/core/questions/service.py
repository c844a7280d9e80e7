"""Puts a question to the front end that has offered to answer, and logs both sides."""

from cordis import Context, Effect, Registry, Service
from dsh.core.agent import Agent
from dsh.core.data import new_id
from dsh.core.questions import (
    QUESTION_ANSWERED,
    QUESTION_ASKED,
    QUESTIONS,
    Answered,
    Answerer,
    Asked,
    Inquiry,
    Response,
)


class QuestionService(Service):
    key = QUESTIONS

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._answerers = Registry[Answerer]("questions")

    def answer_with(self, owner: Context, answerer: Answerer) -> Effect:
        return self._answerers.add(owner, "answerer", answerer)

    def can_ask(self, agent: Agent) -> bool:
        return bool(self._answerers.visible(agent.id)) and not agent.session.header.parent

    async def ask(self, agent: Agent, inquiry: Inquiry) -> Response | None:
        if not self.can_ask(agent):
            return None
        asked, response = Asked(new_id(), inquiry), None
        agent.session.append(QUESTION_ASKED, asked)
        try:
            response = await self._answerers.visible(agent.id)["answerer"].value(agent, asked)
        finally:
            agent.session.append(QUESTION_ANSWERED, Answered(asked.id, response))
        return response


apply = QuestionService
