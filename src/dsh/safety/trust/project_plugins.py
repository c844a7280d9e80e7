"""A project's own plugins, named in `.dsh/cordis.patch.yml`. Once trusted, they run in each of its agents' scopes."""

import asyncio
import os

from cordis import Context, CordisError, Next
from dsh.core.agent import AGENT_CREATED, AGENTS, PRE_STEP, Agent, Entering, Proposal
from dsh.launch import HOST
from dsh.safety.trust import TRUST, TRUST_CHANGED, Content

inject = [HOST, AGENTS, TRUST]

PATCH = ".dsh/cordis.patch.yml"
_MOUNTED = "project-plugins"


def apply(ctx: Context) -> None:
    trust = ctx[TRUST]

    async def find(workspace: str) -> list[Content]:
        # Plugins run in this process, so they come from this machine's files, wherever the agent works.
        if not os.path.exists(f"{workspace}/{PATCH}"):
            return []
        from dsh.safety.trust.mounting import gather

        return [await asyncio.to_thread(gather, workspace, PATCH)]

    def project_of(agent: Agent) -> str:
        """A subagent in a worktree is still bound by its parent's plugins, which may be guards."""
        parent = ctx[AGENTS].get(agent.session.header.parent or "")
        return project_of(parent) if parent else agent.session.cwd

    async def update(agent: Agent, *, may_ask: bool = False) -> None:
        if _MOUNTED not in agent.cache and not os.path.exists(f"{project_of(agent)}/{PATCH}"):
            return
        from dsh.safety.trust.mounting import Mounted

        mounted: Mounted = agent.cache.setdefault(_MOUNTED, Mounted(ctx, agent))
        try:
            content = next(iter(await find(project_of(agent))), None)
            allowed = content and (
                await trust.require(agent, content) if may_ask else trust.state(content) == "trusted"
            )
            await mounted.switch_to(content if allowed else None)
        except CordisError as error:
            await mounted.switch_to(None)
            mounted.complain(str(error))
        if may_ask:
            mounted.tell()

    async def before_step(proposal: Proposal, next: Next[Entering]) -> Entering:
        if proposal.step.number == 1:
            await update(proposal.step.agent, may_ask=True)
        return await next()

    async def changed(path: str) -> None:
        for agent in ctx[AGENTS]:
            await update(agent)

    trust.find_with(ctx, "plugins", find)
    ctx.on(AGENT_CREATED, update)
    ctx.on(PRE_STEP, before_step, priority=100)
    ctx.on(TRUST_CHANGED, changed)
