"""Approval: asking the user, through whichever front end is there. Questions and answers are logged."""

from collections.abc import Collection
from typing import Literal, Protocol

import msgspec

from cordis import Key, Waterfall
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType
from dsh.core.tools import Ask, Call
from dsh.core.ui import Card

#: `never` refuses whatever would need asking.
Policy = Literal["ask", "never"]


class Question(Data):
    id: str
    call_id: str
    tool: str
    reason: str
    #: Exactly what `Answer.remember` would store. With none, a front end offers only a yes for this once.
    rules: list[str] = []
    card: Card | None = None
    #: Only a person may say yes.
    in_person: bool = False


class Answer(Data):
    outcome: Literal["allowed-once", "rejected", "cancelled", "unavailable"]
    #: The user's words, which a refusal passes on to the model.
    reason: str = ""
    #: With `allowed-once`: also grant the question's rules from now on.
    remember: Literal["session", "project"] | None = None


class Decided(Data):
    id: str
    answer: Answer
    #: The plugin that answered.
    by: str = ""


class PolicySet(Data):
    policy: Policy


APPROVAL_ASKED = EventType("approval/asked", Question)
APPROVAL_DECIDED = EventType("approval/decided", Decided)
APPROVAL_POLICY = EventType("approval/policy", PolicySet)


class Approval(Protocol):
    async def require(self, call: Call, *asks: Ask) -> None:
        """Return if the rules are granted or the user agrees; else raise `ToolError` with the code `DENIED`.

        Several asks make one question.
        """

    def granted(self, agent: Agent) -> Collection[str]:
        """The rules that the agent holds without asking."""

    def policy(self, agent: Agent) -> Policy: ...

    def set_policy(self, agent: Agent, policy: Policy) -> None: ...


APPROVAL = Key[Approval]("approval")


class Asking(msgspec.Struct, frozen=True):
    agent: Agent
    question: Question


#: A front end answers here. With no answerer, or one that crashes, the outcome is `unavailable`.
APPROVAL_REQUEST: Waterfall[Asking, Answer] = Waterfall("approval/request")
