"""Agents, and the points at which plugins take part in a turn.

These events are dispatched in the agent's scope: listen through `agent.ctx` for one agent, or through your own
context for all. A loop is built from the phases in `dsh.core.agent.steps`.
"""

from collections.abc import Callable, Iterator
from typing import Protocol

import msgspec

from cordis import Context, Effect, Emit, Key, Parallel, Serial, Waterfall
from dsh.core.agent.agent import Agent, Input, Loop, Status, Step, Turn
from dsh.core.agent.inbox import INBOX_SPLICED, Inbox, Lane, Splice
from dsh.core.llm import Header, Llm, ModelChoice, ModelError, UserMessage
from dsh.core.session import Session
from dsh.core.session.events import MODEL_CHOICE, EndReason

__all__ = [
    "AGENTS", "AGENT_CANCELLED", "AGENT_CREATED", "AGENT_REQUEST", "AGENT_STATUS", "AWAIT_WORK", "INBOX_SPLICED",
    "PRE_STEP", "REQUEST_ERROR", "TURN_ENDING", "TURN_STOPPING", "Agent", "Agents", "Failure", "Inbox", "Input", "Lane",
    "Loop", "Proposal", "Reject", "Splice", "Status", "Step", "Turn", "finished", "model_of",
]  # fmt: skip


class Agents(Protocol):
    async def create(self, session: Session, setup: Callable[[Agent], object] | None = None) -> Agent:
        """Bring a session to life; the agent closes it in the end. If anything fails, nothing is left behind.

        `setup`, sync or async, runs before any other plugin hears of the agent.
        """

    def get(self, session_id: str) -> Agent | None: ...

    def __iter__(self) -> Iterator[Agent]: ...

    def set_loop(self, owner: Context, loop: Loop) -> Effect:
        """Run every turn with `loop`; or, through `agent.ctx`, that agent's turns."""


AGENTS = Key[Agents]("agents")


class Proposal(msgspec.Struct, frozen=True):
    """A step that is about to begin: the input that it claims, and the header that it would send."""

    step: Step
    messages: list[UserMessage]
    header: Header


class Reject(msgspec.Struct, frozen=True):
    """Ends the turn as `blocked`, and drops the claimed input unless that is to wait in the inbox."""

    message: str
    cause: str = "rejected"
    keep_input: bool = False


#: What a listener of `PRE_STEP` gives.
Entering = list[UserMessage] | Reject


class Failure(msgspec.Struct, frozen=True):
    """A failed request. `earlier` holds the errors of this step's previous attempts."""

    step: Step
    header: Header
    error: ModelError
    earlier: list[ModelError]


#: An agent is being created. Attach things to `agent.ctx` here; raising calls the creation off.
AGENT_CREATED: Serial[Agent, None] = Serial("agent/created")
#: An agent began running, or became idle.
AGENT_STATUS: Emit[Agent] = Emit("agent/status")
#: Gives the messages that enter the history with a step, or rejects the step.
PRE_STEP: Waterfall[Proposal, Entering] = Waterfall("agent/pre-step")
#: Gives the model for one attempt at a step's request.
AGENT_REQUEST: Waterfall[Step, ModelChoice] = Waterfall("agent/request")
#: Return True, after any wait or repair, to try the request again.
REQUEST_ERROR: Waterfall[Failure, bool] = Waterfall("agent/request-error")
#: The model has finished. A listener keeps the turn going by steering.
TURN_STOPPING: Serial[Turn, bool] = Serial("agent/turn-stopping")
#: The last chance to log something inside a turn, however it ended. A failure here is logged and changes nothing.
TURN_ENDING: Parallel[Turn] = Parallel("agent/turn-ending")
#: `cancel` was called. Stop whatever works for the agent.
AGENT_CANCELLED: Emit[Agent] = Emit("agent/cancelled")
#: If something that will wake the agent is under way, wait for it and return True. See `finished`.
AWAIT_WORK: Serial[Agent, bool] = Serial("agent/await-work")


def model_of(agent: Agent, llm: Llm) -> ModelChoice:
    """The one that was chosen for the session, else the default as it now stands."""
    return agent.session.last(MODEL_CHOICE) or llm.choose()


async def finished(agent: Agent) -> EndReason | None:
    """Like `agent.idle()`, but also waits for what works for the agent, such as its subagents."""
    while True:
        reason = await agent.idle()
        if not await agent.ctx.serial(AWAIT_WORK, agent) and agent.status == "idle":
            return reason
