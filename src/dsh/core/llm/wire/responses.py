"""The adapter for OpenAI Responses. Nothing is stored with the provider: each request carries the whole history."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from cordis import Context
from dsh.core.data import Json
from dsh.core.llm import (
    LLM,
    AssistantMessage,
    Content,
    Endpoint,
    Message,
    Request,
    Text,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
    text_of,
)
from dsh.core.llm.wire import TRANSPORT, Base64, Format, Opening
from dsh.core.llm.wire.failures import declined, failure
from dsh.core.llm.wire.reader import Block, Reader, decode
from dsh.core.network import join

inject = [LLM, TRANSPORT]

_DELTAS = frozenset(
    f"response.{kind}.delta"
    for kind in ("output_text", "refusal", "reasoning_text", "reasoning_summary_text", "function_call_arguments")
)


def opening(endpoint: Endpoint, request: Request) -> Opening:
    header = request.header
    fields: Json = {"model": header.model.model, "stream": True, "store": False}
    effort = endpoint.model.effort(header.model.effort)
    reasoning = {"effort": effort} if effort else {}
    if endpoint.model.thinking == "adaptive":
        reasoning["summary"] = "auto"
        fields |= {"include": ["reasoning.encrypted_content"], "prompt_cache_key": request.session_id[:64]}
    if reasoning:
        fields["reasoning"] = reasoning
    if header.system:
        fields["instructions"] = header.system
    if header.tools:
        # In strict mode every parameter would be required.
        fields["tools"] = [{"type": "function", **msgspec.to_builtins(tool), "strict": False} for tool in header.tools]
    return Opening(join(endpoint.base_url, "/responses", bare="/v1"), fields, "input", "max_output_tokens")


def entries(endpoint: Endpoint, messages: Sequence[Message], base64: Base64) -> Iterator[Json]:
    for message in messages:
        match message:
            case UserMessage():
                yield {"type": "message", "role": "user", "content": _content(message.content, base64)}
            case AssistantMessage():
                yield from _said(message, endpoint)
            case ToolMessage():
                output = _content(message.content, base64)
                yield {"type": "function_call_output", "call_id": message.call_id, "output": output}


def _content(content: list[Content], base64: Base64) -> str | list[Json]:
    if all(isinstance(block, Text) for block in content):
        return text_of(content)
    return [
        {"type": "input_text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "input_image", "detail": "auto", "image_url": f"data:{block.media_type};base64,{base64(block)}"}
        for block in content
    ]


def _said(message: AssistantMessage, endpoint: Endpoint) -> Iterator[Json]:
    for block in message.content:
        # An item that has its id is refused without the reasoning that led to it.
        item: Json = {} if endpoint.model.replay == "none" else (block.replay or {}).get("item", {})
        if isinstance(block, ToolCall):
            yield {
                **item,
                "type": "function_call",
                "call_id": block.id,
                "name": block.name,
                "arguments": block.arguments,
            }
        elif isinstance(block, Text):
            parts = [{"type": "output_text", "text": block.text, "annotations": []}]
            yield {**item, "type": "message", "role": "assistant", "content": parts if item else block.text}
        elif item:
            yield item
        elif endpoint.model.replay == "all":
            yield {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": block.text}]}


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    output_index: int | None = None
    item_id: str | None = None
    summary_index: int = 0
    delta: Any = None
    item: Json | None = None
    response: Json | None = None
    error: Any = None
    code: Any = None
    message: Any = None

    @property
    def names(self) -> list[object]:
        """What its item goes by. llama.cpp numbers none, and ends them all only after the last has begun."""
        if self.output_index is not None:
            return [self.output_index]
        item = self.item or {}
        return [name for name in (self.item_id, item.get("id"), item.get("call_id")) if name] or [None]


_DECODER = msgspec.json.Decoder(_Event)


class ResponsesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[object, Block] = {}

    def read(self, event: bytes) -> bool:
        said = decode(_DECODER, event)
        if said.type in _DELTAS:
            if (block := self._items.get(said.names[0])) and isinstance(said.delta, str):
                block.parts.append(said.delta)
        elif said.error or said.type == "error":
            raise failure(None, said.error or {"code": said.code, "message": said.message})
        elif said.type == "response.reasoning_summary_part.added":
            if said.summary_index and (block := self._items.get(said.names[0])):
                block.parts.append("\n\n")
        elif said.type == "response.output_item.added":
            self._start(said.names, said.item or {})
        elif said.type == "response.output_item.done":
            self._done(said.names, said.item or {})
        elif said.type in ("response.completed", "response.incomplete", "response.failed"):
            self._finish(said.type, said.response or {})
        return said.type not in ("keepalive", "ping")

    def _start(self, names: list[object], item: Json) -> None:
        match item.get("type"):
            case "message":
                block = Block("text")
            case "reasoning":
                block = Block("reasoning")
            case "function_call":
                block = Block("call", id=item.get("call_id") or "", name=item.get("name") or "")
            case _:
                return
        self._items |= dict.fromkeys(names, self.begin(block))

    def _done(self, names: list[object], item: Json) -> None:
        if not any(name in self._items for name in names):
            self._start(names, item)
        if not (found := [self._items.pop(name) for name in names if name in self._items]):
            return
        block = found[0]
        if block.kind == "call":
            block.id, block.name = block.id or item.get("call_id") or "", block.name or item.get("name") or ""
            block.parts = [item["arguments"]] if item.get("arguments") else block.parts
        elif not block.parts:
            parts = item.get("content") or item.get("summary") or ()
            block.parts = [part.get("text") or part.get("refusal") or "" for part in parts]
        kept = item if block.kind == "reasoning" else {key: item.get(key) for key in ("id", "phase", "status")}
        block.replay["item"] = {key: value for key, value in kept.items() if value is not None}

    def _finish(self, kind: str, response: Json) -> None:
        if kind == "response.failed":
            raise failure(None, response.get("error") or "the response failed")
        if (response.get("incomplete_details") or {}).get("reason") == "content_filter":
            raise declined()
        if not self.blocks:  # Some gateways send the items only here.
            for index, item in enumerate(response.get("output") or ()):
                self._done([index], item)
        if usage := response.get("usage"):
            self.usage = _usage(usage)
        self.truncated = kind == "response.incomplete" or response.get("status") == "incomplete"
        self.whole = self.over = True


def _usage(usage: Json) -> Usage:
    details = usage.get("input_tokens_details") or {}
    read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
    return Usage(
        input=max((usage.get("input_tokens") or 0) - read - written, 0),
        cache_read=read,
        cache_write=written,
        output=usage.get("output_tokens") or 0,
        reasoning=(usage.get("output_tokens_details") or {}).get("reasoning_tokens") or 0,
    )


def apply(ctx: Context) -> None:
    ctx[LLM].adapt(ctx, "responses", ctx[TRANSPORT].adapter(Format(opening, entries, ResponsesReader)))
