"""The tool registry: which tools an agent is offered, and which guards watch them."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated

import msgspec

from cordis import Context, CordisError, Effect, Entry, Key, Options, Registry, Service
from cordis.errors import blame
from dsh.core.agent import Agent
from dsh.core.llm import ToolCall, ToolSchema
from dsh.core.tools import TOOLS, Call, Guard, Result, Tool
from dsh.core.tools.pipeline import Passage
from dsh.core.tools.scheduler import Scheduler


class Config(Options):
    #: Services without which no tool runs.
    safeguards: list[str] = []
    max_parallel: Annotated[int, msgspec.Meta(ge=1)] = 10
    #: Tools to list first, in this order. The rest follow by name.
    order: list[str] = []


class _Offer(msgspec.Struct):
    """What an agent is offered, and the registry views that it was worked out from."""

    tools: object
    masks: object
    conditions: dict[Callable[[Agent], bool], list[str]]
    #: The tools whose `when` is false.
    withheld: list[str]
    entries: dict[str, Entry[Tool]]
    schemas: list[ToolSchema]


class ToolService(Service):
    key = TOOLS

    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx)
        self._config = config
        self._tools = Registry[Tool]("tool")
        self._guards = Registry[Guard]("guard")
        self._masks = Registry[Callable[[str], bool]]("tool mask")
        self._numbers = itertools.count(1)

    def register(self, owner: Context, tool: Tool) -> Effect:
        if not isinstance(tool, Tool):
            raise CordisError(f"{tool!r} is not a tool; decorate the function with @tool.")
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool.name):
            raise CordisError(f"providers refuse the tool name {tool.name!r}; use up to 64 of A-Z a-z 0-9 _ -")
        return self._tools.add(owner, tool.name, tool)

    def guard(self, owner: Context, guard: Guard) -> Effect:
        return self._guards.add(owner, f"#{next(self._numbers)}", guard)

    def mask(self, owner: Context, *, allow: Collection[str] | None = None, deny: Collection[str] = ()) -> Effect:
        def passes(name: str) -> bool:
            return name not in deny and (allow is None or name in allow)

        return self._masks.add(owner, f"#{next(self._numbers)}", passes)

    def offered(self, agent: Agent) -> Mapping[str, Tool]:
        return {name: entry.value for name, entry in self._offer(agent).entries.items()}

    def names(self) -> Collection[str]:
        return self._tools.visible().keys()

    def schemas(self, agent: Agent) -> list[ToolSchema]:
        return self._offer(agent).schemas

    async def run(self, agent: Agent, calls: Sequence[ToolCall]) -> list[Result]:
        passages = (Passage(agent, call, self._offer(agent).entries, self._objection) for call in calls)
        return await Scheduler(self._config.max_parallel).run(passages)

    def _offer(self, agent: Agent) -> _Offer:
        tools, masks = self._tools.visible(agent.id), self._masks.visible(agent.id)
        offer: _Offer | None = agent.cache.get(TOOLS.name)
        conditions = offer.conditions if offer and offer.tools is tools else _conditions(tools)
        withheld = [name for when, names in conditions.items() if not when(agent) for name in names]
        if offer and offer.tools is tools and offer.masks is masks and offer.withheld == withheld:
            return offer
        entries = {
            name: tools[name]
            for name in [*self._config.order, *tools]
            if name in tools and name not in withheld and _passes(masks, name, tools[name])
        }
        schemas = [entry.value.schema for entry in entries.values()]
        offer = agent.cache[TOOLS.name] = _Offer(tools, masks, conditions, withheld, entries, schemas)
        return offer

    def _objection(self, call: Call) -> tuple[str, str] | None:
        """The plugin that refuses the call outright, and its reason."""
        for name in self._config.safeguards:
            if self.ctx.get(Key[object](name)) is None:
                return self.ctx.fiber.name, f"no tool runs while the safety service '{name}' is missing."
        for entry in self._guards.visible(call.agent.id).values():
            try:
                if reason := entry.value(call):
                    return entry.owner.fiber.name, reason
            except Exception as error:
                blame(error, entry.owner.fiber.name)
                raise
        return None


def _conditions(tools: Mapping[str, Entry[Tool]]) -> dict[Callable[[Agent], bool], list[str]]:
    """Each `when`, and the tools that share it."""
    conditions: dict[Callable[[Agent], bool], list[str]] = {}
    for name, entry in tools.items():
        if entry.value.when:
            conditions.setdefault(entry.value.when, []).append(name)
    return conditions


def _passes(masks: Mapping[str, Entry[Callable[[str], bool]]], name: str, tool: Entry[Tool]) -> bool:
    """A tool that was registered for one agent passes every mask, unless it says otherwise."""
    if tool.owner.scope and not tool.value.maskable:
        return True
    return all(mask.value(name) for mask in masks.values())


apply = ToolService
