"""Providers as data. The catalogue and the `providers` setting have the same shape."""

from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec

from cordis import Options
from dsh.core.llm.requests import ModelInfo, Prices

Positive = Annotated[int, msgspec.Meta(gt=0)]
#: How reasoning is asked for. `adaptive`: the model decides, and sends a summary. `switch`: DeepSeek's on and off.
#: `budget`: a number of tokens. `effort`: nothing but the effort is sent.
Thinking = Literal["adaptive", "switch", "budget", "effort"]
#: Whose reasoning goes back to a model: its `own`, that of `all` models in the session, or `none`. `signed` is as
#: `own`, for Gemini, which also wants a stand-in for the signature on calls that it did not make.
Replay = Literal["own", "all", "none", "signed"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)


class Model(Options):
    """What is left out comes from the catalogue, then from the provider's `families` and `defaults`."""

    context_window: Positive | None = None
    max_output: Positive | None = None
    images: bool | None = None
    prices: Prices | None = None
    thinking: Thinking | None = None
    #: The efforts that it accepts.
    efforts: tuple[Effort, ...] | None = None
    replay: Replay | None = None
    #: Mark the prompt for Anthropic's cache.
    cache_control: bool | None = None
    #: More fields for each request.
    body: dict[str, Any] | None = None

    @property
    def info(self) -> ModelInfo:
        window = self.context_window or ModelInfo().context_window
        return ModelInfo(window, self.max_output or min(window // 4, 32_000), bool(self.images), self.prices)

    def effort(self, wanted: str | None) -> str | None:
        """The least that it accepts from `wanted` up, or else the most. A name that we do not know goes as it is."""
        if self.efforts is None or wanted not in EFFORTS:
            return wanted
        accepted = sorted(self.efforts, key=EFFORTS.index)
        enough = [each for each in accepted if EFFORTS.index(each) >= EFFORTS.index(wanted)]
        return next(iter(enough or accepted[-1:]), None)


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
    #: For the models whose names start so.
    families: dict[str, Model] = {}
    models: dict[str, Model] = {}

    def model(self, name: str) -> Model:
        model = self.defaults
        for start in sorted(filter(name.startswith, self.families)):
            model = overlay(model, self.families[start])
        return overlay(model, self.models.get(name, Model()))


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
        changes["defaults"] = overlay(base.defaults, over.defaults)
        changes |= {"families": _merged(base.families, over.families), "models": _merged(base.models, over.models)}
    return msgspec.structs.replace(base, **changes)


def _merged(base: dict[str, Model], over: dict[str, Model]) -> dict[str, Model]:
    return base | {name: overlay(base.get(name, Model()), model) for name, model in over.items()}
