"""Provides `mcp`, and `/mcp`. Until a server is configured, it only looks for the two files once in a turn."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from cordis import Context, Next, Options, Service
from dsh.core.agent import AGENT_CREATED, AGENTS, PRE_STEP, Agent, Proposal, Reject
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.llm import UserMessage
from dsh.core.prompt import PROMPT
from dsh.core.questions import QUESTIONS
from dsh.core.tools import TOOLS
from dsh.features.mcp import HOME_FILE, MCP, PROJECT_FILE, ServerConfig, Status
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.trust import TRUST, TRUST_CHANGED, Content
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS

if TYPE_CHECKING:
    from dsh.features.mcp.hub import Hub

#: In an agent's cache, where they outlast a reload: the servers that its front end gave it.
ADDED = "mcp/added"


class Config(Options):
    #: For a server to start and list its tools. An unattended run waits this long at most.
    connect_ms: int = 30_000
    #: How long a turn waits for a new server while somebody is watching.
    grace_ms: int = 2_000
    call_ms: int = 600_000
    #: With more tools than this, the model searches for those that it needs.
    max_tools: int = 30


class McpService(Service):
    key = MCP
    inject = [HOST, AGENTS, TOOLS, PROMPT, COMMANDS, QUESTIONS, CREDENTIALS, TRUST, FS, SUBPROCESS]

    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx)
        self._config = config
        self._home_file = str(ctx[HOST].home / HOME_FILE)
        self._in_use = False
        ctx.on(AGENT_CREATED, self._prepare)
        ctx.on(PRE_STEP, self._before_step, priority=90)
        ctx.on(TRUST_CHANGED, self._trust_changed)
        ctx[TRUST].find_with(ctx, "mcp", self._find)
        ctx[COMMANDS].register(ctx, Command("mcp", "Show the MCP servers", self._command, "[NAME | reconnect NAME]"))

    async def status(self, agent: Agent) -> list[Status]:
        return (await self._hub.toolbox(agent)).roster.status()

    async def check(self, workspace: str) -> list[Status]:
        return await self._hub.check(workspace)

    async def add(self, agent: Agent, name: str, config: ServerConfig) -> None:
        agent.cache.setdefault(ADDED, {})[name] = config
        await self._hub.toolbox(agent)

    async def reconnect(self, agent: Agent, name: str) -> None:
        await (await self._hub.toolbox(agent)).roster.reconnect(name)

    async def save(self, name: str, config: ServerConfig | None) -> None:
        await self._hub.sources.save(name, config)

    async def login(self, workspace: str, name: str, show: Callable[[str], object]) -> None:
        await self._hub.login(workspace, name, show)

    async def logout(self, workspace: str, name: str) -> None:
        await self._hub.logout(workspace, name)

    @cached_property
    def _hub(self) -> Hub:
        from dsh.features.mcp.hub import Hub

        self._in_use = True
        return Hub(self.ctx, self._config)

    async def _may_have_servers(self, agent: Agent) -> bool:
        if self._in_use or ADDED in agent.cache or os.path.exists(self._home_file):
            return True
        with suppress(OSError):
            return bool(await self.ctx[FS].stat(f"{agent.session.cwd}/{PROJECT_FILE}"))
        return False

    async def _prepare(self, agent: Agent) -> None:
        if await self._may_have_servers(agent):
            await self._hub.toolbox(agent)

    async def _before_step(
        self, proposal: Proposal, next: Next[list[UserMessage] | Reject]
    ) -> list[UserMessage] | Reject:
        step = proposal.step
        if self._in_use or (step.number == 1 and await self._may_have_servers(step.agent)):
            await self._hub.before(step)
        return await next()

    async def _trust_changed(self, path: str) -> None:
        if self._in_use and path.endswith(PROJECT_FILE):
            for agent in list(self.ctx[AGENTS]):
                await self._hub.toolbox(agent)

    async def _find(self, workspace: str) -> list[Content]:
        content = (await self._hub.sources.project(workspace))[0]
        return [content] if content else []

    async def _command(self, agent: Agent, text: str) -> Output:
        from dsh.features.mcp.report import report

        name = text.removeprefix("reconnect ").strip()
        if name != text.strip():
            await self.reconnect(agent, name)
        return Output(cards=report(await self.status(agent), name))


apply = McpService
