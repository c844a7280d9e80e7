"""The conversation, in a form that belongs to no provider."""

from collections.abc import Iterable
from typing import Any

import msgspec

from dsh.core.data import Data, new_id


class Text(Data, tag="text"):
    text: str
    #: What the provider wants back with this block. Only the adapter that stored it reads it.
    replay: Any = None


class Image(Data, tag="image"):
    media_type: str
    #: Names the bytes, which are stored beside the log: see `Session.attach`.
    digest: str
    width: int
    height: int


class Reasoning(Data, tag="reasoning"):
    text: str
    replay: Any = None


class ToolCall(Data, tag="tool-call"):
    id: str
    name: str
    #: As the model wrote them, valid JSON or not.
    arguments: str
    replay: Any = None


Content = Text | Image


class Source(Data):
    """Who is speaking in the user's role: `human`, or a kind such as `plugin` or `fact` and its name."""

    kind: str
    name: str = ""


HUMAN = Source("human")
#: Who gives a subagent its tasks.
PARENT = Source("parent")


class UserMessage(Data, tag_field="role", tag="user"):
    content: list[Content]
    source: Source
    id: str = msgspec.field(default_factory=new_id)


class AssistantMessage(Data, tag_field="role", tag="assistant"):
    content: list[Text | Reasoning | ToolCall]
    provider: str
    model: str

    @property
    def calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]


class ToolMessage(Data, tag_field="role", tag="tool"):
    call_id: str
    content: list[Content]
    is_error: bool = False


Message = UserMessage | AssistantMessage | ToolMessage


def text_of(content: Iterable[object]) -> str:
    """The text blocks, joined."""
    return "\n".join(block.text for block in content if isinstance(block, Text))


def as_content(content: str | Iterable[Content]) -> list[Content]:
    return [Text(content)] if isinstance(content, str) else list(content)
