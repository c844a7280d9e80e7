"""Keeps each agent's terminals. What runs one is imported on first use."""

import asyncio
from importlib import import_module

from cordis import Context, Options
from dsh.core.agent import Agent
from dsh.core.tools import Call, ToolError, own_call
from dsh.features.terminal import TERMINALS, Terminal
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.rules import RULES
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.shell import SHELL
from dsh.world.subprocess import SUBPROCESS

inject = [SHELL, SANDBOX, RULES, FS, SUBPROCESS, CREDENTIALS]


class Config(Options):
    max_open: int = 8


class TerminalService:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._config = config
        self._terminals: dict[Agent, list[Terminal]] = {}

    async def open(self, call: Call, permissions: str | None = None, justification: str | None = None) -> Terminal:
        await asyncio.to_thread(import_module, "pyte")
        from dsh.features.terminal.running import start

        agent = call.agent
        if sum(not terminal.ended for terminal in self.of(agent)) >= self._config.max_open:
            raise ToolError(f"{self._config.max_open} terminals are open. End one with terminal_close.")
        terminal = await start(self._ctx, call, permissions if self._ctx[SHELL].confines else None, justification)
        if agent not in self._terminals:
            agent.ctx.defer(lambda: self._terminals.__delitem__(agent), "terminals")
        self._terminals[agent] = [*(other for other in self.of(agent) if not other.ended), terminal]
        return terminal

    async def open_for_user(self, agent: Agent) -> Terminal:
        return await self.open(own_call(self._ctx, agent, "terminal"))

    def of(self, agent: Agent) -> list[Terminal]:
        return list(self._terminals.get(agent, ()))

    def get(self, agent: Agent, terminal_id: str) -> Terminal:
        for terminal in self.of(agent):
            if terminal.id == terminal_id:
                return terminal
        raise ToolError(f"there is no terminal {terminal_id[:40]}. See terminal_list, or use terminal_open.")


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(TERMINALS, TerminalService(ctx, config))
