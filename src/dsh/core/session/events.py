"""The vocabulary of the log. Plugins add their own types in the same way."""

from typing import Generic, Literal, TypeVar

import msgspec

from dsh.core.data import Data, Json
from dsh.core.llm import AssistantMessage, DeltaKind, Header, ModelChoice, ToolMessage, Usage, UserMessage
from dsh.core.ui import CallView, Card

D = TypeVar("D")

FORMAT_VERSION = 1

#: The types of dsh's own events, by name. A line that does not fit its type is damaged.
OWN_SHAPES: dict[str, type] = {}


class SessionHeader(Data, tag="session"):
    """The first line of a log."""

    version: int
    id: str
    created_at: int
    cwd: str
    #: The session that this one was forked from, and how many of its events were copied.
    forked_from: str | None = None
    seed_length: int = 0
    #: The session that delegated to this one, and how many such steps lead back to a person.
    parent: str | None = None
    depth: int = 0


class Event(msgspec.Struct, frozen=True, gc=False):
    """One line of a log. `time` is in milliseconds since 1970; read `data` with its `EventType`."""

    seq: int
    time: int
    type: str
    data: msgspec.Raw


class EventType(Generic[D]):
    """A name in the log and the type of its data."""

    def __init__(self, name: str, shape: type[D]) -> None:
        self.name = name
        self.shape = shape
        # Another plugin's shapes may change with its version, which is not damage.
        if shape.__module__.startswith("dsh."):
            OWN_SHAPES[name] = shape

    def read(self, event: Event) -> D:
        return msgspec.json.decode(event.data, type=self.shape)

    def match(self, event: Event) -> D | None:
        """The event's data, if the event is of this type."""
        return self.read(event) if event.type == self.name else None


# What the model sees. Each of these is added to the end of the history, or stands in for a span of it.


class Span(Data):
    """The history from the message logged at `first` through the one logged at `last`."""

    first: int
    last: int


class UserSaid(Data):
    message: UserMessage
    replaces: Span | None = None


class AssistantSaid(Data):
    message: AssistantMessage
    usage: Usage | None = None
    truncated: bool = False
    interrupted: bool = False
    replaces: Span | None = None


class ToolAnswered(Data):
    message: ToolMessage
    #: Why the call failed, such as `DENIED`.
    code: str | None = None
    card: Card | None = None
    #: For each stage of the pipeline, the plugins that decided or changed something there.
    decided_by: dict[str, list[str]] = {}
    replaces: Span | None = None


USER_MESSAGE = EventType("user/message", UserSaid)
ASSISTANT_MESSAGE = EventType("assistant/message", AssistantSaid)
TOOL_RESULT = EventType("tool/result", ToolAnswered)

# What only the log holds.


class EndReason(Data):
    kind: Literal["completed", "blocked", "max-tokens", "aborted", "error", "interrupted"]
    #: One word for programs, such as `user` or `quota`.
    cause: str = ""
    message: str = ""

    @property
    def explanation(self) -> str:
        return self.message or f"the turn was {self.kind} ({self.cause})."


class TurnStart(Data):
    turn: int


class TurnEnd(Data):
    turn: int
    reason: EndReason


class StepMark(Data):
    turn: int
    step: int


class Chunk(Data):
    """A piece of a reply that is streaming. The pieces of a later attempt replace those of an earlier one."""

    kind: DeltaKind
    text: str
    attempt: int = 1


class CallBegan(Data):
    call_id: str
    name: str
    view: CallView


class CallRewritten(Data):
    """The arguments that ran, where a plugin changed the ones in the assistant's message."""

    call_id: str
    arguments: Json
    view: CallView


class Retry(Data):
    attempt: int
    delay_ms: int
    message: str


class Notice(Data):
    """Something that the user should know. The model does not see it."""

    text: str
    level: Literal["info", "warning"] = "warning"


class WorkingDirectory(Data):
    cwd: str


class SeedEnd(Data):
    """The events before this one were copied from another session."""


TURN_START = EventType("turn/start", TurnStart)
TURN_END = EventType("turn/end", TurnEnd)
STEP_START = EventType("step/start", StepMark)
STEP_END = EventType("step/end", StepMark)
REQUEST_HEADER = EventType("request/header", Header)
ASSISTANT_CHUNK = EventType("assistant/chunk", Chunk)
TOOL_CALL = EventType("tool/call", CallBegan)
TOOL_REWRITE = EventType("tool/rewrite", CallRewritten)
LLM_RETRY = EventType("llm/retry", Retry)
MODEL_CHOICE = EventType("model/choice", ModelChoice)
NOTICE = EventType("session/notice", Notice)
WORKING_DIRECTORY = EventType("session/cwd", WorkingDirectory)
SEED_END = EventType("session/end-seed", SeedEnd)
