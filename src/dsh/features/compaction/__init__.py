"""Compaction keeps a session inside the model's window. What it hides from the model stays in the log."""

from typing import Literal, Protocol

import msgspec

from cordis import Key, Serial
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType

Trigger = Literal["auto", "overflow", "manual"]


class Fill(msgspec.Struct, frozen=True):
    """The size of the next request: the provider's last count, plus an estimate of what is new."""

    tokens: int
    window: int

    @property
    def share(self) -> float:
        return self.tokens / self.window


class Began(Data):
    trigger: Trigger
    tokens: int


class Ended(Data):
    tokens: int
    #: How many tool results were shortened, and how many messages were replaced by a summary.
    pruned: int = 0
    summarised: int = 0
    error: str = ""


COMPACTION_START = EventType("compaction/start", Began)
COMPACTION_END = EventType("compaction/end", Ended)


class Summarising(msgspec.Struct, frozen=True):
    agent: Agent
    trigger: Trigger
    focus: str = ""
    #: Afterwards, the notes that now stand for the oldest messages.
    summary: str = ""


#: The oldest messages are about to be summarised; and they have been. Both are dispatched in the agent's scope.
BEFORE_SUMMARY: Serial[Summarising, None] = Serial("compaction/before-summary")
AFTER_SUMMARY: Serial[Summarising, None] = Serial("compaction/after-summary")


class Compaction(Protocol):
    def fill(self, agent: Agent) -> Fill:
        """Cheap enough for a status line."""

    def breakdown(self, agent: Agent) -> dict[str, int]:
        """The fill's tokens by what takes them up, such as "Tool results"."""

    async def compact(self, agent: Agent, focus: str = "") -> Ended:
        """Summarise now. Raises `CordisError` during a turn. If cancelled, no summary replaces anything."""


COMPACTION = Key[Compaction]("compaction")
