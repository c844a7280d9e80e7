"""The adapter for Anthropic Messages, which DeepSeek speaks too."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import urlsplit

import msgspec

from cordis import Context
from dsh.core.data import Json
from dsh.core.llm import (
    LLM,
    AssistantMessage,
    Content,
    Endpoint,
    Message,
    ModelChoice,
    ModelError,
    Request,
    Text,
    ToolCall,
    ToolMessage,
    Usage,
    UserMessage,
)
from dsh.core.llm.wire import TRANSPORT, Base64, Format, Opening
from dsh.core.llm.wire.failures import declined, failure
from dsh.core.llm.wire.reader import Block, Reader, decode
from dsh.core.network import join

inject = [LLM, TRANSPORT]

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}


def opening(endpoint: Endpoint, request: Request) -> Opening:
    header = request.header
    cached = {"cache_control": {"type": "ephemeral"}} if endpoint.model.cache_control else {}
    # The mark at the top level moves with the history by itself, so no message is ever encoded in a second way.
    fields: Json = {"model": header.model.model, "stream": True, **cached, **_thinking(endpoint, header.model)}
    if header.system:
        fields["system"] = [{"type": "text", "text": header.system, **cached}] if cached else header.system
    if header.tools:
        fields["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in header.tools
        ]
    headers = {"anthropic-version": "2023-06-01"}
    if "block_binding" in fields.get("thinking", ()):
        headers["anthropic-beta"] = "thinking-binding-controls-2026-08-01"
    url = messages_url(endpoint.base_url)
    least_limit = fields.get("thinking", {}).get("budget_tokens", 0) + 1
    return Opening(url, fields, "messages", "max_tokens", least_limit, "x-api-key", headers)


def messages_url(base_url: str) -> str:
    parts = urlsplit(base_url)
    path = parts.path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
    if parts.hostname == "api.deepseek.com" and not path:  # Its root speaks only the other formats.
        path = "/anthropic"
    return join(parts._replace(path=path).geturl(), "/v1/messages")


def _thinking(endpoint: Endpoint, choice: ModelChoice) -> Json:
    level = endpoint.model.effort(choice.effort)
    if level == "none":
        return {"thinking": {"type": "disabled"}}
    effort = {"output_config": {"effort": level}} if level else {}
    match endpoint.model.thinking:
        case "adaptive":
            # A signature is bound to all that came before it, which compaction or a new tool changes.
            binding = {"prefix_mismatch_behavior": "drop_block"}
            return {"thinking": {"type": "adaptive", "display": "summarized", "block_binding": binding}, **effort}
        case "switch":
            return {"thinking": {"type": "enabled"}, **effort}
        case "budget":
            limit = choice.max_tokens or endpoint.model.info.max_output
            budget = min(_BUDGETS.get(level, 32_000), limit // 2) if level else 0
            return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= 1024 else {}
    return effort


def entries(endpoint: Endpoint, messages: Sequence[Message], base64: Base64) -> Iterator[Json]:
    for _, run in groupby(messages, type):
        results: list[Json] = []
        for message in run:
            match message:
                case UserMessage():
                    yield {"role": "user", "content": _content(message.content, base64)}
                case AssistantMessage():
                    yield {"role": "assistant", "content": list(_said(message, endpoint))}
                case ToolMessage():
                    result = {"type": "tool_result", "tool_use_id": message.call_id}
                    flag = {"is_error": True} if message.is_error else {}
                    results.append({**result, "content": _content(message.content, base64), **flag})
        if results:
            yield {"role": "user", "content": results}


def _content(content: list[Content], base64: Base64) -> list[Json]:
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image", "source": {"type": "base64", "media_type": block.media_type, "data": base64(block)}}
        for block in content
    ]


def _said(message: AssistantMessage, endpoint: Endpoint) -> Iterator[Json]:
    for block in message.content:
        replay = block.replay or {}
        if isinstance(block, Text):
            yield {"type": "text", "text": block.text}
        elif isinstance(block, ToolCall):
            yield {"type": "tool_use", "id": block.id, "name": block.name, "input": msgspec.Raw(block.arguments)}
        elif "redacted" in replay:
            yield {"type": "redacted_thinking", "data": replay["redacted"]}
        elif "signature" in replay or endpoint.model.replay == "all":
            yield {"type": "thinking", "thinking": block.text, "signature": replay.get("signature", "")}


class _Delta(msgspec.Struct, gc=False):
    text: str | None = None
    thinking: str | None = None
    partial_json: str | None = None
    signature: str | None = None
    stop_reason: str | None = None
    stop_details: Json | None = None


class _Event(msgspec.Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: Any = None
    usage: Json | None = None
    error: Any = None


_DECODER = msgspec.json.Decoder(_Event)


class MessagesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[int, Block] = {}
        #: Arguments that came whole with the start of their call. Deltas, if any follow, replace them.
        self._inputs: dict[int, object] = {}
        self._counts: Json = {}

    def read(self, event: bytes) -> bool:
        said = decode(_DECODER, event)
        if said.type == "content_block_delta":
            if (delta := said.delta) and (block := self._open.get(said.index)):
                if text := delta.text or delta.thinking or delta.partial_json:
                    block.parts.append(text)
                elif delta.signature:
                    block.replay["signature"] = block.replay.get("signature", "") + delta.signature
        elif said.error or said.type == "error":
            raise failure(None, said.error or said.message)
        elif said.type == "content_block_start":
            self._start(said.index, said.content_block or {})
        elif said.type == "content_block_stop":
            if (block := self._open.pop(said.index, None)) and (whole := self._inputs.pop(said.index, None)):
                block.parts = block.parts or [msgspec.json.encode(whole).decode()]
        elif said.type == "message_start":
            self._count(said.message.get("usage") if isinstance(said.message, dict) else None)
        elif said.type == "message_delta":
            self._count(said.usage)
            self._stop(said.delta or _Delta())
        elif said.type == "message_stop":
            self.whole = self.over = True
        return said.type != "ping"

    def _start(self, index: int, start: Json) -> None:
        match start.get("type"):
            case "text":
                block = Block("text", [start.get("text") or ""])
            case "thinking":
                block = Block("reasoning", [start.get("thinking") or ""])
                if start.get("signature"):
                    block.replay["signature"] = start["signature"]
            case "redacted_thinking":
                block = Block("reasoning", replay={"redacted": start.get("data")})
            case "tool_use":
                block = Block("call", id=start.get("id") or "", name=start.get("name") or "")
                self._inputs[index] = start.get("input")
            case _:
                self._open.pop(index, None)
                return
        self._open[index] = self.begin(block)

    def _stop(self, delta: _Delta) -> None:
        if delta.stop_reason == "refusal":
            raise declined((delta.stop_details or {}).get("explanation"))
        if delta.stop_reason == "schema_enforcement_failed":
            raise ModelError("unusable", "the reply did not fit the schema that it had to follow")
        self.truncated |= delta.stop_reason in ("max_tokens", "model_context_window_exceeded")

    def _count(self, usage: Json | None) -> None:
        if not usage:
            return
        self._counts |= {name: value for name, value in usage.items() if value}
        count = self._counts.get
        self.usage = Usage(
            input=count("input_tokens", 0),
            cache_read=count("cache_read_input_tokens", 0),
            cache_write=count("cache_creation_input_tokens", 0),
            output=count("output_tokens", 0),
            reasoning=count("output_tokens_details", {}).get("thinking_tokens") or 0,
        )


def apply(ctx: Context) -> None:
    ctx[LLM].adapt(ctx, "messages", ctx[TRANSPORT].adapter(Format(opening, entries, MessagesReader)))
