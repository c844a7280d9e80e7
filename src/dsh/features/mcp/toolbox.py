"""One agent's MCP tools: which are offered, which ask first, and the search that loads more."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cordis import Context, Effect, Next
from dsh.core.agent import Agent, Step
from dsh.core.data import encode
from dsh.core.prompt import PROMPT
from dsh.core.session.events import Event
from dsh.core.tools import TOOLS, TOOLS_PRE_EXECUTE, Allow, Ask, Call, Decision, Result, Tool, tool
from dsh.core.ui import CallView, TextCard
from dsh.features.mcp import MCP_LOADED, Loaded
from dsh.features.mcp.listing import Remote
from dsh.features.mcp.report import remarks
from dsh.features.mcp.server import Server
from dsh.features.mcp.service import Config
from dsh.safety.rules import RULES
from dsh.safety.rules.syntax import fits

if TYPE_CHECKING:
    from dsh.features.mcp.hub import Roster

_SEARCH = "mcp_search"
_LOADED_AT_ONCE, _NAMED_AT_ONCE = 5, 40


class LoadedTools:
    types = (MCP_LOADED.name,)

    def __init__(self) -> None:
        self.names: set[str] = set()

    def apply(self, event: Event) -> None:
        self.names.update(MCP_LOADED.read(event).tools)


class Toolbox:
    """The tools change only between steps, so a reply is run against the tools that its request offered."""

    def __init__(self, ctx: Context, config: Config, agent: Agent, roster: Roster) -> None:
        self.roster = roster
        self._ctx, self._config, self._agent = ctx.scoped(agent.id), config, agent
        self._all: dict[str, tuple[Server, Remote]] = {}
        self._offered: dict[str, tuple[object, Effect]] = {}
        self._seen: object = None
        self._told: set[str] = set()
        self._effects = [
            self._ctx.on(TOOLS_PRE_EXECUTE, self._ask_first),
            ctx[PROMPT].fact(self._ctx, "mcp", self._instructions),
        ]

    def offer(self) -> None:
        servers, statuses = list(self.roster.servers.values()), self.roster.status()
        loaded = self._agent.session.view(LoadedTools).names
        if (state := (statuses, [(server, server.offering) for server in servers], len(loaded))) == self._seen:
            return
        self._seen = state
        if not self._agent.session.header.parent:  # Trust gives a notice of its own.
            for remark in (remark for status in statuses if status.state != "untrusted" for remark in remarks(status)):
                if remark not in self._told:
                    self._told.add(remark)
                    self._agent.session.notice(remark)
        self._all = {name: (server, remote) for server in servers for name, remote in server.offering.tools.items()}
        wanted: dict[str, object] = dict(self._all)
        if len(wanted) > self._config.max_tools:
            wanted = {name: wanted[name] for name in loaded & wanted.keys()}
            wanted[_SEARCH] = ", ".join(f"{status.name} ({len(status.tools)})" for status in statuses if status.tools)
        for name in [name for name, (made_of, _) in self._offered.items() if wanted.get(name) != made_of]:
            self._offered.pop(name)[1].undo()
        for name in wanted.keys() - self._offered.keys():
            made = self._search_tool(str(wanted[name])) if name == _SEARCH else self._tool(name, *self._all[name])
            self._offered[name] = wanted[name], self._ctx[TOOLS].register(self._ctx, replace(made, maskable=True))

    async def close(self) -> None:
        for effect in [*self._effects, *(effect for _, effect in self._offered.values())]:
            effect.undo()
        await self.roster.close()

    def _tool(self, name: str, server: Server, remote: Remote) -> Tool:
        async def run(call: Call) -> Result:
            from dsh.features.mcp import calls

            if remote.name is None:
                return await calls.resources(server, call)
            return await calls.call_tool(server, remote.name, remote.renamed, call)

        return Tool(
            name,
            remote.description,
            remote.parameters,
            run,
            parallel=remote.read_only,
            read_only=remote.read_only,
            timeout=self._config.call_ms / 1000,
        )

    def _search_tool(self, servers: str) -> Tool:
        description = f"Load tools of these MCP servers, by keywords or exact names, to call them: {servers}."

        @tool(name=_SEARCH, description=description, read_only=True, view=lambda given: CallView(given["query"]))
        async def search(query: str) -> str:
            exact = [word for word in re.findall(r"[\w-]+", query) if word in self._all]
            found = exact or self._ranked(query)
            if not found:
                return f"Nothing matches. Some of the tools: {', '.join(list(self._all)[:_NAMED_AT_ONCE])}"
            count = self._config.max_tools if exact else _LOADED_AT_ONCE
            self._agent.session.append(MCP_LOADED, Loaded(found[:count]))
            more = f"\nAlso matching, not loaded: {', '.join(found[count:][:_NAMED_AT_ONCE])}" if found[count:] else ""
            return f"Loaded, for your next reply: {', '.join(found[:count])}{more}"

        return search

    def _ranked(self, query: str) -> list[str]:
        """A rare word counts for more than a common one, and a word in the name for more than one elsewhere."""
        texts = {name: f"{name[5:]} {remote.description}".lower() for name, (_, remote) in self._all.items()}
        scores: dict[str, float] = {}
        for word in set(re.findall(r"[^\W_]+", query.lower())[:50]):
            matching = [name for name, text in texts.items() if word in text]
            for name in matching:
                scores[name] = scores.get(name, 0) + (3 if word in name[5:].lower() else 1) / len(matching) ** 0.5
        return sorted(scores, key=lambda name: (-scores[name], len(name), name))

    async def _ask_first(self, call: Call, next: Next[Decision]) -> Decision:
        decision, name = await next(), call.tool.name
        if name not in self._all or not isinstance(decision, Allow):
            return decision
        (server, remote), rules = self._all[name], self._ctx.get(RULES)
        if remote.read_only and not remote.open_world:
            return decision
        if rules and any(fits(rule, name) for rule in rules.granted(call.agent)):
            return decision
        reason = f"The agent asks to call {remote.name} of the MCP server {server.declared.name}, outside the sandbox."
        return Ask(reason, [name], TextCard(encode(dict(call.arguments)).decode()))

    def _instructions(self, step: Step) -> str:
        said = ((name, server.offering.instructions) for name, server in self.roster.servers.items())
        return "\n\n".join(f"The MCP server {name} says of its tools:\n{text}" for name, text in said if text)
