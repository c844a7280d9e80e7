"""What is asked of a model, and what comes back."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec

from cordis import CordisError, Options
from dsh.core.data import Data, Json
from dsh.core.llm.messages import AssistantMessage, Message

# For the size of a request that no provider has counted yet. They err on the high side.
BYTES_PER_TOKEN = 3
TOKENS_PER_IMAGE = 1600


class ModelChoice(Data):
    provider: str
    model: str
    effort: str | None = None
    max_tokens: int | None = None

    def __str__(self) -> str:
        return f"{self.provider}/{self.model}"


class Peak(Options):
    """When the full prices apply. At other times they are multiplied by `off_peak`."""

    #: From one hour of a weekday until another, in UTC.
    hours: tuple[tuple[int, int], ...]
    off_peak: float


class Prices(Options):
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    peak: Peak | None = None


class ModelInfo(Data):
    context_window: int = 128_000
    max_output: int = 16_000
    images: bool = False
    prices: Prices | None = None


class ToolSchema(Data):
    name: str
    description: str
    parameters: Json


class Header(Data):
    """All of a request but its messages."""

    model: ModelChoice
    system: str
    tools: list[ToolSchema]


DeltaKind = Literal["text", "reasoning"]


class Request(msgspec.Struct, frozen=True):
    header: Header
    messages: Sequence[Message]
    session_id: str
    #: An image's bytes, by digest.
    attachment: Callable[[str], bytes]
    #: Takes the reply as it streams.
    on_delta: Callable[[DeltaKind, str], None] = lambda kind, text: None
    #: Lasts as long as the session is open. While the header and the messages are unchanged they are the same
    #: objects, so an adapter can keep their encoded form here and pay only for what is new.
    cache: dict[str, Any] = {}
    #: An `llm/stream` listener adds to these to see the deltas too. One may raise `ModelError` to end the attempt.
    watchers: list[Callable[[DeltaKind, str], None]] = []


class Usage(Data):
    """Token counts that do not overlap, except that `reasoning` is a part of `output`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    reasoning: int = 0

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Reply(Data):
    message: AssistantMessage
    usage: Usage | None = None
    #: The output limit cut the reply short.
    truncated: bool = False


ErrorKind = Literal[
    "setup",  # no key, unknown provider: the user has to act
    "auth",
    "quota",
    "invalid",
    "overflow",
    "image",  # the provider refused an image in the history
    "refused",  # a content filter, or the model declined
    "rate-limit",
    "server",
    "unreachable",  # no connection could be made
    "transport",
    "unusable",  # a reply arrived, but holds nothing to act on
    "repeating",  # the reply was cut off, as it said one thing over and over
]


class ModelError(CordisError):
    """A request failed. The message names the cause and the next step."""

    def __init__(
        self,
        kind: ErrorKind,
        message: str,
        *,
        retry_after: float | None = None,
        should_retry: bool | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        #: What the provider says of trying again, which outweighs the kind.
        self.should_retry = should_retry
        #: The context window that an overflow named, if it is smaller than was thought.
        self.window = window
