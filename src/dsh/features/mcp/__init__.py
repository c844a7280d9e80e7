"""MCP servers: their tools and resources become an agent's tools."""

from collections.abc import Callable
from typing import Literal, Protocol

import msgspec

from cordis import CordisError, Emit, Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType

#: In the home, and in a project.
HOME_FILE, PROJECT_FILE = "mcp.json", ".mcp.json"


class OAuthClient(Data):
    """For an authorization server that does not register clients on request."""

    client_id: str = ""
    callback_port: int = 0


class ServerConfig(Data):
    """An entry of `mcpServers`: a command, or a URL."""

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: str = ""
    args: list[str] = []
    env: dict[str, str | int | float] = {}
    #: From the workspace.
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    oauth: OAuthClient | None = None
    disabled: bool = False


Source = Literal["home", "project", "client"]
#: A `disconnected` server was connected, and is tried again by the next call.
State = Literal["connecting", "connected", "disconnected", "failed", "needs-login", "untrusted", "disabled"]


class Status(msgspec.Struct, frozen=True):
    #: A server's; or a file's, if that cannot be read.
    name: str
    source: Source
    state: State
    #: What is wrong, and the next step.
    problem: str = ""
    #: As the model knows them.
    tools: list[str] = []
    warnings: list[str] = []


class Loaded(Data):
    """Tools whose schemas the model has asked for."""

    tools: list[str]


MCP_LOADED = EventType("mcp/loaded", Loaded)


class McpError(CordisError):
    pass


class Mcp(Protocol):
    """A subagent has the servers of the agent that it descends from."""

    async def status(self, agent: Agent) -> list[Status]:
        """As of now. It waits for no server."""

    async def check(self, workspace: str) -> list[Status]:
        """Connect to each server that an agent there would have, and say how that went."""

    async def add(self, agent: Agent, name: str, config: ServerConfig) -> None:
        """Give one agent a server, until it is closed. Nothing is expanded, stored or waited for."""

    async def reconnect(self, agent: Agent, name: str) -> None:
        """Start a server anew, and wait for the outcome. Raises `McpError` if there is none of that name."""

    async def save(self, name: str, config: ServerConfig | None) -> None:
        """Add a server to the home's file, or remove one with `None`. Raises `CordisError`."""

    async def login(self, workspace: str, name: str, show: Callable[[str], object]) -> None:
        """Sign in with OAuth. `show` gets the address for the user's browser. Raises `McpError`."""

    async def logout(self, workspace: str, name: str) -> None: ...


MCP = Key[Mcp]("mcp")

#: The state or the tools of the server of this name have changed.
MCP_CHANGED: Emit[str] = Emit("mcp/changed")
