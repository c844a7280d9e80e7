"""`dsh web`: the app in a browser, rendered here and pushed over a WebSocket. Its panels are in `panels/`."""

from typing import Protocol

import msgspec

from cordis import Emit, Key
from dsh.core.agent import Agent
from dsh.core.agent.opening import Opening
from dsh.core.questions import Asked, Response
from dsh.safety.approval import Answer, Question


class Desk(Protocol):
    """The agents that the app holds open. One that nobody looks at, and that has nothing to do, is closed."""

    #: The folder and the model of new sessions.
    defaults: Opening

    def blank(self, workspace: str) -> Agent | None:
        """The folder's new session, if one has been made and not yet used."""

    async def open_blank(self, workspace: str) -> Agent: ...

    def keep(self, agent: Agent) -> None:
        """Say that a new session has been used. One that never is leaves nothing behind."""

    async def resume(self, session_id: str) -> Agent | None:
        """`None` for a subagent that has stopped. Raises `CordisError`."""

    async def close(self, session_id: str) -> None: ...


DESK = Key[Desk]("web-desk")


class Pending(msgspec.Struct, frozen=True):
    """An approval or a question that waits for the user."""

    agent: Agent
    about: Question | Asked


class Decisions(Protocol):
    def waiting(self, session_id: str | None = None) -> list[Pending]:
        """Oldest first."""

    def settle(self, decision_id: str, outcome: Answer | Response | None) -> None:
        """Raises `CordisError` if it no longer waits."""


DECISIONS = Key[Decisions]("web-decisions")

#: A decision has begun to wait, or no longer does.
DECISIONS_CHANGED: Emit[Pending] = Emit("web/decisions-changed")
