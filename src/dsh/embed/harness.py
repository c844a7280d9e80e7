"""Boots a profile inside the caller's process."""

from __future__ import annotations

import asyncio
import inspect
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from msgspec.structs import replace

from cordis import Context, CordisError, Next
from dsh.core.agent.opening import Opening, open_agent
from dsh.core.tools import TOOLS, Tool, tool
from dsh.embed.conversation import Conversation, Result, Update
from dsh.launch import Host
from dsh.launch.boot import boot
from dsh.launch.home import open_home
from dsh.launch.profiles import Profiles
from dsh.safety.approval import APPROVAL_REQUEST, Answer, Asking, Question
from dsh.safety.rules import RULES
from dsh.safety.sandbox import MODES, Mode

if TYPE_CHECKING:
    from dsh.embed.blocking import BlockingHarness

T = TypeVar("T")

#: True allows the call once, and False refuses it. A sync one runs in a thread, so it can use `input()`.
Approver = Callable[[Question], bool | Answer | Awaitable[bool | Answer]]


class Harness:
    """`tools` are plain functions. Without `approve`, whatever needs approval is refused, unless `allow` covers it."""

    def __init__(
        self,
        cwd: str | Path = ".",
        *,
        model: str | None = None,
        tools: Iterable[Callable[..., object] | Tool] = (),
        approve: Approver | None = None,
        permission: Mode | None = None,
        allow: Iterable[str] = (),
        plugins: Iterable[object] = (),
        patches: Iterable[str | Path] = (),
        profile: str = "base",
        env: Mapping[str, str] | None = None,
    ) -> None:
        if permission and permission not in MODES:
            raise CordisError(f"there is no permission '{permission}'. Choose one of {', '.join(MODES)}.")
        self._cwd = Path(cwd).expanduser().absolute()
        self._opening = Opening(model=model, permission=permission)
        self._tools = [each if isinstance(each, Tool) else tool(each) for each in tools]
        self._approve, self._plugins = approve, list(plugins)
        self._allow = [allow] if isinstance(allow, str) else list(allow)
        self._patches, self._profile = [Path(path).absolute() for path in patches], profile
        self._env = dict(os.environ if env is None else env)
        self._stack = AsyncExitStack()
        self._ctx: Context | None = None
        self._blocking: BlockingHarness | None = None

    @property
    def ctx(self) -> Context:
        """The root context, with every service."""
        if not self._ctx:
            raise CordisError("use the harness inside `async with Harness() as harness:`, or inside `with`.")
        return self._ctx

    async def __aenter__(self) -> Self:
        host = Host(open_home(self._env), self._cwd, self._env, self._profile, [])
        async with AsyncExitStack() as stack:
            profiles = Profiles(host.home)
            ctx = await stack.enter_async_context(boot(host, partial(profiles.compose, host.profile, self._patches)))
            for each in self._tools:
                ctx[TOOLS].register(ctx, each)
            ctx[RULES].allow_for_run(ctx, self._allow)
            ctx.on(APPROVAL_REQUEST, self._ask, priority=-1)
            for plugin in self._plugins:
                if missing := (await ctx.plugin(plugin)).missing:
                    raise CordisError(f"the plugin {plugin!r} is waiting for the service {missing[0]!r}.")
            self._ctx, self._stack = ctx, stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ctx = None
        await self._stack.aclose()

    def __enter__(self) -> BlockingHarness:
        from dsh.embed.blocking import BlockingHarness

        self._blocking = BlockingHarness(self)
        return self._blocking

    def __exit__(self, *_: object) -> None:
        if self._blocking:
            self._blocking.close()

    async def conversation(self, session_id: str | None = None, *, cwd: str | Path | None = None) -> Conversation:
        """A session for several prompts: a new one, or an earlier one carried on."""
        opening = replace(self._opening, session_id=session_id, cwd=os.fspath(cwd) if cwd else None)
        return Conversation(self.ctx, await open_agent(self.ctx, opening))

    @overload
    async def run(self, prompt: str, *, output: None = None) -> Result[str]: ...
    @overload
    async def run(self, prompt: str, *, output: type[T]) -> Result[T]: ...
    async def run(self, prompt: str, *, output: type[Any] | None = None) -> Result[Any]:
        """One prompt in a new session. See `Conversation.run`."""
        conversation = await self.conversation()
        try:
            return await conversation.run(prompt, output=output)
        finally:
            await conversation.close()

    async def stream(self, prompt: str, *, output: type[Any] | None = None) -> AsyncGenerator[Update, None]:
        """One prompt in a new session. See `Conversation.stream`."""
        conversation = await self.conversation()
        try:
            async with aclosing(conversation.stream(prompt, output=output)) as updates:
                async for update in updates:
                    yield update
        finally:
            await conversation.close()

    async def _ask(self, asking: Asking, next: Next[Answer]) -> Answer:
        if not self._approve:
            return await next()
        given = await asyncio.to_thread(self._approve, asking.question)
        verdict = await given if inspect.isawaitable(given) else given
        return verdict if isinstance(verdict, Answer) else Answer("allowed-once" if verdict is True else "rejected")
