"""Which servers each agent has. Agents that declare a server alike share one connection."""

import asyncio
from collections import Counter
from collections.abc import Callable, Mapping

from cordis import Context, CordisError, Effect
from dsh.core.agent import AGENTS, Agent, Step
from dsh.core.data import encode
from dsh.core.questions import QUESTIONS
from dsh.features.mcp import McpError, ServerConfig, Status
from dsh.features.mcp.report import unknown
from dsh.features.mcp.server import Server, load_sdk
from dsh.features.mcp.service import ADDED, Config
from dsh.features.mcp.sources import Declared, Sources, declare
from dsh.features.mcp.toolbox import Toolbox
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.trust import TRUST, Content


class Hub:
    def __init__(self, ctx: Context, config: Config) -> None:
        self.ctx, self.config = ctx, config
        self.sources = Sources(ctx)
        self._servers: dict[bytes, Server] = {}
        self._users = Counter[bytes]()
        self._toolboxes: dict[str, tuple[Toolbox, Effect]] = {}
        ctx.defer(self._leave_agents, "MCP servers of agents")

    async def toolbox(self, agent: Agent, *, may_ask: bool = False) -> Toolbox:
        """The agent's, brought up to date with the files."""
        if agent.id not in self._toolboxes:
            toolbox = Toolbox(self.ctx, self.config, agent, Roster(self))
            self._toolboxes[agent.id] = toolbox, agent.ctx.defer(lambda: self._close(agent), "MCP servers")
        toolbox, root = self._toolboxes[agent.id][0], agent
        while parent := self.ctx[AGENTS].get(root.session.header.parent or ""):
            root = parent
        await toolbox.roster.update(root.session.cwd, root.cache.get(ADDED, {}), agent if may_ask else None)
        return toolbox

    async def before(self, step: Step) -> None:
        agent = step.agent
        if step.number == 1 or agent.id not in self._toolboxes:
            toolbox = await self.toolbox(agent, may_ask=True)
            await toolbox.roster.settle(self.config.grace_ms / 1000 if self.ctx[QUESTIONS].can_ask(agent) else None)
        self._toolboxes[agent.id][0].offer()

    async def check(self, workspace: str) -> list[Status]:
        roster = Roster(self)
        try:
            await roster.update(workspace, {}, None)
            await roster.settle(None)
            return roster.status()
        finally:
            await roster.close()

    async def login(self, workspace: str, name: str, show: Callable[[str], object]) -> None:
        config = await self._remote(workspace, name)
        await load_sdk()
        from dsh.features.mcp.login import login

        await login(self.ctx, config, show)
        for server in list(self._servers.values()):
            if server.declared.config.url == config.url:
                await server.restart()

    async def logout(self, workspace: str, name: str) -> None:
        config = await self._remote(workspace, name)
        await load_sdk()
        from dsh.features.mcp.tokens import Tokens

        await Tokens(self.ctx[CREDENTIALS], config.url).forget()

    def acquire(self, declared: Declared, workspace: str) -> Server:
        async def is_trusted() -> bool:
            content, servers = await self.sources.project(workspace)
            return declared in servers and self.trusts(content)

        if (key := encode(declared)) not in self._servers:
            config = declared.config
            for name, value in [*config.env.items(), *config.headers.items(), ("url", config.url)]:
                self.ctx[CREDENTIALS].learn(f"MCP_{name}", str(value))
            vet = is_trusted if declared.source == "project" else None
            self._servers[key] = Server(self.ctx, declared, self.config.connect_ms / 1000, vet)
        self._users[key] += 1
        return self._servers[key]

    async def release(self, server: Server) -> None:
        self._users[key := encode(server.declared)] -= 1
        if not self._users[key]:
            del self._users[key], self._servers[key]
            await server.stop()

    def trusts(self, content: Content | None) -> bool:
        try:
            return content is not None and self.ctx[TRUST].state(content) == "trusted"
        except CordisError:  # Asking for trust reports it.
            return False

    async def _remote(self, workspace: str, name: str) -> ServerConfig:
        content, project = await self.sources.project(workspace)
        servers = {each.name: each for each in [*self.sources.home(workspace), *project * self.trusts(content)]}
        if name not in servers and any(each.name == name for each in project):
            raise McpError(f"{name} belongs to this project, which is not trusted. Run `dsh trust` first.")
        if name not in servers:
            raise unknown(name, servers)
        if not servers[name].config.url:
            raise McpError(f"{name}: {servers[name].problem or 'only a server with a url has a login.'}")
        return servers[name].config

    async def _close(self, agent: Agent) -> None:
        await self._toolboxes.pop(agent.id)[0].close()

    def _leave_agents(self) -> None:
        for _, effect in self._toolboxes.values():
            effect.forget()


class Roster:
    """The servers of one agent. Its front end's win over the project's, and those over the home's."""

    def __init__(self, hub: Hub) -> None:
        self.servers: dict[str, Server] = {}
        self._hub = hub
        self._idle: list[Status] = []
        self._closed = False

    async def update(self, workspace: str, added: Mapping[str, ServerConfig], asking: Agent | None) -> None:
        hub = self._hub
        content, project = await hub.sources.project(workspace)
        if content and asking and not hub.trusts(content):
            await hub.ctx[TRUST].require(asking, content)
        self._idle = []
        if content and not hub.trusts(content):
            self._idle = [
                Status(each.name, "project", "untrusted", "review it with `dsh trust` or /trust.") for each in project
            ]
            project = []
        given = [declare(name, "client", config, workspace) for name, config in added.items()]
        wanted = []
        for each in {each.name: each for each in [*hub.sources.home(workspace), *project, *given]}.values():
            if each.problem or each.config.disabled:
                self._idle.append(
                    Status(each.name, each.source, "failed" if each.problem else "disabled", each.problem)
                )
            else:
                wanted.append(each)
        if not self._closed:
            await self._switch_to({each.name: hub.acquire(each, workspace) for each in wanted})

    async def settle(self, patience: float | None) -> None:
        for server in list(self.servers.values()):
            await server.catch_up()
            await server.settle(patience)

    def status(self) -> list[Status]:
        return sorted([*self._idle, *(server.status for server in self.servers.values())], key=lambda each: each.name)

    async def reconnect(self, name: str) -> None:
        if server := self.servers.get(name):
            await server.restart()
        elif all(status.name != name for status in self._idle):
            raise unknown(name, self.servers)

    async def close(self) -> None:
        self._closed = True
        await self._switch_to({})

    async def _switch_to(self, servers: dict[str, Server]) -> None:
        old, self.servers = self.servers, servers
        await asyncio.gather(*map(self._hub.release, old.values()))
