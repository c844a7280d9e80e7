"""What the formats' stream readers share: a reply that is being put together."""

import json
from collections.abc import Callable
from typing import Literal, TypeVar

import msgspec

from dsh.core.data import Json, clean
from dsh.core.llm import AssistantMessage, DeltaKind, ModelChoice, ModelError, Reasoning, Reply, Text, ToolCall, Usage

T = TypeVar("T")


class Block(msgspec.Struct, eq=False):
    kind: DeltaKind | Literal["call"]
    parts: list[str] = []
    id: str = ""
    name: str = ""
    replay: Json = {}
    #: How many parts have been passed on as deltas.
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

    def read(self, event: bytes) -> bool:
        """Take one event, and say whether it was more than a keep-alive. Raises `ModelError` for a failure in it."""
        raise NotImplementedError

    def begin(self, block: Block) -> Block:
        self.blocks.append(block)
        return block

    def show(self, on_delta: Callable[[DeltaKind, str], None]) -> None:
        """Pass on what is new, as one delta for each block."""
        for block in self.blocks:
            if block.kind != "call" and block.shown < len(block.parts):
                text = _joined(block.parts[block.shown :])
                block.shown = len(block.parts)
                if text:
                    on_delta(block.kind, text)

    def reply(self, choice: ModelChoice) -> Reply:
        content: list[Text | Reasoning | ToolCall] = []
        for block in self.blocks:
            text, replay = _joined(block.parts), block.replay or None
            if block.kind == "call":
                # A tool without parameters is called with no arguments at all, unless the limit cut them off.
                content.append(ToolCall(block.id, block.name, text or ("" if self.truncated else "{}"), replay))
            elif block.kind == "reasoning" and (text or replay):
                content.append(Reasoning(text, replay))
            elif text:
                content.append(Text(text, replay))
        return Reply(AssistantMessage(content, choice.provider, choice.model), self.usage, self.truncated)


def decode(decoder: msgspec.json.Decoder[T], event: bytes) -> T:
    try:
        return decoder.decode(event)
    except (ValueError, msgspec.DecodeError, RecursionError):
        pass
    try:
        # msgspec refuses half a surrogate pair, which is how some servers split an emoji between two deltas.
        value: T = msgspec.convert(json.loads(event.decode(errors="replace")), decoder.type)
    except (ValueError, msgspec.ValidationError, RecursionError):
        raise ModelError("transport", "an event in the stream could not be read") from None
    return value


def declined() -> ModelError:
    return ModelError("refused", "the model declined, or a content filter stopped the reply")


def _joined(parts: list[str]) -> str:
    text = "".join(parts)
    return text if text.isascii() else str(clean(text))
