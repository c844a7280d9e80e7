"""The input box: prompts and commands, their completion, and the session's switches."""

from collections import deque
from contextlib import suppress
from typing import Literal
from urllib.parse import urlencode

from cordis import Context, CordisError
from dsh.apps.web import DESK
from dsh.core.agent import AGENT_STATUS, Agent
from dsh.core.commands import COMMANDS
from dsh.core.llm import LLM, Content, Image, ModelChoice, ModelError, Text
from dsh.core.llm.readiness import usable_models
from dsh.core.session.events import MODEL_CHOICE, TURN_START
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.mentions import MENTIONS
from dsh.features.plan import PLAN_MODE, is_planning
from dsh.features.skills import SKILLS
from dsh.safety.sandbox import SANDBOX, SANDBOX_MODE

inject = [SLOTS, DESK, COMMANDS, LLM, SANDBOX]

#: The text that takes the typed word's place, how it is listed, and a remark.
Suggestion = tuple[str, str, str]


class Composer:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._desk, self._commands = ctx, ctx[DESK], ctx[COMMANDS]
        #: A page that lost its connection before the acknowledgement sends the same key again.
        self._stored: deque[str] = deque(maxlen=200)

    def draw(self, tab: Tab) -> str:
        agent, sandbox = tab.agent, self._ctx[SANDBOX]
        if tab.problem or (tab.session and (not agent or tab.session.header.parent)):
            return tab.render("read_only.html")
        model = self._model(agent)
        return tab.render(
            "composer.html",
            draft="new" if not agent or agent is self._desk.blank(tab.workspace) else agent.id,
            running=bool(agent and agent.status == "running"),
            model=model,
            models=list(dict.fromkeys([*([str(model)] if model else []), *usable_models(self._ctx[LLM])])),
            mode=sandbox.mode(agent) if agent else sandbox.default_mode(),
            planning=bool(agent and is_planning(agent.session)),
        )

    async def send(
        self, tab: Tab, key: str, text: str = "", images: list[Image] | None = None, steer: bool = False
    ) -> None:
        """Returns, and so is acknowledged, only once the message is stored."""
        agent = await tab.open()
        if key in self._stored:
            return None
        if self._commands.is_command(text) and not images:
            return await self.run(tab, text)
        content: list[Content] = [*([Text(text)] if text.strip() else []), *(images or ())]
        for image in images or ():
            if image.digest not in agent.session.journal.digests():
                raise CordisError(tab.t("An image is no longer there. Remove it, and add it again."))
        if content:
            (agent.steer if steer else agent.followup)(content)
            self._stored.append(key)
            await self._settle_in(tab, agent)
        return None

    async def run(self, tab: Tab, line: str) -> None:
        agent = await tab.open()
        output = await self._commands.run(agent, line)
        if tab.agent is agent:
            await (tab.go(f"/s/{output.switch_to}") if output.switch_to else self._settle_in(tab, agent))
        if output.draft:
            tab.send("draft", key=output.switch_to or agent.id, text=output.draft, images=[])

    async def stop(self, tab: Tab) -> None:
        (await tab.open()).cancel(keep_inbox=True)

    async def switch(self, tab: Tab, name: Literal["model", "effort", "permission", "plan"], value: str) -> None:
        """As its slash command does, without a line in the conversation."""
        agent = await tab.open()
        if not (command := self._commands.available(agent).get(name)):
            raise CordisError(f"no running plugin offers /{name}.")
        await command.run(agent, value)

    async def session(self, tab: Tab) -> str:
        """The id of the session to which images are to be added."""
        return (await tab.open()).id

    async def complete(self, tab: Tab, word: str) -> list[Suggestion]:
        if not tab.workspace:
            return []
        agent, mentions, skills = await tab.open(), self._ctx.get(MENTIONS), self._ctx.get(SKILLS)
        if word.startswith("@"):
            paths = await mentions.complete(agent, word[1:]) if mentions else []
            # No space follows a folder, so that the path can go on.
            return [(f"@{path}" if path.endswith(("/", '/"')) else f"@{path} ", path, "") for path in paths]
        if skills and word == "/":
            await skills.refresh(agent)
        commands = self._commands.available(agent)
        name, space, argument = word[1:].partition(" ")
        if not space:
            fitting = sorted((each for each in commands if name in each), key=lambda each: not each.startswith(name))
            return [(f"/{each} ", f"/{each}", tab.t(commands[each].summary)) for each in fitting]
        values = commands[name].suggest(agent) if name in commands else ()
        return [(f"/{name} {value}", value, "") for value in values if argument in value]

    def _model(self, agent: Agent | None) -> ModelChoice | None:
        with suppress(ModelError):
            return (agent and agent.session.last(MODEL_CHOICE)) or self._ctx[LLM].choose(self._desk.defaults.model)
        return None

    async def _settle_in(self, tab: Tab, agent: Agent) -> None:
        """A new session gets its URL. Other pages that showed it as new start afresh."""
        if agent is self._desk.blank(tab.workspace):
            self._desk.keep(agent)
            await tab.go(f"/s/{agent.id}", replace=True)
            for other in self._ctx[SLOTS].tabs():
                if other is not tab and other.agent is agent:
                    await other.go(f"/?{urlencode(other.query)}", replace=True)


def apply(ctx: Context) -> None:
    it = Composer(ctx)
    follows = (AGENT_STATUS, MODEL_CHOICE, SANDBOX_MODE, PLAN_MODE, TURN_START)
    actions = (it.send, it.run, it.stop, it.switch, it.session, it.complete)
    ctx[SLOTS].add(ctx, Panel("composer", "composer", it.draw, order=10, follows=follows, actions=actions))
