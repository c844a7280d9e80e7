"""What a client sends. Keys that are not named here are skipped."""

from dsh.core.data import Data
from dsh.features.mcp import ServerConfig


class Pair(Data):
    name: str
    value: str


class McpServer(Data):
    name: str
    type: str = "stdio"
    command: str = ""
    args: list[str] = []
    env: list[Pair] = []
    url: str = ""
    headers: list[Pair] = []

    @property
    def config(self) -> ServerConfig:
        if self.command:
            return ServerConfig(command=self.command, args=self.args, env={each.name: each.value for each in self.env})
        headers = {each.name: each.value for each in self.headers}
        return ServerConfig("sse" if self.type == "sse" else "http", url=self.url, headers=headers)


class New(Data):
    cwd: str
    mcp_servers: list[McpServer] = []


class OnSession(Data):
    session_id: str


class Load(OnSession):
    cwd: str
    mcp_servers: list[McpServer] = []


class Listing(Data):
    cwd: str | None = None


class Withdrawal(Data):
    request_id: str | int


class SetMode(OnSession):
    mode_id: str


class SetOption(OnSession):
    config_id: str
    value: str


class TextBlock(Data, tag="text"):
    text: str


class ImageBlock(Data, tag="image"):
    #: Base64 on the wire.
    data: bytes


class Link(Data, tag="resource_link"):
    uri: str
    name: str


class Contents(Data):
    uri: str
    text: str | None = None
    blob: bytes = b""


class Embedded(Data, tag="resource"):
    resource: Contents


Block = TextBlock | ImageBlock | Link | Embedded


class Prompt(OnSession):
    prompt: list[Block]


class Outcome(Data):
    #: Absent if the request was cancelled.
    option_id: str | None = None


class Permission(Data):
    outcome: Outcome
