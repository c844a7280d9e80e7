"""One connection, through the MCP SDK. Import this off the event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, Protocol, TypeVar

import httpx2
from jsonschema import Draft7Validator
from mcp import Client, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from cordis import Context, CordisError, describe
from dsh.core.data import Json, encode
from dsh.core.network import place, proxy_for, tls_context
from dsh.features.mcp import McpError, ServerConfig
from dsh.features.mcp.listing import MAX_TEXT, Offering, Remote, as_parameters, named
from dsh.features.mcp.stdio import MAX_MESSAGE_BYTES, Stdio
from dsh.features.mcp.tokens import Tokens
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS

_MAX_PAGES, _MAX_SCHEMA_BYTES = 1000, 100_000
_SCHEMAS = Draft7Validator(Draft7Validator.META_SCHEMA)

# The SDK logs, with tracebacks, the failures that it also raises. Those reach the user as a server's status.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).setLevel(logging.CRITICAL)


class _Page(Protocol):
    next_cursor: str | None


P = TypeVar("P", bound=_Page)


async def pages(fetch: Callable[..., Awaitable[P]]) -> list[P]:
    found = [await fetch()]
    while cursor := found[-1].next_cursor:
        if len(found) >= _MAX_PAGES:
            raise McpError(f"its list does not end after {_MAX_PAGES} pages.")
        found.append(await fetch(cursor=cursor))
    return found


class Link:
    client: Client

    def __init__(self, ctx: Context, config: ServerConfig, auth: httpx2.Auth | None = None) -> None:
        #: Set when the tools have changed, or the connection is lost.
        self.news = asyncio.Event()
        self.lost = False
        self._ctx, self._config, self._auth = ctx, config, auth
        self._stdio = Stdio(ctx, config, self._lose)
        #: The HTTP status of the latest message, if that was refused.
        self._refusal = 0
        self._skipped: list[str] = []

    @property
    def needs_login(self) -> bool:
        return self._refusal == 401 and "authorization" not in map(str.lower, self._config.headers)

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                self.client = await stack.enter_async_context(await self._client(stack, "auto"))
            except Exception:
                if not self._stdio.ending:
                    raise
                self.lost = False  # Some older servers exit if anything comes before the handshake.
                self.client = await stack.enter_async_context(await self._client(stack, "legacy"))
            if (tools := self.client.server_capabilities.tools) and tools.list_changed:
                await self._subscribe(stack)
            yield

    async def offering(self, server: str) -> Offering:
        client, self._skipped = self.client, []
        capabilities = client.server_capabilities
        listed = await pages(client.list_tools) if capabilities.tools else []
        tools = [_remote(tool) for page in listed for tool in page.tools]
        offered = named(server, tools, resources=capabilities.resources is not None)
        return Offering(offered, (client.instructions or "")[:MAX_TEXT], self._skipped)

    def forgot_session(self, error: Exception) -> bool:
        """Whether a request never ran, since the server has forgotten our session."""
        if refused := isinstance(error, SessionNotFoundError):
            self._lose()
        return refused

    def failed(self, error: Exception) -> str:
        """A request failed: say why, and give the connection up unless it was only the server's answer."""
        if isinstance(error, ConnectionClosedError | httpx2.HTTPError) or self._refusal in (400, 401, 404):
            self._lose()
        return self.explain(error) if self.lost or not isinstance(error, MCPError) else error.message

    def explain(self, error: BaseException, *, by_status: bool = True) -> str:
        while inner := error.exceptions[0] if isinstance(error, BaseExceptionGroup) else None:
            error = inner
        if isinstance(error, ConnectionClosedError) and error.__cause__:
            return self.explain(error.__cause__, by_status=by_status)
        if self._stdio.ending:
            problem = self._stdio.ending
        elif self._refusal and by_status:
            problem = f"{place(self._config.url)} answered HTTP {self._refusal}."
        elif isinstance(error, httpx2.HTTPError):
            problem = f"the connection to {place(self._config.url)} failed ({error or type(error).__name__})."
        else:
            problem = str(error) if isinstance(error, CordisError | MCPError) else describe(error)[:500]
        return problem + self._stdio.last_words

    def _lose(self) -> None:
        self.lost = True
        self.news.set()

    async def _client(self, stack: AsyncExitStack, mode: str) -> Client:
        config = self._config
        transport: Any
        if config.command:
            transport = self._stdio.opened()
        elif config.type == "sse":
            http = await asyncio.to_thread(self._http)
            transport, mode = sse_client(config.url, httpx_client_factory=lambda *_, **__: http), "legacy"
        else:
            http = await stack.enter_async_context(await asyncio.to_thread(self._http))
            transport = streamable_http_client(config.url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES)
        return Client(
            transport,
            mode=mode,
            cache=None,
            validate_tool_results=False,
            message_handler=self._notified,
            middleware=[self._without_bad_tools],
            client_info=types.Implementation(name="dsh-py", version="1"),
        )

    def _http(self) -> httpx2.AsyncClient:
        url, env = self._config.url, self._ctx[HOST].env
        if not url.startswith(("http://", "https://")):
            raise McpError("its url has to start with https:// or http://.")

        async def hurry(request: httpx2.Request) -> None:
            if request.method == "DELETE":  # It only ends the session, and our exit waits for it.
                request.extensions["timeout"] = httpx2.Timeout(1).as_dict()

        async def note(response: httpx2.Response) -> None:
            if response.request.url == url and (response.request.method == "POST" or self._config.type == "sse"):
                self._refusal = response.status_code if response.is_error else 0

        return httpx2.AsyncClient(
            headers=self._config.headers,
            auth=self._auth or Tokens(self._ctx[CREDENTIALS], url).auth(),
            proxy=proxy_for(url, env),
            verify=tls_context(env) or True,
            trust_env=False,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"request": [hurry], "response": [note]},
        )

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.news.set()

    async def _subscribe(self, stack: AsyncExitStack) -> None:
        """A server without the handshake tells of changes only when it is asked to."""
        try:
            changes = await stack.enter_async_context(self.client.listen(tools_list_changed=True))
        except (ListenNotSupportedError, MCPError):
            self._refusal = 0
            return

        async def follow() -> None:
            with suppress(SubscriptionLost, MCPError):
                async for _ in changes:
                    self.news.set()

        task = asyncio.create_task(follow())
        stack.push_async_callback(asyncio.wait, [task])
        stack.callback(task.cancel)

    async def _without_bad_tools(self, message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
        """The SDK would refuse the whole page for one of them, and a provider every request."""
        result = await call_next(message)
        if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
            return result | {"tools": await asyncio.to_thread(lambda: list(filter(self._is_usable, tools)))}
        return result

    def _is_usable(self, tool: Any) -> bool:
        with suppress(ValueError, RecursionError):
            schema = types.Tool.model_validate(tool).input_schema
            if (
                schema.get("type") == "object"
                and len(encode(schema)) <= _MAX_SCHEMA_BYTES
                and _SCHEMAS.is_valid(schema)
            ):
                return True
        name = tool.get("name") if isinstance(tool, dict) else tool
        self._skipped.append(f"the tool {str(name)[:100]} is left out: its schema is not valid, or is too large.")
        return False


def _remote(tool: types.Tool) -> Remote:
    hints = tool.annotations or types.ToolAnnotations()
    description = (tool.description or tool.title or "")[:MAX_TEXT]
    parameters, renamed = as_parameters(tool.input_schema)
    return Remote(tool.name, description, parameters, bool(hints.read_only_hint), bool(hints.open_world_hint), renamed)
