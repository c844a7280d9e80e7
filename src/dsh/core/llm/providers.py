"""Providers as data. The catalogue and the `providers` setting have the same shape."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec

from cordis import Options
from dsh.core.llm.requests import ModelInfo, Prices

Positive = Annotated[int, msgspec.Meta(gt=0)]
#: How reasoning is asked for. `adaptive`: the model decides, and sends a summary. `switch`: DeepSeek's on and off.
#: `budget`: a number of tokens. `effort`: nothing but the effort is sent.
Thinking = Literal["adaptive", "switch", "budget", "effort"]
#: Whose reasoning goes back to a model: its `own`, that of `all` models in the session, or `none`.
Replay = Literal["own", "all", "none"]


class Model(Options):
    """What is left out comes from the catalogue, then from the provider's `defaults`."""

    context_window: Positive | None = None
    max_output: Positive | None = None
    images: bool | None = None
    prices: Prices | None = None
    thinking: Thinking | None = None
    replay: Replay | None = None
    #: Mark the prompt for Anthropic's cache.
    cache_control: bool | None = None
    #: More fields for each request.
    body: dict[str, Any] | None = None

    @property
    def info(self) -> ModelInfo:
        window = self.context_window or ModelInfo().context_window
        return ModelInfo(window, self.max_output or min(window // 4, 32_000), bool(self.images), self.prices)


class Provider(Options):
    #: `chat`, `messages`, `responses`, or the format of a plugin's adapter.
    format: str | None = None
    base_url: str | None = None
    #: A variable that, when set, wins over `base_url`.
    base_url_name: str | None = None
    #: The variable, and the entry in the store, that holds the key.
    key_name: Annotated[str, msgspec.Meta(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    key_optional: bool | None = None
    #: The header that carries the key, if not the format's usual one. `Authorization` gets `Bearer` too.
    key_header: str | None = None
    headers: dict[str, str] | None = None
    #: What Chat Completions calls the output limit here, if not `max_tokens`.
    limit_field: str | None = None
    #: How long this provider may send nothing at all.
    silence_ms: Positive | None = None
    #: The model that the provider's name alone stands for.
    default_model: str | None = None
    defaults: Model = Model()
    models: dict[str, Model] = {}

    def model(self, name: str) -> Model:
        return overlay(self.defaults, self.models.get(name, Model()))


class Endpoint(msgspec.Struct, frozen=True):
    """All that an adapter needs to reach one model."""

    name: str
    provider: Provider
    model: Model
    base_url: str
    key: str | None

    def __repr__(self) -> str:
        return f"<Endpoint {self.name}>"  # Without the key.


Layer = TypeVar("Layer", Model, Provider)


def overlay(base: Layer, over: Layer) -> Layer:
    """`base`, with whatever `over` sets."""
    changes = {name: value for name, value in msgspec.structs.asdict(over).items() if value is not None}
    if isinstance(base, Provider) and isinstance(over, Provider):
        models = {name: overlay(base.models.get(name, Model()), model) for name, model in over.models.items()}
        changes |= {"defaults": overlay(base.defaults, over.defaults), "models": base.models | models}
    return msgspec.structs.replace(base, **changes)
