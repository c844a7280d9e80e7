"""A shell that confines nothing. Choosing it in a patch is the user's consent, which each session records."""

from cordis import Context, Service
from dsh.core.agent import Agent
from dsh.core.tools import Call, ToolError
from dsh.safety.sandbox import Policy
from dsh.world.shell import SHELL, SHELL_CONFINEMENT, Confinement, Running
from dsh.world.shell.commands import launch, with_variables
from dsh.world.subprocess import SUBPROCESS, Command


class LocalShell(Service):
    key = SHELL
    inject = [SUBPROCESS]
    confines = False

    async def question(self, agent: Agent) -> None:
        return None

    async def spawn(self, owner: Context, call: Call, policy: Policy, command: Command) -> Running:
        if policy.mode == "read-only":
            raise ToolError("no command runs in read-only mode, since this shell cannot enforce it.", "SANDBOX_DENIED")
        session = call.agent.session
        if session.last(SHELL_CONFINEMENT) != Confinement("local"):
            session.append(SHELL_CONFINEMENT, Confinement("local"))
        return Running(await launch(self.ctx, owner, policy, await with_variables(call.agent, command)))


apply = LocalShell
