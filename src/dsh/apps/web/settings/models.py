"""Providers and their keys. A key goes in, and never comes back out."""

import re

from cordis import Context, CordisError
from dsh.core.llm import LLM, Provider
from dsh.core.llm.probe import probe
from dsh.core.llm.readiness import readiness, usable_models
from dsh.core.settings import SETTINGS
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS, is_key

inject = [SLOTS, HOST, LLM, CREDENTIALS, SETTINGS]


class ModelsPage:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._llm, self._credentials, self._settings = ctx, ctx[LLM], ctx[CREDENTIALS], ctx[SETTINGS]

    def draw(self, tab: Tab) -> str:
        try:
            default = str(self._llm.choose())
        except CordisError:
            default = ""
        providers = self._llm.providers()
        keys = {name: self._key_state(provider) for name, provider in providers.items()}
        return tab.render(
            "settings/models.html",
            default=default,
            providers=providers,
            keys=keys,
            models=usable_models(self._llm),
            redirected=[name for name, provider in providers.items() if self._is_set(provider.base_url_name)],
        )

    async def save(self, tab: Tab, provider: str, key: str = "", url: str = "", model: str = "") -> str:
        known = self._provider(provider)
        if (key := key.strip()) and not is_key(key):
            raise CordisError(tab.t("That is not a key, which is one word of plain characters."))
        if (url := url.strip()) and url != known.base_url:
            await self._settings.write(["providers", provider, "baseUrl"], url)
        if (model := model.strip()) and model not in known.models:
            await self._settings.write(["providers", provider, "models", model], {})
        if key and not known.key_name:
            await self._settings.write(["providers", provider, "keyName"], _key_name(provider))
        if key:
            await self._credentials.store(known.key_name or _key_name(provider), key)
        self._ctx[SLOTS].refresh("composer", "models")
        return tab.t("Saved.")

    async def test(self, tab: Tab, provider: str, key: str = "", url: str = "", model: str = "") -> str:
        await self.save(tab, provider, key, url, model)
        choice = self._llm.choose(f"{provider}/{model.strip()}")
        seconds = await probe(self._llm, self._ctx, choice)
        return tab.t("{model} answered in {seconds} s.", model=choice, seconds=f"{seconds:.1f}")

    async def set_up(self, tab: Tab, provider: str, key: str = "", url: str = "", model: str = "") -> None:
        """The first run: a provider becomes the default once it has answered."""
        key_name = self._provider(provider).key_name
        had_key = bool(key_name and self._credentials.get(key_name))
        try:
            await self.test(tab, provider, key, url, model)
        except CordisError:
            if key_name and not had_key:  # Or the next visit would take a wrong key for a finished set-up.
                await self._credentials.store(key_name, None)
            raise
        await self.use(tab, f"{provider}/{model.strip()}")
        self._ctx[SLOTS].refresh("conversation")

    async def use(self, tab: Tab, model: str) -> str:
        if problem := readiness(self._llm, model):
            raise CordisError(problem)
        await self._settings.write(["model"], str(self._llm.choose(model)))
        self._ctx[SLOTS].refresh("composer")
        return tab.t("Saved.")

    async def forget(self, tab: Tab, provider: str) -> None:
        if key_name := self._provider(provider).key_name:
            await self._credentials.store(key_name, None)

    async def add(self, tab: Tab, provider: str, format: str, url: str, model: str, key: str = "") -> str:
        if not re.fullmatch(r"[A-Za-z][\w.-]*", provider, re.ASCII) or provider in self._llm.providers():
            raise CordisError(tab.t("Choose a name that is not taken, of letters, digits and dashes."))
        entry = {"format": format, "baseUrl": url.strip(), "defaultModel": model.strip()}
        await self._settings.write(["providers", provider], entry)
        return await self.save(tab, provider, key, model=model)

    def _provider(self, name: str) -> Provider:
        if provider := self._llm.providers().get(name):
            return provider
        raise CordisError(f"there is no provider '{name}'.")

    def _is_set(self, variable: str | None) -> bool:
        return bool(self._ctx[HOST].env.get(variable or "", "").strip())

    def _key_state(self, provider: Provider) -> str:
        if self._is_set(provider.key_name):
            return "environment"
        if provider.key_name in self._credentials.stored():
            return "stored"
        return "missing" if provider.key_name and not provider.key_optional else "optional"


def _key_name(provider: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", provider.upper()) + "_API_KEY"


def apply(ctx: Context) -> None:
    it = ModelsPage(ctx)
    actions = (it.save, it.test, it.set_up, it.use, it.forget, it.add)
    ctx[SLOTS].add(ctx, Panel("settings", "models", it.draw, "Models", 20, actions=actions))
