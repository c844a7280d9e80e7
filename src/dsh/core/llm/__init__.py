"""Models: a registry of routes, looked up anew for each request."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol

from cordis import Context, Effect, Key, Waterfall
from dsh.core.llm.messages import (
    HUMAN,
    PARENT,
    AssistantMessage,
    Content,
    Image,
    Message,
    Reasoning,
    Source,
    Text,
    ToolCall,
    ToolMessage,
    UserMessage,
    as_content,
    text_of,
)
from dsh.core.llm.providers import Endpoint, Provider
from dsh.core.llm.requests import (
    DeltaKind,
    ErrorKind,
    Header,
    ModelChoice,
    ModelError,
    ModelInfo,
    Prices,
    Reply,
    Request,
    ToolSchema,
    Usage,
)

__all__ = [
    "HUMAN", "LLM", "LLM_STREAM", "PARENT", "Adapter", "AssistantMessage", "Content", "DeltaKind", "Endpoint",
    "ErrorKind", "Header", "Image", "Llm", "Message", "ModelChoice", "ModelError", "ModelInfo", "Prices", "Provider",
    "Reasoning", "Reply", "Request", "Route", "Source", "Text", "ToolCall", "ToolMessage", "ToolSchema", "Usage",
    "UserMessage", "as_content", "text_of",
]  # fmt: skip


class Route(Protocol):
    """The way to one provider's models."""

    def describe(self, model: str) -> ModelInfo: ...

    async def stream(self, request: Request) -> Reply:
        """Pass deltas to `request.on_delta` and return the whole reply, or raise `ModelError`."""


#: Speaks one wire format, to any provider that has it. Otherwise like `Route.stream`.
Adapter = Callable[[Endpoint, Request], Awaitable[Reply]]


class Llm(Protocol):
    def register(self, owner: Context, provider: str, route: Route) -> Effect:
        """Serve `provider`, in place of the catalogue's entry if it has one."""

    def adapt(self, owner: Context, format: str, adapter: Adapter) -> Effect:
        """Serve every provider whose `format` is this."""

    def providers(self) -> Mapping[str, Provider]:
        """The catalogue, with the user's settings laid over it."""

    def choose(self, spec: str | None = None) -> ModelChoice:
        """Read `provider/model`, or give the default. Raises `ModelError` with the nearest name."""

    def check(self, choice: ModelChoice) -> None:
        """Raise a `setup` error that says what to do if a request could not even be sent, as without a key."""

    def describe(self, choice: ModelChoice) -> ModelInfo: ...

    def narrow(self, choice: ModelChoice, window: int) -> None:
        """The model's window has turned out smaller than the catalogue or the settings say."""

    async def stream(self, caller: Context, request: Request) -> Reply:
        """One attempt, through the `llm/stream` listeners in the caller's scope. Cancelling drops the connection."""


LLM = Key[Llm]("llm")

#: Wraps one attempt at a request.
LLM_STREAM: Waterfall[Request, Reply] = Waterfall("llm/stream")
