"""Questions for the user other than approvals: a choice, a plan to review, a project to trust. They are logged."""

from collections.abc import Awaitable, Callable
from typing import Literal, Protocol

from cordis import Context, Effect, Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType
from dsh.core.ui import Card


class Choice(Data):
    label: str
    description: str = ""


class Inquiry(Data):
    text: str
    choices: list[Choice] = []
    #: Several choices may be picked.
    multiple: bool = False
    #: The user may answer in their own words.
    free_text: bool = True
    kind: Literal["question", "plan", "trust"] = "question"
    #: What the question is about.
    cards: list[Card] = []


class Response(Data):
    #: Labels of choices.
    picked: list[str] = []
    text: str = ""

    def __str__(self) -> str:
        return "; ".join(filter(None, [*self.picked, self.text]))


class Asked(Data):
    id: str
    inquiry: Inquiry


class Answered(Data):
    id: str
    #: Absent if the question was dismissed or withdrawn.
    response: Response | None = None


QUESTION_ASKED = EventType("question/asked", Asked)
QUESTION_ANSWERED = EventType("question/answered", Answered)

#: A front end's way of asking. It gives `None` if the user dismisses the question, and may be cancelled.
Answerer = Callable[[Agent, Asked], Awaitable[Response | None]]


class Questions(Protocol):
    def answer_with(self, owner: Context, answerer: Answerer) -> Effect:
        """Take every agent's questions; or, through `agent.ctx`, one's."""

    def can_ask(self, agent: Agent) -> bool:
        """Whether anybody is there. A subagent has nobody to ask."""

    async def ask(self, agent: Agent, inquiry: Inquiry) -> Response | None:
        """`None` if the user dismisses it; and at once, if nobody is there."""


QUESTIONS = Key[Questions]("questions")
