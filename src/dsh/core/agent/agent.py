"""An agent, and the turns and steps that its work is made of."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Literal, Protocol

import msgspec

from cordis import Context
from dsh.core.agent.inbox import Inbox
from dsh.core.llm import HUMAN, Content, Source
from dsh.core.session import Session
from dsh.core.session.events import EndReason

Input = str | Iterable[Content]
Status = Literal["running", "idle"]


class Agent(Protocol):
    """A session that can act. The methods that take input return its message's id, once it is stored."""

    id: str
    session: Session
    inbox: Inbox
    #: What is registered through this context applies to this agent alone, and ends with it.
    ctx: Context
    #: Scratch space that lasts as long as the agent, by service name. State belongs in the log.
    cache: dict[str, Any]

    @property
    def status(self) -> Status: ...

    def followup(self, content: Input, source: Source = HUMAN) -> str:
        """Queue a turn of its own, and wake the agent."""

    def steer(self, content: Input, source: Source = HUMAN) -> str:
        """Add to the next step, and wake the agent."""

    def inject(self, content: Input, source: Source) -> str:
        """Add to the next step, whenever that comes."""

    def wake(self) -> None:
        """Work through whatever waits in the inbox, as after a resume."""

    def cancel(self, cause: str = "user", *, keep_inbox: bool = False, message: str = "") -> None:
        """Abort the running turn, and drop waiting input. Later turns are not affected. `message` says why."""

    async def idle(self) -> EndReason | None:
        """Wait until there is nothing left to do, and say how the last turn ended. Cancelling stops only the wait."""

    async def dispose(self) -> None:
        """Stop, then undo the agent's scope and release its session."""


class Turn(msgspec.Struct, eq=False):
    """From one piece of input until the agent has nothing more to do about it."""

    agent: Agent
    number: int
    #: How many steps have begun.
    steps: int = 0


class Step(msgspec.Struct, frozen=True, eq=False):
    """One round trip to the model, with the tools that it triggers. Numbered from 1 in each turn."""

    turn: Turn
    number: int

    @property
    def agent(self) -> Agent:
        return self.turn.agent


#: Runs the steps of one turn. Whether it returns, raises or is cancelled, the agent closes the turn in the log.
Loop = Callable[[Turn], Awaitable[EndReason]]
