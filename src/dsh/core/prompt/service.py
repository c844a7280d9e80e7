"""Assembles the system prompt, and works out which facts the model has yet to be told."""

import inspect
import re

from msgspec.structs import replace

from cordis import Context, CordisError, Effect, Entry, Registry, Service, did_you_mean
from cordis.errors import blame
from dsh.core.agent import Agent, Step
from dsh.core.llm import Source, Text, UserMessage
from dsh.core.prompt import PROMPT, PROMPT_ASSEMBLE, Fact, Section

_WITHDRAWN = "What you were told earlier about {name} no longer applies."


class PromptService(Service):
    key = PROMPT

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._sections = Registry[Section]("prompt section")
        self._variables = Registry[str]("prompt variable")
        self._facts = Registry[Fact]("prompt fact")

    def section(self, owner: Context, section: Section) -> Effect:
        return self._sections.add(owner, section.name, section)

    def variable(self, owner: Context, name: str, value: str) -> Effect:
        return self._variables.add(owner, name, value)

    def fact(self, owner: Context, name: str, fact: Fact) -> Effect:
        return self._facts.add(owner, name, fact)

    async def system(self, agent: Agent) -> str:
        # The registry sorts by name, and this sort is stable.
        entries = sorted(self._sections.visible(agent.id).values(), key=lambda entry: entry.value.order)
        sections = await agent.ctx.waterfall(PROMPT_ASSEMBLE, agent, [self._filled(entry, agent) for entry in entries])
        return "\n\n".join(text for section in sections if (text := section.text.strip()))

    async def news(self, step: Step) -> list[UserMessage]:
        session = step.agent.session
        news = []
        for name, entry in self._facts.visible(session.id).items():
            source = Source("fact", name)
            text, told = await _current(entry, step), session.surface.latest_from(source)
            if text is None or not (text or told):
                continue
            content = Text(f"<{name}>\n{text or _WITHDRAWN.format(name=name)}\n</{name}>")
            # The log masks secrets, so a fact that holds one is stored in other words.
            is_known = told and (told.content == [content] or told.content == [session.as_logged(content)])
            if not is_known:
                news.append(UserMessage([content], source))
        return news

    def _filled(self, entry: Entry[Section], agent: Agent) -> Section:
        section = entry.value
        if not section.template:
            return section
        variables = self._variables.visible(agent.id)

        def value(match: re.Match[str]) -> str:
            if match[1] not in variables:
                raise CordisError(
                    f"the prompt section '{section.name}' of plugin {entry.owner.fiber.name} uses the unknown "
                    f"variable '{match[1]}'.{did_you_mean(match[1], variables)}"
                )
            return variables[match[1]].value

        return replace(section, text=re.sub(r"\{\{\s*([\w.-]+)\s*\}\}", value, section.text))


async def _current(entry: Entry[Fact], step: Step) -> str | None:
    try:
        text = entry.value(step)
        return await text if inspect.isawaitable(text) else text
    except Exception as error:
        blame(error, entry.owner.fiber.name)
        raise


apply = PromptService
