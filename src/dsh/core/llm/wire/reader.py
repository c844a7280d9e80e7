"""What the formats' stream readers share: a reply that is being put together."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

import msgspec

from dsh.core.data import Json, clean
from dsh.core.llm import AssistantMessage, DeltaKind, ModelChoice, ModelError, Reasoning, Reply, Text, ToolCall, Usage

T = TypeVar("T")

#: Text, reasoning and arguments together. No model writes a tenth of this.
MAX_REPLY_CHARACTERS = 32_000_000
MAX_BLOCKS = 10_000


class Block(msgspec.Struct, eq=False):
    kind: DeltaKind | Literal["call"]
    parts: list[str] = []
    id: str = ""
    name: str = ""
    replay: Json = {}
    #: How many parts have been counted, and passed on as deltas.
    shown: int = 0


class Reader:
    """Reads one stream."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.usage: Usage | None = None
        self.truncated = False
        #: The provider has said that the reply is whole.
        self.whole = False
        #: Nothing more will come.
        self.over = False
        self._characters = 0

    def read(self, event: bytes) -> bool:
        """Take one event, and say whether it was more than a keep-alive. Raises `ModelError` for a failure in it."""
        raise NotImplementedError

    def take(self, events: list[bytes], on_delta: Callable[[DeltaKind, str], None]) -> bool:
        """Read events that arrived together, and pass on what they add as one delta for each block."""
        alive = False
        with _readable():
            for event in events:
                self.over |= event == b"[DONE]"
                if self.over:
                    break
                alive |= self.read(event)
            deltas = list(self._unshown())
        for kind, text in deltas:
            on_delta(kind, text)
        return alive

    def begin(self, block: Block) -> Block:
        if len(self.blocks) == MAX_BLOCKS:
            raise ModelError("invalid", f"the reply is over the limit of {MAX_BLOCKS:,} parts")
        self.blocks.append(block)
        return block

    def _unshown(self) -> Iterator[tuple[DeltaKind, str]]:
        for block in self.blocks:
            if block.shown < len(block.parts):
                # One string takes far less memory than a string for each token.
                block.parts[block.shown :] = [text := "".join(block.parts[block.shown :])]
                block.shown = len(block.parts)
                self._characters += len(text)
                if self._characters > MAX_REPLY_CHARACTERS:
                    raise ModelError("invalid", f"the reply is over the limit of {MAX_REPLY_CHARACTERS:,} characters")
                if text and block.kind != "call":
                    yield block.kind, _joined([text])

    def reply(self, choice: ModelChoice) -> Reply:
        with _readable():
            message = AssistantMessage(list(self._content()), choice.provider, choice.model)
            # Converting checks the types of what was read from loose parts of the events.
            return msgspec.convert(msgspec.to_builtins(Reply(message, self.usage, self.truncated)), Reply)

    def _content(self) -> Iterator[Text | Reasoning | ToolCall]:
        for block in self.blocks:
            text, replay = _joined(block.parts), block.replay or None
            if block.kind == "call":
                # A tool without parameters is called with no arguments at all, unless the limit cut them off.
                yield ToolCall(block.id, block.name, text or ("" if self.truncated else "{}"), replay)
            elif block.kind == "reasoning" and (text or replay):
                yield Reasoning(text, replay)
            elif text:
                yield Text(text, replay)


@contextmanager
def _readable() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, AttributeError, RecursionError, msgspec.MsgspecError) as error:
        raise ModelError("transport", f"an event in the stream could not be read ({error})") from error


def decode(decoder: msgspec.json.Decoder[T], event: bytes) -> T:
    try:
        return decoder.decode(event)
    except (ValueError, msgspec.DecodeError):
        # msgspec refuses half a surrogate pair, which is how some servers split an emoji between two deltas.
        value: T = msgspec.convert(json.loads(event.decode(errors="replace")), decoder.type)
        return value


def _joined(parts: list[str]) -> str:
    text = "".join(parts)
    return text if text.isascii() else str(clean(text))
