"""The parameters of each method."""

from typing import Annotated

from msgspec import Meta

from dsh.core.data import Data
from dsh.safety.sandbox import Mode


class Capabilities(Data):
    """What the client will answer. Without these, whatever needs a person is refused at once."""

    approvals: bool = False
    questions: bool = False


class Initialize(Data):
    cwd: str | None = None
    provider: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    permission: Mode | None = None
    allow: list[str] = []
    capabilities: Capabilities = Capabilities()


class OnSession(Data):
    session_id: str


class TextBlock(Data, tag="text"):
    text: str


class ImageBlock(Data, tag="image"):
    #: Base64 on the wire.
    data: bytes


class Prompt(OnSession):
    content_blocks: Annotated[list[TextBlock | ImageBlock], Meta(min_length=1)]


class Cancel(OnSession):
    keep_inbox: bool = False


class Fork(OnSession):
    through: int | None = None


class Move(OnSession):
    path: str


class CommandLine(OnSession):
    line: str
