"""The surface: the part of the log that the model sees."""

import msgspec

from dsh.core.llm import AssistantMessage, Message, Source, UserMessage
from dsh.core.session.events import ASSISTANT_MESSAGE, TOOL_RESULT, USER_MESSAGE, Event, Span
from dsh.core.session.store import SessionError

_SHAPES = {kind.name: kind.shape for kind in (USER_MESSAGE, ASSISTANT_MESSAGE, TOOL_RESULT)}


class _Said(msgspec.Struct):
    message: Message
    replaces: Span | None = None


class Surface:
    """`messages` in order, and in `seqs` where each was logged. Do not change either: append to the log."""

    types = frozenset(_SHAPES)

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.seqs: list[int] = []
        self.call_ids: set[str] = set()
        self._latest_from: dict[Source, UserMessage] = {}

    def latest_from(self, source: Source) -> UserMessage | None:
        """The last message from `source` that the model can still see."""
        return self._latest_from.get(source)

    def check(self, event: Event) -> None:
        """Raise `SessionError` unless `apply` will accept the event."""
        try:
            said = msgspec.json.decode(event.data, type=_SHAPES[event.type])
        except msgspec.DecodeError as error:
            raise SessionError(f"'{event.type}' is not a valid message: {error}") from None
        if span := getattr(said, "replaces", None):
            self._find(span)

    def apply(self, event: Event) -> None:
        try:
            said = msgspec.json.decode(event.data, type=_Said)
        except msgspec.DecodeError as error:
            raise SessionError(f"event {event.seq} is not a valid message: {error}") from None
        if said.replaces is None:
            self.messages.append(said.message)
            self.seqs.append(event.seq)
            self._index(said.message)
            return
        span = self._find(said.replaces)
        like_for_like = span.stop - span.start == 1 and event.type == TOOL_RESULT.name
        self.messages[span] = [said.message]
        self.seqs[span] = [event.seq]
        if not like_for_like:
            self.call_ids.clear()
            self._latest_from.clear()
            for message in self.messages:
                self._index(message)

    def _index(self, message: Message) -> None:
        if isinstance(message, UserMessage):
            self._latest_from[message.source] = message
        elif isinstance(message, AssistantMessage):
            self.call_ids.update(call.id for call in message.calls)

    def _find(self, span: Span) -> slice:
        try:
            start = self.seqs.index(span.first)
            return slice(start, self.seqs.index(span.last, start) + 1)
        except ValueError:
            raise SessionError(f"events {span.first} to {span.last} are not a span of the history") from None
