"""The shell that confines commands, with the best backend that works here. With none, every command asks."""

import asyncio
import shlex
from contextlib import suppress

from cordis import Context, Options, Service
from dsh.core.agent import AGENT_STATUS, Agent
from dsh.core.tools import TOOLS_RESULT, Ask, Call, ToolError
from dsh.core.ui import TerminalCard
from dsh.safety.approval import APPROVAL
from dsh.safety.sandbox import SANDBOX, SANDBOX_PRIVATE_TMP, Policy
from dsh.world.fs import FS
from dsh.world.shell import SHELL, Running
from dsh.world.shell.agent_sandbox import AgentSandbox
from dsh.world.shell.backends import BackendName
from dsh.world.shell.commands import launch, with_variables
from dsh.world.subprocess import SUBPROCESS, Command

#: Seconds into the first turn, unless a call ends sooner. The first request has left by then.
_WARM_UP_AFTER = 0.5


class Config(Options):
    #: Tried in this order.
    backends: tuple[BackendName, ...] = ("bubblewrap", "seatbelt", "landlock")


class SandboxedShell(Service):
    key = SHELL
    inject = [FS, SUBPROCESS, SANDBOX, APPROVAL]
    confines = True

    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx)
        self._backends = config.backends
        self._sandboxes: dict[str, AgentSandbox] = {}
        #: As in the latest sandbox to choose a backend, which is the best guess for one that has not.
        self._expects_private_tmp = config.backends[:1] == ("bubblewrap",)
        ctx.on(SANDBOX_PRIVATE_TMP, self._private_tmp)
        ctx.once(AGENT_STATUS, self._warm_up_soon)

    async def spawn(self, owner: Context, call: Call, policy: Policy, command: Command) -> Running:
        sandbox, command = self._sandbox_of(call.agent), await with_variables(call.agent, command)
        if policy.mode == "danger-full-access":
            await sandbox.settle()
        else:
            await self._open(sandbox, policy)
            sandbox.record()
            if sandbox.backend:
                return await sandbox.spawn(owner, policy, command)
            await self._ask(call, policy, command, sandbox)
        return Running(await launch(self.ctx, owner, policy, command))

    async def question(self, agent: Agent) -> Ask | None:
        if (policy := await self.ctx[SANDBOX].policy(agent)).mode != "workspace-write":
            return None
        sandbox = self._sandbox_of(agent)
        await self._open(sandbox, policy)
        return None if sandbox.backend else _unconfined(sandbox)

    async def _ask(self, call: Call, policy: Policy, command: Command, sandbox: AgentSandbox) -> None:
        if policy.mode == "read-only":
            raise ToolError(f"{_problem(sandbox)} Until then no command runs in read-only mode.", "SANDBOX_DENIED")
        card = TerminalCard(call.arguments.get("command") or shlex.join(command.argv))
        await self.ctx[APPROVAL].require(call, _unconfined(sandbox, card))

    def _sandbox_of(self, agent: Agent) -> AgentSandbox:
        if agent.id not in self._sandboxes:
            self.ctx.adopt(agent.ctx.defer(lambda: self._sandboxes.pop(agent.id).close(), "sandbox"))
            self._sandboxes[agent.id] = AgentSandbox(self.ctx, agent)
        return self._sandboxes[agent.id]

    async def _open(self, sandbox: AgentSandbox, policy: Policy) -> None:
        await sandbox.open(policy, self._backends)
        self._expects_private_tmp = self._private_tmp_in(sandbox)

    def _private_tmp(self, agent: Agent) -> bool:
        return self._private_tmp_in(self._sandboxes.get(agent.id))

    def _private_tmp_in(self, sandbox: AgentSandbox | None) -> bool:
        if sandbox and sandbox.opened:
            return bool(sandbox.backend and sandbox.backend.private_tmp)
        return self._expects_private_tmp

    def _warm_up_soon(self, agent: Agent) -> None:
        async def warm_up() -> None:
            if (policy := await self.ctx[SANDBOX].policy(agent)).mode != "danger-full-access":
                with suppress(ConnectionError):  # The first command will say so.
                    await self._open(self._sandbox_of(agent), policy)

        def begin() -> None:
            if agent.status == "running" and agent.id not in self._sandboxes:
                self.ctx.defer(agent.ctx.spawn(warm_up(), "sandbox warm-up").cancel, "sandbox warm-up")

        timer = asyncio.get_running_loop().call_later(_WARM_UP_AFTER, begin)
        self.ctx.adopt(agent.ctx.once(TOOLS_RESULT, lambda outcome: begin()))
        self.ctx.adopt(agent.ctx.defer(timer.cancel, "sandbox warm-up"))


def _problem(sandbox: AgentSandbox) -> str:
    causes = "; ".join(f"{name}: {cause}" for name, cause in sandbox.passed_over.items()) or "none is enabled"
    return f"No sandbox works here ({causes}). Installing bubblewrap, with user namespaces allowed, gives one."


def _unconfined(sandbox: AgentSandbox, card: TerminalCard | None = None) -> Ask:
    return Ask(f"{_problem(sandbox)} Run this unconfined?", ["danger-full-access"], card)


apply = SandboxedShell
