"""The history, made fit for one model. The log keeps what was said; this is what a provider will accept."""

import json
import re
import zlib
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from dsh.core.data import clean
from dsh.core.llm import (
    AssistantMessage,
    Content,
    Endpoint,
    Image,
    Message,
    Reasoning,
    Request,
    Text,
    ToolCall,
    ToolMessage,
)

_PORTABLE_ID = r"[A-Za-z0-9_-]{1,40}"
_TOOL_NAME = r"[A-Za-z0-9_-]{1,128}"


def fitted(messages: Iterable[Message], endpoint: Endpoint, request: Request) -> list[Message]:
    """`messages` are whole steps: each call's result is among them."""
    choice = request.header.model
    result: list[Message] = []
    own = True
    for message in messages:
        if isinstance(message, AssistantMessage):
            own = (message.provider, message.model) == (choice.provider, choice.model)
            if content := _reply(message, own, endpoint.model.replay or "own"):
                result.append(replace(message, content=content))
        elif isinstance(message, ToolMessage):
            shown = _shown(message.content, endpoint) or [Text("(no output)")]
            result.append(replace(message, call_id=_call_id(message.call_id, own), content=shown))
        else:
            result.append(replace(message, content=_shown(message.content, endpoint) or [Text("(empty)")]))
    return result


def _reply(message: AssistantMessage, own: bool, replay: str) -> list[Text | Reasoning | ToolCall]:
    content: list[Text | Reasoning | ToolCall] = []
    for block in message.content:
        if block.replay and not own:  # A signature means nothing to another model.
            block = replace(block, replay=None)
        if isinstance(block, ToolCall):
            name = block.name if re.fullmatch(_TOOL_NAME, block.name) else "unknown"
            content.append(ToolCall(_call_id(block.id, own), name, _an_object(block.arguments), block.replay))
        elif isinstance(block, Text):
            if block.text.strip():
                content.append(block)
        elif replay == "all" or (own and replay != "none"):
            content.append(block)
    # Reasoning that led to nothing is refused, and so is a message that is left empty.
    while content and isinstance(content[-1], Reasoning):
        content.pop()
    if replay == "all" and content and isinstance(content[-1], ToolCall) and not isinstance(content[0], Reasoning):
        content.insert(0, Reasoning(""))
    return content


def _call_id(call_id: str, own: bool) -> str:
    if own or re.fullmatch(_PORTABLE_ID, call_id):
        return call_id
    return f"{re.sub(r'[^A-Za-z0-9]', '_', call_id)[-31:]}_{zlib.crc32(call_id.encode()):08x}"


def _an_object(arguments: str) -> str:
    """The model's own text where that is valid, since the provider's cache holds it."""
    try:
        msgspec.json.decode(arguments, type=dict)
    except (ValueError, msgspec.DecodeError, RecursionError):
        try:
            value = json.loads(arguments)  # It accepts half a surrogate pair.
            return json.dumps(clean(value), allow_nan=False) if isinstance(value, dict) else "{}"
        except (ValueError, RecursionError):
            return "{}"
    return arguments


def _shown(content: list[Content], endpoint: Endpoint) -> list[Content]:
    return [
        Text(f"[An image of {block.width}x{block.height} pixels is left out: this model takes only text.]")
        if isinstance(block, Image) and not endpoint.model.images
        else block
        for block in content
        if isinstance(block, Image) or block.text.strip()
    ]
