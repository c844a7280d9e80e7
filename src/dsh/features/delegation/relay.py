"""A turn that another program runs, kept in our log: each of its calls ends a step, as the model's would."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import astuple

from dsh.core.agent import Proposal, Turn
from dsh.core.agent.steps import Steps
from dsh.core.agent.streaming import ChunkWriter
from dsh.core.data import Json, encode, new_id
from dsh.core.llm import AssistantMessage, DeltaKind, Reply, Text, ToolCall, ToolMessage, Usage, UserMessage, text_of
from dsh.core.session.events import (
    ASSISTANT_MESSAGE,
    TOOL_CALL,
    TOOL_RESULT,
    USER_MESSAGE,
    AssistantSaid,
    CallBegan,
    EndReason,
    ToolAnswered,
)
from dsh.core.tools import Result
from dsh.core.ui import CallView
from dsh.features.delegation import CONVERSATION, Conversation


class TurnOverError(Exception):
    """A step was refused, as at a limit, or there is nothing to do."""

    def __init__(self, reason: EndReason) -> None:
        self.reason = reason


class Relay:
    """Methods that start a step raise `TurnOverError`."""

    proposal: Proposal

    def __init__(self, steps: Steps, turn: Turn, provider: str) -> None:
        self.agent = turn.agent
        self.model = "unknown"
        #: Not yet logged. `None` for a program that counts no tokens.
        self.usage: Usage | None = None
        self._steps, self._turn, self._provider = steps, turn, provider
        self._session = turn.agent.session
        self._chunks = ChunkWriter(self._session, 1)
        self._read_to = self._session.next_seq

    @property
    def conversation(self) -> Conversation | None:
        known = self._session.last(CONVERSATION)
        return known if known and known.session == self._session.id else None

    def remember(self, conversation_id: str, cost: float = 0.0) -> None:
        if (conversation := Conversation(conversation_id, self._session.id, cost)) != self.conversation:
            self._session.append(CONVERSATION, conversation)

    def history(self) -> str:
        """What was said before this turn, for a program that does not have it."""
        said = (each for each in self._session.surface.messages if not _is_fact(each))
        lines = [f"{each.__struct_config__.tag}: {text}" for each in said if (text := text_of(each.content))]
        return "\n\n".join(["<earlier-conversation>", *lines, "</earlier-conversation>\n\n"]) if lines else ""

    async def begin(self, *, facts: bool = True) -> str:
        """Start a step, and give what the program has not yet been told."""
        if isinstance(proposal := await self._steps.begin(self._turn), EndReason):
            raise TurnOverError(proposal)
        self.proposal = proposal
        news = [said.message for said in self._session.all(USER_MESSAGE, self._read_to) if not said.replaces]
        self._read_to = self._session.next_seq
        return "\n\n".join(text_of(message.content) for message in news if facts or not _is_fact(message))

    def say(self, kind: DeltaKind, text: str) -> None:
        self._chunks.add(kind, text)

    def count(self, usage: Usage) -> None:
        self.usage = Usage(*map(sum, zip(astuple(self.usage or Usage()), astuple(usage), strict=True)))

    async def call(self, name: str, arguments: object) -> Result:
        """Run one of our tools for the program, through the whole pipeline. The step's news comes with the result."""
        message = self._log_reply(_new_call(name, arguments))
        [result] = await self._steps.act(self.proposal.step, Reply(message))
        news = await self.begin()
        return Result([*result.content, Text(news)], code=result.code) if news else result

    def witness(self, name: str, arguments: Json, view: CallView, result: Result) -> None:
        """Log a call that the program has made by itself."""
        self._log_reply(call := _new_call(name, arguments))
        self._session.append(TOOL_CALL, CallBegan(call.id, name, view))
        message = ToolMessage(call.id, result.content, result.code is not None)
        self._session.append(TOOL_RESULT, ToolAnswered(message, result.code, result.card))

    @asynccontextmanager
    async def keeping_last_words(self) -> AsyncIterator[None]:
        interrupted = True
        try:
            yield
            interrupted = False
        finally:
            self._chunks.flush()
            if self._chunks.received() or self.usage not in (None, Usage()):
                self._log_reply(interrupted=interrupted)

    def _log_reply(self, *calls: ToolCall, interrupted: bool = False) -> AssistantMessage:
        self._chunks.flush()
        message = AssistantMessage([*self._chunks.received(), *calls], self._provider, self.model)
        event = self._session.append(ASSISTANT_MESSAGE, AssistantSaid(message, self.usage, interrupted=interrupted))
        self._chunks, self.usage = ChunkWriter(self._session, 1), self.usage and Usage()
        return ASSISTANT_MESSAGE.read(event).message


def _is_fact(message: object) -> bool:
    return isinstance(message, UserMessage) and message.source.kind == "fact"


def _new_call(name: str, arguments: object) -> ToolCall:
    return ToolCall(f"call_{new_id()}", name, encode(arguments).decode())
