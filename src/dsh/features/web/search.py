"""`web_search`, and the table of engines behind it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

import msgspec

from cordis import Context, CordisError, Effect, Options, Registry, Service, did_you_mean
from dsh.core.agent import Agent
from dsh.core.llm import LLM
from dsh.core.settings import SETTINGS, Setting
from dsh.core.tools import TOOLS, Call, Result, ToolError, tool
from dsh.core.ui import CallView
from dsh.features.web import WEB_SEARCH, Engine
from dsh.features.web.engines import ENGINES
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS


class Choice(Options):
    engine: str = "deepseek"
    #: In place of the engine's own address. SearXNG has none.
    base_url: Annotated[str, msgspec.Meta(pattern="^https?://")] | None = None
    #: For each query.
    results: Annotated[int, msgspec.Meta(ge=1, le=20)] = 6


class WebSearch(Service):
    key = WEB_SEARCH
    inject = [HOST, SETTINGS, TOOLS, LLM, CREDENTIALS]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._choice = ctx[SETTINGS].declare(ctx, Setting("search", Choice, Choice()))
        self._env, self._llm, self._credentials = ctx[HOST].env, ctx[LLM], ctx[CREDENTIALS]
        self._engines = Registry[Engine]("search engine")
        for name, engine in ENGINES.items():
            self.register(ctx, name, engine)

        @tool(
            parallel=True,
            read_only=True,
            when=self._is_usable,
            view=lambda arguments: CallView(" | ".join(arguments["queries"]), "fetch"),
        )
        async def web_search(call: Call, queries: list[str]) -> Result:
            """Search the web with 1 to 5 short queries. Gives URLs and excerpts."""
            from dsh.features.web.searching import search

            choice = self._choice()
            if not (way := self._way()):
                raise ToolError("the search engine is no longer set up.")
            return await search(call, self._env, choice.engine, *way, queries, choice.results)

        ctx[TOOLS].register(ctx, web_search)

    def register(self, owner: Context, name: str, engine: Engine) -> Effect:
        return self._engines.add(owner, name, engine)

    def engines(self) -> Mapping[str, Engine]:
        return {name: entry.value for name, entry in self._engines.visible().items()}

    def _way(self) -> tuple[Engine, str, str] | None:
        """The chosen engine, its address and its key, if all are there."""
        choice = self._choice()
        if not (entry := self._engines.visible().get(choice.engine)):
            return None
        engine = entry.value
        url, key_name = engine.base_url, engine.key_name
        if engine.provider and (provider := self._llm.providers().get(engine.provider)):
            url = self._env.get(provider.base_url_name or "", "").strip() or provider.base_url or ""
            url, key_name = url.rstrip("/").removesuffix("/v1").removesuffix("/anthropic"), provider.key_name or ""
        url, key = choice.base_url or url, self._credentials.get(key_name) if key_name else ""
        return (engine, url, key) if url and key is not None else None

    def _is_usable(self, agent: Agent) -> bool:
        with suppress(CordisError):  # A store of keys that cannot be read need not stop a model that takes no key.
            if self._way():
                return True
            choice, session = self._choice(), agent.session
            if choice != Choice() and agent.cache.get(WEB_SEARCH.name) is not choice and not session.header.parent:
                session.notice(f"Web search is off: {self._what_is_missing(choice.engine)}")
                agent.cache[WEB_SEARCH.name] = choice
        return False

    def _what_is_missing(self, name: str) -> str:
        if not (engine := self.engines().get(name)):
            return f"there is no engine '{name}'.{did_you_mean(name, self.engines())}"
        if engine.key_name or engine.provider:
            return f"{name} has no key. Run `dsh login {engine.provider or name}`."
        return f"{name} has no address. Set search.baseUrl in settings.yml."


apply = WebSearch
