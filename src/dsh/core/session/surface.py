"""The surface: the part of the log that the model sees."""

import itertools

import msgspec

from dsh.core.llm import AssistantMessage, Message, Source, Text, ToolCall, ToolMessage, UserMessage
from dsh.core.session.events import ASSISTANT_MESSAGE, TOOL_RESULT, USER_MESSAGE, Event, Span
from dsh.core.session.store import SessionError


class _Said(msgspec.Struct):
    message: Message
    replaces: Span | None = None


_decode = msgspec.json.Decoder(_Said).decode


class Surface:
    """`messages` in order, and in `seqs` where each was logged. Do not change either: append to the log.

    Calls and results always pair, even if the log was damaged, so that no provider refuses the history.
    """

    types = frozenset(kind.name for kind in (USER_MESSAGE, ASSISTANT_MESSAGE, TOOL_RESULT))

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.seqs: list[int] = []
        #: How many times a span has been replaced. While this stays the same, messages are only added.
        self.replacements = 0
        self.call_ids: set[str] = set()
        #: The latest reply's calls that have no result yet, by id.
        self.unanswered: dict[str, ToolCall] = {}
        #: Events that had to be left out, which only damage to the log can cause.
        self.skipped: list[int] = []
        self._latest_from: dict[Source, UserMessage] = {}
        self._checked: tuple[Event, _Said] | None = None
        self._stand_in_seqs = itertools.count(-1, -1)

    def latest_from(self, source: Source) -> UserMessage | None:
        """The last message from `source` that the model can still see."""
        return self._latest_from.get(source)

    def check(self, event: Event) -> None:
        """Raise `SessionError` unless the event can join the history as it is."""
        said = self._read(event)
        self._checked = event, said
        if self.unanswered and not said.replaces and not isinstance(said.message, ToolMessage):
            raise SessionError(f"'{event.type}' would come between calls and their results; use agent.inject().")

    def apply(self, event: Event) -> None:
        try:
            said = self._checked[1] if self._checked and self._checked[0] is event else self._read(event)
        except SessionError:
            self.skipped.append(event.seq)
            return
        if said.replaces:
            self._replace(self._find(said.replaces), said.message, event.seq)
            return
        if not isinstance(said.message, ToolMessage):
            for call_id in list(self.unanswered):
                lost = ToolMessage(call_id, [Text("Error: this call's result was lost.")], is_error=True)
                self._add(lost, next(self._stand_in_seqs))
        self._add(said.message, event.seq)

    def _read(self, event: Event) -> _Said:
        try:
            said = _decode(event.data)
        except (ValueError, msgspec.DecodeError) as error:
            raise SessionError(f"'{event.type}' does not hold a message: {error}") from None
        if said.replaces:
            self._check_replacement(self._find(said.replaces), said.message)
        elif isinstance(said.message, ToolMessage) and said.message.call_id not in self.unanswered:
            raise SessionError(f"no call '{said.message.call_id}' is waiting for a result.")
        return said

    def _check_replacement(self, span: slice, message: Message) -> None:
        if _open_ends(self.messages[span]) != _open_ends([message]):
            raise SessionError("that replacement would part a call from its result.")

    def _find(self, span: Span) -> slice:
        try:
            start = self.seqs.index(span.first)
            return slice(start, self.seqs.index(span.last, start) + 1)
        except ValueError:
            raise SessionError(f"events {span.first} to {span.last} are not a span of the history.") from None

    def _add(self, message: Message, seq: int) -> None:
        self.messages.append(message)
        self.seqs.append(seq)
        self._index(message)

    def _replace(self, span: slice, message: Message, seq: int) -> None:
        self.messages[span] = [message]
        self.seqs[span] = [seq]
        self.replacements += 1
        if span.stop - span.start > 1 or not isinstance(message, ToolMessage):
            self.call_ids.clear()
            self._latest_from.clear()
            for kept in self.messages:
                self._index(kept)

    def _index(self, message: Message) -> None:
        if isinstance(message, UserMessage):
            self._latest_from[message.source] = message
        elif isinstance(message, AssistantMessage):
            self.unanswered = {call.id: call for call in message.calls}
            self.call_ids.update(self.unanswered)
        else:
            self.unanswered.pop(message.call_id, None)


def _open_ends(messages: list[Message]) -> set[str]:
    """The ids of calls of which only the call, or only the result, is among `messages`."""
    calls = {call.id for message in messages if isinstance(message, AssistantMessage) for call in message.calls}
    return calls ^ {message.call_id for message in messages if isinstance(message, ToolMessage)}
