"""Looks for skills at each turn, and offers them to the model and as slash commands."""

import os
from functools import partial

import msgspec

from cordis import Context, Effect, Next, Options, Service, did_you_mean
from dsh.core.agent import AGENT_CREATED, PRE_STEP, Agent, Entering, Proposal, Reject
from dsh.core.commands import COMMANDS, Command
from dsh.core.llm import HUMAN, Text, UserMessage, text_of
from dsh.core.prompt import PROMPT
from dsh.core.tools import TOOLS, Call, ToolError, tool
from dsh.core.ui import CallView
from dsh.features.skills import SKILL_CALLED, SKILLS, Skill
from dsh.launch import HOST
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.fs.access import Files
from dsh.world.fs.project import look_for, workspace_of

_FOLDERS = (".dsh/skills", ".agents/skills", ".claude/skills", ".codex/skills", ".claude/commands")


class Config(Options):
    #: More folders of skills on this machine.
    folders: list[str] = []
    #: Characters that the list in the prompt may take, beyond which descriptions are shortened.
    max_listing: int = 8000


class _Offer(msgspec.Struct):
    """What one agent has."""

    owner: Context
    skills: dict[str, Skill] = {}
    listing: str = ""
    commands: list[Effect] = []
    #: Each warning, and whether the user has been told.
    warnings: dict[str, bool] = {}


class SkillService(Service):
    key = SKILLS
    inject = [HOST, COMMANDS, PROMPT, TOOLS, SANDBOX, FS]

    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx)
        self._config = config
        self._user_home = user_home = ctx[HOST].user_home
        extra = [user_home + path[1:] if path.startswith("~/") else path for path in config.folders]
        self._user_folders = [*extra, f"{ctx[HOST].home}/skills", *(f"{user_home}/{name}" for name in _FOLDERS)]
        self._parsed: dict[str, tuple[str, Skill | None, list[str]]] = {}

        @tool(
            read_only=True,
            spill=False,
            when=lambda agent: bool(self._offer(agent).listing),
            view=lambda arguments: CallView(arguments["name"], "think"),
        )
        async def skill(call: Call, name: str) -> str:
            """Load a listed skill's instructions."""
            skills = {name: each for name, each in self._offer(call.agent).skills.items() if each.for_model}
            if name not in skills:
                raise ToolError(f"you have no skill '{name}'.{did_you_mean(name, skills)}", "INVALID_ARGUMENTS")
            return await self._load(call.agent, skills[name], "")

        ctx[TOOLS].register(ctx, skill)
        ctx[PROMPT].fact(ctx, "skills", lambda step: self._offer(step.agent).listing)
        ctx.on(AGENT_CREATED, self._on_creation)
        ctx.on(PRE_STEP, self._before_step, priority=10)

    async def refresh(self, agent: Agent) -> list[Skill]:
        fs, offer = self.ctx[FS], self._offer(agent)
        project = await look_for(fs, await workspace_of(fs, agent), _FOLDERS, self._user_home)
        user_folders = list(filter(os.path.isdir, self._user_folders))
        if project.paths or user_folders or offer.skills:
            from dsh.features.skills.discovery import Discovery
            from dsh.features.skills.wording import listing

            found = Discovery(await self._files(agent), self._parsed)
            await found.in_project(project)
            await found.in_user_folders(user_folders)
            offer.warnings = dict.fromkeys(found.warnings, False) | offer.warnings
            if found.skills != offer.skills:
                offer.skills = dict(sorted(found.skills.items()))
                offer.listing = listing(offer.skills.values(), self._config.max_listing)
                self._offer_commands(agent, offer)
        return list(offer.skills.values())

    def _offer(self, agent: Agent) -> _Offer:
        offer: _Offer | None = agent.cache.get(SKILLS.name)
        if not offer or offer.owner is not self.ctx:
            offer = agent.cache[SKILLS.name] = _Offer(self.ctx)
        return offer

    def _offer_commands(self, agent: Agent, offer: _Offer) -> None:
        commands = self.ctx[COMMANDS]
        while offer.commands:
            offer.commands.pop().undo()
        taken = commands.available(agent)
        for name, skill in offer.skills.items():
            if skill.for_user and name in taken:
                offer.warnings.setdefault(f"{skill.path} has no slash command: /{name} is taken. Rename it.", False)
            elif skill.for_user:
                command = Command(name, skill.description, partial(_send, name), skill.argument_hint)
                registration = commands.register(self.ctx.scoped(agent.id), command)
                offer.commands.append(agent.ctx.defer(registration.undo, f"skill {name}"))

    async def _files(self, agent: Agent) -> Files:
        return Files(self.ctx[FS], await self.ctx[SANDBOX].policy(agent))

    async def _load(self, agent: Agent, skill: Skill, arguments: str) -> str:
        from dsh.features.skills.bundled import reachable_folder
        from dsh.features.skills.wording import instructions

        return instructions(skill, arguments, *await reachable_folder(await self._files(agent), skill))

    async def _on_creation(self, agent: Agent) -> None:
        if not agent.session.header.parent:  # A person's first input may be a skill's command.
            await self.refresh(agent)

    async def _before_step(self, proposal: Proposal, next: Next[Entering]) -> Entering:
        entering, agent = await next(), proposal.step.agent
        if isinstance(entering, Reject) or not entering:
            return entering
        offer = self._offer(agent)
        if proposal.step.number == 1:
            await self.refresh(agent)
            for warning, told in offer.warnings.items():
                if not told and not agent.session.header.parent:
                    agent.session.notice(warning)
                    offer.warnings[warning] = True
        loaded = []
        for text in (text_of(message.content) for message in entering if message.source == HUMAN):
            if text.startswith("/"):
                command, *arguments = text.split(maxsplit=1)
                if (skill := offer.skills.get(command[1:])) and skill.for_user:
                    content = Text(await self._load(agent, skill, "".join(arguments)))
                    loaded.append(UserMessage([content], SKILL_CALLED))
        return [*entering, *loaded] if loaded else entering


async def _send(name: str, agent: Agent, arguments: str) -> str:
    """The log keeps what the user typed. The skill joins it when the turn begins."""
    agent.followup(f"/{name} {arguments}".strip())
    return ""


apply = SkillService
