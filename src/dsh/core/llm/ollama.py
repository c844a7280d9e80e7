"""Asks Ollama for a model's window. It refuses no prompt that is too long: it drops the start, and says nothing."""

import msgspec

from cordis import Context, Next
from dsh.core.agent import AGENTS
from dsh.core.data import encode
from dsh.core.llm import LLM, LLM_STREAM, ModelChoice, ModelError, Reply, Request
from dsh.core.llm.requests import BYTES_PER_TOKEN
from dsh.core.network import NetworkError, load_client, way_to
from dsh.launch import HOST

inject = [HOST, LLM]

_LOADING_SECONDS = 600


class _Loaded(msgspec.Struct):
    name: str
    context_length: int | None = None


class Windows:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        #: By address and model. `None` where the server does not tell.
        self._known: dict[tuple[str, str], int | None] = {}

    async def fit(self, request: Request, next: Next[Reply]) -> Reply:
        llm, choice = self._ctx[LLM], request.header.model
        if choice.provider != "ollama":
            return await next()
        believed = llm.describe(choice).context_window
        if (window := await self._window(choice)) and window < believed:
            llm.narrow(choice, window)
            advice = f"Ollama gives {choice.model} only {window:,} tokens. Raise OLLAMA_CONTEXT_LENGTH on its server."
            if (agents := self._ctx.get(AGENTS)) and (agent := agents.get(request.session_id)):
                agent.session.notice(advice)
            if len(encode([request.header, request.messages])) // BYTES_PER_TOKEN > window:
                raise ModelError("overflow", f"The conversation is too long: {advice}")
        return await next()

    async def _window(self, choice: ModelChoice) -> int | None:
        self._ctx[LLM].check(choice)
        url = (self._ctx[LLM].providers()[choice.provider].base_url or "").rstrip("/").removesuffix("/v1")
        if (url, choice.model) not in self._known:
            await load_client()
            import aiohttp

            try:
                self._known[url, choice.model] = await self._ask(url, choice.model)
            except (aiohttp.ClientError, NetworkError, TimeoutError, ValueError, msgspec.MsgspecError):
                return None  # The request itself will say what is wrong.
        return self._known[url, choice.model]

    async def _ask(self, url: str, model: str) -> int | None:
        import aiohttp

        way = await way_to(url, self._ctx[HOST].env)
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=way["ssl"]),
            proxy=way["proxy"],
            timeout=aiohttp.ClientTimeout(_LOADING_SECONDS, sock_connect=10),
        ) as client:
            async with client.get(f"{url}/api/version", allow_redirects=False) as response:
                if response.status != 200:
                    return None
            # The window is settled as the model is loaded, which a request without a prompt does.
            async with client.post(f"{url}/api/generate", json={"model": model}, allow_redirects=False) as response:
                response.raise_for_status()
                await response.read()
            async with client.get(f"{url}/api/ps", allow_redirects=False) as response:
                loaded = msgspec.json.decode(await response.read(), type=dict[str, list[_Loaded]]).get("models", [])
        names = model.lower(), f"{model.lower()}:latest"
        return next((each.context_length for each in loaded if each.name.lower() in names), None)


def apply(ctx: Context) -> None:
    ctx.on(LLM_STREAM, Windows(ctx).fit)
