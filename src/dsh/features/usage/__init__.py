"""Tokens and money, worked out from the logs."""

from typing import Literal, Protocol

import msgspec

from cordis import Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.llm import ModelChoice, Usage
from dsh.core.session import EventType

Grouping = Literal["day", "model", "session"]


class Spent(Data):
    """A request whose reply is not in the history. A plugin that asks a model logs this, so that it is counted."""

    purpose: str
    provider: str
    model: str
    usage: Usage | None = None
    #: US dollars, for a request that is not priced by its tokens.
    cost: float | None = None


USAGE_SPENT = EventType("usage/spent", Spent)


class Spend(msgspec.Struct, frozen=True, rename="camel"):
    requests: int = 0
    #: Tokens. These four do not overlap.
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    #: US dollars, without the `unpriced` requests, whose price or token count is not known.
    cost: float = 0.0
    unpriced: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def cache_hit_rate(self) -> float | None:
        return self.cache_read / self.prompt if self.prompt else None

    @property
    def money(self) -> str:
        """The cost as people are shown it."""
        if self.unpriced and self.unpriced == self.requests:
            return "unknown"
        return dollars(self.cost) + (" + unknown" if self.unpriced else "")


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


class Tally(msgspec.Struct, frozen=True):
    """An agent's latest turn and its session, each with its subagents; and every session since local midnight."""

    turn: Spend
    session: Spend
    today: Spend


class Accounts(Protocol):
    """Each method raises `CordisError` if the ledger cannot be used. Cancelling one loses nothing."""

    async def tally(self, agent: Agent) -> Tally:
        """Cheap enough for a status line. What other processes spend can take a minute to show."""

    async def report(self, by: Grouping, since: str = "") -> dict[str, Spend]:
        """All spending from the local day `since` (YYYY-MM-DD) on. A subagent's counts for the session at its root."""

    async def refresh(self) -> None:
        """Read every log that has changed. Call it before deleting a session, so that its spending is kept."""

    async def has_price(self, model: ModelChoice) -> bool: ...


USAGE = Key[Accounts]("usage")
