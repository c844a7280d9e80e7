"""The adapter for Chat Completions, in the dialects of DeepSeek, OpenRouter, Gemini and local servers."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec

from cordis import Context
from dsh.core.data import Json
from dsh.core.llm import (
    LLM,
    AssistantMessage,
    Content,
    Endpoint,
    Image,
    Message,
    ModelError,
    Reasoning,
    Request,
    Text,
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

#: What Gemini takes in place of the signature of a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def opening(endpoint: Endpoint, request: Request) -> Opening:
    header, effort = request.header, endpoint.model.effort(request.header.model.effort)
    fields: Json = {"model": header.model.model, "stream": True, "stream_options": {"include_usage": True}}
    if endpoint.model.thinking == "switch":
        fields["thinking"] = {"type": "disabled" if effort == "none" else "enabled"}
    if effort and not (effort == "none" and "thinking" in fields):
        fields["reasoning_effort"] = effort
    if endpoint.model.cache_control:
        fields["cache_control"] = {"type": "ephemeral"}
    if header.tools:
        fields["tools"] = [{"type": "function", "function": tool} for tool in header.tools]
    return Opening(
        join(endpoint.base_url, "/chat/completions", bare="/v1"),
        fields,
        "messages",
        endpoint.provider.limit_field or "max_tokens",
        preamble=[{"role": "system", "content": header.system}] if header.system else [],
    )


def entries(endpoint: Endpoint, messages: Sequence[Message], base64: Base64) -> Iterator[Json]:
    for _, run in groupby(messages, type):
        # A tool's message holds only text, so its images follow the step's last result. And the user's messages
        # in a row become one, since the templates of Gemma and Mistral models refuse two.
        from_user: list[Content] = []
        for message in run:
            match message:
                case UserMessage():
                    from_user += message.content
                case AssistantMessage():
                    yield _said(message, endpoint)
                case ToolMessage():
                    if found := [block for block in message.content if isinstance(block, Image)]:
                        from_user += [Text(f"From the result of call {message.call_id}:"), *found]
                    text = text_of(message.content) or "The image follows."
                    yield {"role": "tool", "tool_call_id": message.call_id, "content": text}
        if from_user:
            yield {"role": "user", "content": _content(from_user, base64)}


def _content(content: list[Content], base64: Base64) -> str | list[Json]:
    if all(isinstance(block, Text) for block in content):
        return "\n\n".join(block.text for block in content if isinstance(block, Text))
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image_url", "image_url": {"url": f"data:{block.media_type};base64,{base64(block)}"}}
        for block in content
    ]


def _said(message: AssistantMessage, endpoint: Endpoint) -> Json:
    entry: Json = {"role": "assistant", "content": text_of(message.content)}
    for block in message.content:
        if isinstance(block, Reasoning):
            replay = block.replay or {}
            field = replay.get("field", "reasoning_content")
            entry[field] = entry.get(field, "") + block.text
            if "details" in replay:
                entry["reasoning_details"] = replay["details"]
    for call in message.calls:
        sent = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        extra = {"extra_content": call.replay["extra"]} if "extra" in (call.replay or ()) else {}
        entry.setdefault("tool_calls", []).append(sent | extra)
    if message.calls and endpoint.model.replay == "signed":
        entry["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
    return entry


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: str | Json | None = None


class _CallDelta(msgspec.Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(msgspec.Struct, gc=False):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None
    error: Any = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Json | None = None
    error: Any = None


_DECODER = msgspec.json.Decoder(_Chunk)


class ChatReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._reasoning = self.begin(Block("reasoning"))
        self._text = self.begin(Block("text"))
        self._latest_at: dict[int | None, Block] = {}
        self._named: dict[tuple[int | None, str], Block] = {}

    def read(self, event: bytes) -> bool:
        chunk = decode(_DECODER, event)
        if chunk.error:
            raise failure(None, chunk.error)
        if chunk.usage:
            self.usage = _usage(chunk.usage)
        if not chunk.choices:
            return False
        choice = chunk.choices[0]
        if choice.error:
            raise failure(None, choice.error)
        if delta := choice.delta:
            if text := delta.content or delta.refusal:
                self._text.parts += [text] if isinstance(text, str) else [part.get("text", "") for part in text]
            if delta.reasoning_content or delta.reasoning or delta.reasoning_details:
                self._reason(delta)
            for call in delta.tool_calls or ():
                self._call(call)
        if choice.finish_reason:
            self._finish(choice.finish_reason)
        return True

    def _reason(self, delta: _Delta) -> None:
        block = self._reasoning
        block.parts.append(delta.reasoning_content or delta.reasoning or "")
        if not delta.reasoning_content:
            block.replay["field"] = "reasoning"
        for detail in delta.reasoning_details or ():
            _add_detail(block.replay.setdefault("details", []), detail)

    def _call(self, delta: _CallDelta) -> None:
        function = delta.function or _Function()
        arguments = function.arguments or ""
        if not isinstance(arguments, str):
            arguments = msgspec.json.encode(arguments).decode()
        call = self._named.get((delta.index, delta.id or "")) or self._latest_at.get(delta.index)
        if call is None or (delta.id and call.id and delta.id != call.id) or _follows(call, function.name, arguments):
            call = self.begin(Block("call"))
        call.id = call.id or delta.id or ""
        call.name = call.name or function.name or ""
        call.parts.append(arguments)
        if delta.extra_content:
            call.replay["extra"] = delta.extra_content
        self._latest_at[delta.index] = self._latest_at[None] = call
        if call.id:
            self._named[delta.index, call.id] = call

    def _finish(self, said: str) -> None:
        reason, _, detail = said.partition(": ")  # Gemini adds its own name for it.
        if reason == "content_filter":
            raise declined(detail)
        if reason == "function_call_filter":
            raise ModelError("unusable", f"the model wrote a call that the server could not read ({detail or reason})")
        if reason in ("insufficient_system_resource", "aborted", "abort", "error", "network_error"):
            raise ModelError("server", f"the server broke off the reply ({reason})")
        self.whole = True
        self.truncated |= reason in ("length", "model_length")


def _follows(call: Block, name: str | None, arguments: str) -> bool:
    """Whether this is another call, from a server that sends calls whole with nothing to tell them apart."""
    if not (name and call.name and arguments.startswith("{")):
        return False
    try:
        msgspec.json.decode("".join(call.parts))
    except (ValueError, msgspec.DecodeError):
        return False
    return True


def _add_detail(details: list[Json], piece: Json) -> None:
    """OpenRouter streams one detail in pieces, and wants it back whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    last = details[-1] if details else {}
    if key and all(last.get(same) == piece.get(same) for same in ("type", "index")):
        text = (last.get(key) or "") + (piece.get(key) or "")
        last |= {name: value for name, value in piece.items() if value} | {key: text}
    else:
        details.append(piece)


def _usage(usage: Json) -> Usage:
    prompt = usage.get("prompt_tokens_details") or {}
    read = prompt.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0
    written = prompt.get("cache_write_tokens") or 0
    given, output = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    # Gemini bills reasoning as output, and counts it only in the total.
    unlisted = max((usage.get("total_tokens") or 0) - given - output, 0) if given else 0
    return Usage(
        input=max(given - read - written, 0),
        cache_read=read,
        cache_write=written,
        output=output + unlisted,
        reasoning=(usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or unlisted,
    )


def apply(ctx: Context) -> None:
    ctx[LLM].adapt(ctx, "chat", ctx[TRANSPORT].adapter(Format(opening, entries, ChatReader)))
