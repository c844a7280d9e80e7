"""Provides `llm`: finds the way to a model in the catalogue, the settings and what plugins have registered."""

from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from msgspec.structs import replace

from cordis import Context, Effect, Registry, did_you_mean
from dsh.core.llm import (
    LLM,
    LLM_STREAM,
    Adapter,
    DeltaKind,
    Endpoint,
    ModelChoice,
    ModelError,
    ModelInfo,
    Provider,
    Reply,
    Request,
    Route,
)
from dsh.core.llm.catalogue import CATALOGUE, DEFAULT_PROVIDER
from dsh.core.llm.providers import Model, overlay
from dsh.core.settings import SETTINGS, Setting
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS

inject = [HOST, SETTINGS, CREDENTIALS]

MODEL = Setting("model", str, DEFAULT_PROVIDER)
EFFORT = Setting("effort", str, "")
PROVIDERS: Setting[dict[str, Provider]] = Setting("providers", dict[str, Provider], {})


class Models:
    def __init__(self, ctx: Context) -> None:
        self._host = ctx[HOST]
        self._credentials = ctx[CREDENTIALS]
        self._settings_file = self._host.home / "settings.yml"
        self._default = ctx[SETTINGS].declare(ctx, MODEL)
        self._effort = ctx[SETTINGS].declare(ctx, EFFORT)
        self._configured = ctx[SETTINGS].declare(ctx, PROVIDERS)
        self._merged: tuple[object, Mapping[str, Provider]] = None, CATALOGUE
        self._routes = Registry[Route]("provider")
        self._adapters = Registry[Adapter]("wire format")
        self._key_names: list[str] = []
        self._models: dict[tuple[str, str], Model] = {}
        #: Windows that turned out smaller than the catalogue or the settings say.
        self._windows: dict[tuple[str, str], int] = {}
        self.providers()
        self._credentials.protect(ctx, lambda: self._key_names)

    def register(self, owner: Context, provider: str, route: Route) -> Effect:
        return self._routes.add(owner, provider, route)

    def adapt(self, owner: Context, format: str, adapter: Adapter) -> Effect:
        return self._adapters.add(owner, format, adapter)

    def providers(self) -> Mapping[str, Provider]:
        configured = self._configured()
        if self._merged[0] is not configured:
            own = {name: overlay(CATALOGUE.get(name, Provider()), over) for name, over in configured.items()}
            self._merged = configured, CATALOGUE | own
            self._models.clear()
            self._key_names = [each.key_name for each in (*CATALOGUE.values(), *own.values()) if each.key_name]
        return self._merged[1]

    def choose(self, spec: str | None = None) -> ModelChoice:
        name, _, model = (spec or self._default()).strip().partition("/")
        providers = self.providers()
        if name not in providers and name not in self._routes.visible():
            lister = next((other for other, provider in providers.items() if name in provider.models), None)
            if model or lister is None:
                raise self._unknown(name)
            name, model = lister, name
        model = model or providers.get(name, Provider()).default_model or ""
        if not model:
            raise ModelError("setup", f"Say which of {name}'s models to use, as in {name}/MODEL.")
        return ModelChoice(name, model, self._effort() or None)

    def check(self, choice: ModelChoice) -> None:
        if choice.provider not in self._routes.visible():
            self._adapter(self._endpoint(choice))

    def describe(self, choice: ModelChoice) -> ModelInfo:
        if route := self._routes.visible().get(choice.provider):
            return route.value.describe(choice.model)
        return self._model(self._provider(choice.provider), choice).info

    def narrow(self, choice: ModelChoice, window: int) -> None:
        self._windows[choice.provider, choice.model] = window
        self._models.clear()

    async def stream(self, caller: Context, request: Request) -> Reply:
        async def send() -> Reply:
            choice, watched = request.header.model, _watched(request)
            if route := self._routes.visible(caller.scope).get(choice.provider):
                return await route.value.stream(watched)
            endpoint = self._endpoint(choice)
            try:
                return await self._adapter(endpoint)(endpoint, watched)
            except ModelError as error:
                if error.window:
                    self.narrow(choice, error.window)
                raise

        return await caller.waterfall(LLM_STREAM, request, send)

    def _provider(self, name: str) -> Provider:
        if provider := self.providers().get(name):
            return provider
        raise self._unknown(name)

    def _model(self, provider: Provider, choice: ModelChoice) -> Model:
        if (key := (choice.provider, choice.model)) not in self._models:
            self._models[key] = overlay(provider.model(choice.model), Model(context_window=self._windows.get(key)))
        return self._models[key]

    def _unknown(self, name: str) -> ModelError:
        names = [*self.providers(), *self._routes.visible()]
        models = [model for provider in self.providers().values() for model in provider.models]
        hint = did_you_mean(name, names) or did_you_mean(name, models)
        return ModelError(
            "setup",
            f"There is no provider '{name}'.{hint} Name a model as PROVIDER/MODEL, with one of "
            f"{', '.join(dict.fromkeys(names))}; or add yours under `providers` in {self._settings_file}.",
        )

    def _endpoint(self, choice: ModelChoice) -> Endpoint:
        name, provider = choice.provider, self._provider(choice.provider)
        model = self._model(provider, choice)
        return Endpoint(name, provider, model, self._base_url(name, provider), self._key(name, provider))

    def _adapter(self, endpoint: Endpoint) -> Adapter:
        wanted, adapters = endpoint.provider.format or "chat", self._adapters.visible()
        if wanted in adapters:
            return adapters[wanted].value
        raise ModelError(
            "setup",
            f"Provider {endpoint.name} has the format '{wanted}', which no running plugin speaks."
            f"{did_you_mean(wanted, adapters)} Enable its row, or set providers.{endpoint.name}.format in "
            f"{self._settings_file} to one of: {', '.join(adapters)}.",
        )

    def _base_url(self, name: str, provider: Provider) -> str:
        from_env = self._host.env.get(provider.base_url_name or "", "").strip()
        url = from_env or (provider.base_url or "").strip()
        if _is_web_address(url):
            return url
        source = provider.base_url_name if from_env else f"providers.{name}.baseUrl in {self._settings_file}"
        hint = "" if url or name in CATALOGUE else did_you_mean(name, CATALOGUE)
        raise ModelError(
            "setup", f"Set {source} to an address that starts with https:// or http:// and holds no password.{hint}"
        )

    def _key(self, name: str, provider: Provider) -> str | None:
        variable = provider.key_name
        key = self._credentials.get(variable) if variable else None
        if key and not (key.isascii() and key.isprintable()):
            problem = f"The key in {variable} has a line break, or a character that no key has."
            raise ModelError("setup", f"{problem} Copy it again, and set the variable or run `dsh login {name}`.")
        if key or not variable or provider.key_optional:
            return key
        raise ModelError(
            "setup",
            f"There is no API key for {name}. Run `dsh login {name}` to store one, or set {variable}. "
            "For another provider, pass --model PROVIDER/MODEL; `dsh login --list` names them.",
        )


def _watched(request: Request) -> Request:
    takers = [request.on_delta, *request.watchers]

    def on_delta(kind: DeltaKind, text: str) -> None:
        for take in takers:
            take(kind, text)

    return replace(request, on_delta=on_delta)


@lru_cache
def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not parts.username
    except ValueError:
        return False


def apply(ctx: Context) -> None:
    ctx.provide(LLM, Models(ctx))
