"""Subagents: agents with a session of their own, which work for another. One is open only while it works."""

from typing import Protocol

import msgspec

from cordis import Context, Effect, Emit, Key
from dsh.core.agent import Agent, Loop
from dsh.core.data import Data
from dsh.core.session import Event, EventType
from dsh.core.session.events import SEED_END, EndReason
from dsh.safety.sandbox import Mode


class Preset(Data):
    """A kind of subagent. What it leaves out is as for the parent, and it can only narrow what the parent may do."""

    name: str
    description: str = ""
    prompt: str = ""
    model: str | None = None
    tools: list[str] | None = None
    permission: Mode | None = None
    worktree: bool = False
    #: Its turns are run by the loop that was offered with it, such as another program.
    own_loop: bool = False
    withheld_tools: list[str] = []


#: A subagent for which no preset was named.
GENERAL = Preset("general-purpose")


class Worktree(Data):
    path: str
    branch: str
    #: The repository's git directory, and the commit that the branch began at.
    repository: str
    base: str


class Descriptor(Data):
    """In a subagent's own log: what it is, so that it is the same when resumed."""

    description: str
    preset: Preset
    worktree: Worktree | None = None


class Child(Data):
    """In the parent's log, whenever a subagent starts or stops working."""

    id: str
    description: str
    #: The call that created it.
    call_id: str
    #: How its last turn ended; absent while it works.
    reason: EndReason | None = None

    @property
    def status(self) -> str:
        return self.reason.kind if self.reason else "running"


SUBAGENT_DESCRIPTOR = EventType("subagent/descriptor", Descriptor)
SUBAGENT_STATE = EventType("subagent/state", Child)


class Children:
    """A view of a session's subagents, by id. A fork does not inherit any."""

    types = {SUBAGENT_STATE.name, SEED_END.name}

    def __init__(self) -> None:
        self.by_id: dict[str, Child] = {}

    def apply(self, event: Event) -> None:
        if child := SUBAGENT_STATE.match(event):
            self.by_id[child.id] = child
        else:
            self.by_id.clear()


class Assignment(msgspec.Struct, frozen=True):
    call_id: str
    description: str
    prompt: str
    preset: str | None = None
    #: Begin with a copy of the parent's completed turns.
    fork: bool = False
    worktree: bool = False


class Report(msgspec.Struct, frozen=True):
    """What a subagent had to say when it stopped, complete or not."""

    parent: Agent
    child: Child
    text: str


class Subagents(Protocol):
    """Methods raise `ToolError`."""

    def offer(self, owner: Context, preset: Preset, loop: Loop | None = None) -> Effect:
        """Add a preset. With a loop, set `own_loop`; the loop must keep to the agent's sandbox mode."""

    async def presets(self, agent: Agent) -> dict[str, Preset]:
        """Those that are offered, then the user's files, then the project's."""

    def may_delegate(self, agent: Agent) -> bool: ...

    async def run(self, parent: Agent, assignment: Assignment) -> Report:
        """Wait for a new subagent. If cancelled, it stops the subagent and reports what that had so far."""

    async def start(self, parent: Agent, assignment: Assignment) -> Child:
        """Set a new subagent going. Its report reaches the parent as a message."""

    async def send(self, parent: Agent, child_id: str, text: str) -> None:
        """Queue a subagent's next turn, resuming it if it has stopped."""

    async def interrupt(self, ancestor: Agent, child_id: str) -> None:
        """Stop a subagent's turn. Its inbox is kept."""


SUBAGENTS = Key[Subagents]("subagents")

#: A subagent is about to work; and, with its session closed, it has stopped. Both are in the parent's scope.
SUBAGENT_STARTED: Emit[Agent] = Emit("subagent/started")
SUBAGENT_FINISHED: Emit[Report] = Emit("subagent/finished")


def describe_report(report: Report) -> str:
    """A report as the parent's model gets it."""
    child, text = report.child, report.text or "(It said nothing.)"
    if not child.reason or child.reason.kind == "completed":
        return f"{text}\n[subagent {child.id}]"
    why = ": ".join(filter(None, [child.reason.kind, child.reason.message]))
    return f"Subagent {child.id} did not finish ({why}). send_message resumes it. Its last words:\n{text}"
