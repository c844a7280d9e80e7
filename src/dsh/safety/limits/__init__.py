"""Limits on how far an agent and its subagents go without a word from the user."""

from typing import Annotated, Protocol

import msgspec

from cordis import Key, Options
from dsh.core.agent import Agent

#: The `cause` of a turn that a limit ended.
LIMIT = "limit"


class Budget(Options):
    """Counted from the user's latest message. 0 is no limit, and what is left out stays as it was."""

    steps: Annotated[int, msgspec.Meta(ge=0)] | None = None
    #: Time at work.
    seconds: Annotated[float, msgspec.Meta(ge=0)] | None = None
    #: In US dollars.
    cost: Annotated[float, msgspec.Meta(ge=0)] | None = None


class Limits(Protocol):
    def budget(self, agent: Agent) -> Budget:
        """What holds for the agent: that of the agent at its root."""

    def set_budget(self, agent: Agent, budget: Budget) -> None:
        """Lay `budget` over the settings, for the agent's root and until that is closed."""


LIMITS = Key[Limits]("limits")
