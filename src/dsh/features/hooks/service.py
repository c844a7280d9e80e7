"""Looks for hook files at each turn. Only an agent that has hooks gets the machinery that runs them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from cordis import Context, Next, Service
from dsh.core.agent import AGENTS, PRE_STEP, Agent, Proposal, Reject
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.llm import UserMessage
from dsh.features.compaction import BEFORE_SUMMARY, Summarising
from dsh.features.hooks import HOOKS, Config, HookFile
from dsh.launch import HOST
from dsh.safety.trust import TRUST, Content
from dsh.world.fs import FS
from dsh.world.fs.project import Project, look_for, workspace_of
from dsh.world.subprocess import SUBPROCESS

if TYPE_CHECKING:
    from dsh.features.hooks.lifecycle import Lifecycle

_IN_PROJECT = (
    ".dsh/hooks.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".codex/config.toml",
)

Entering = list[UserMessage] | Reject


class HookService(Service):
    key = HOOKS
    inject = [HOST, AGENTS, COMMANDS, TRUST, FS, SUBPROCESS]

    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx)
        self._config, env = config, ctx[HOST].env
        self._user_home = ctx[HOST].user_home
        claude = env.get("CLAUDE_CONFIG_DIR") or f"{self._user_home}/.claude"
        codex = env.get("CODEX_HOME") or f"{self._user_home}/.codex"
        self._own = f"{ctx[HOST].home}/hooks.json"
        self._adoptable = [f"{claude}/settings.json", f"{codex}/hooks.json", f"{codex}/config.toml"]
        ctx[TRUST].find_with(ctx, "hooks", self._needing_trust)
        ctx[COMMANDS].register(ctx, Command("hooks", "List the hooks, or adopt yours", self._command, "[adopt|drop]"))
        # A prompt is judged before other listeners act on it, and context is added after compaction has had its turn.
        ctx.on(PRE_STEP, self._admit, priority=-10)
        ctx.on(PRE_STEP, self._add_context, priority=60)
        ctx.on(BEFORE_SUMMARY, self._before_summary)

    async def listing(self, workspace: str) -> list[tuple[HookFile, str]]:
        from dsh.features.hooks.consent import Consent

        project, files = await self._find(workspace, self._adoptable)
        return [(file, await Consent(self.ctx, project).state(file)) for file in files]

    async def adopt(self) -> list[HookFile]:
        from dsh.features.hooks.consent import adoption
        from dsh.features.hooks.files import of_user

        files = await of_user(self._adoptable, self._own)
        for file in files:
            if file.hooks:
                await self.ctx[TRUST].grant(adoption(file))
        return files

    async def drop(self) -> list[str]:
        return [path for file in self._adoptable for path in await self.ctx[TRUST].revoke(file)]

    async def _find(self, workspace: str, users: list[str]) -> tuple[Project, list[HookFile]]:
        project = await look_for(self.ctx[FS], workspace, _IN_PROJECT, self._user_home)
        users = list(filter(os.path.isfile, [self._own, *users]))
        if not users and not project.paths:
            return project, []
        from dsh.features.hooks.files import of_project, of_user

        return project, [*await of_user(users, self._own), *await of_project(self.ctx[FS], project)]

    async def _needing_trust(self, workspace: str) -> list[Content]:
        from dsh.features.hooks.consent import Consent

        project, files = await self._find(workspace, self._adopted())
        return [content for file in files if (content := await Consent(self.ctx, project).in_project(file))]

    def _adopted(self) -> list[str]:
        present = list(filter(os.path.isfile, self._adoptable))
        return [path for path, _ in self.ctx[TRUST].trusted() if path in present] if present else []

    def _lifecycle(self, agent: Agent | None) -> Lifecycle | None:
        lifecycle: Lifecycle | None = agent.cache.get(HOOKS.name) if agent else None
        return lifecycle if lifecycle and lifecycle.engine.ctx is self.ctx else None

    async def _refresh(self, agent: Agent) -> None:
        """A subagent has the hooks of its parent, even in a worktree of its own."""
        if inherited := self._lifecycle(self.ctx[AGENTS].get(agent.session.header.parent or "")):
            project, files = inherited.engine.project, inherited.engine.files
        else:
            project, files = await self._find(await workspace_of(self.ctx[FS], agent), self._adopted())
        if files and not self._lifecycle(agent):
            from dsh.features.hooks.engine import Engine
            from dsh.features.hooks.lifecycle import Lifecycle

            agent.cache[HOOKS.name] = Lifecycle(Engine(self.ctx, self._config, agent, project))
        if lifecycle := self._lifecycle(agent):
            await lifecycle.engine.use(project, files)

    async def _admit(self, proposal: Proposal, next: Next[Entering]) -> Entering:
        entering, step = await next(), proposal.step
        if isinstance(entering, Reject):
            return entering
        if step.number == 1:
            await self._refresh(step.agent)
        lifecycle = self._lifecycle(step.agent)
        return await lifecycle.admit(step, entering) if lifecycle else entering

    async def _add_context(self, proposal: Proposal, next: Next[Entering]) -> Entering:
        entering, lifecycle = await next(), self._lifecycle(proposal.step.agent)
        if not lifecycle or isinstance(entering, Reject) or (proposal.step.number == 1 and not entering):
            return entering
        context = lifecycle.engine.take_context()
        return [*context, *entering] if context else entering

    async def _before_summary(self, summarising: Summarising) -> None:
        if summarising.trigger == "manual":  # It may come before any turn.
            await self._refresh(summarising.agent)
        if lifecycle := self._lifecycle(summarising.agent):
            await lifecycle.before_summary(summarising)

    async def _command(self, agent: Agent, text: str) -> Output:
        from dsh.features.hooks.report import perform

        return Output(cards=await perform(self, text or "list", await workspace_of(self.ctx[FS], agent)))


apply = HookService
