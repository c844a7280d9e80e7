"""A step as the events of each wire format. Half of every prompt is reported as read from the cache."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from dsh.core.data import Json, new_id
from dsh.testing.script import Step

#: Takes a step, its calls' ids and the prompt's tokens.
Stream = Callable[[Step, list[str], int], Iterator[str]]


def data(value: Json) -> str:
    # A lone surrogate cannot be UTF-8, so it goes as an escape.
    return f"data: {json.dumps(value, ensure_ascii=False)}\n\n".encode(errors="backslashreplace").decode()


def _event(kind: str, **fields: Any) -> str:
    return f"event: {kind}\n{data({'type': kind, **fields})}"


def _pieces(text: str, step: Step) -> Iterator[str]:
    return (text[at : at + step.piece] for at in range(0, len(text), step.piece))


def _calls(step: Step, ids: list[str]) -> Iterator[tuple[str, str, str]]:
    for call_id, (name, arguments) in zip(ids, step.calls, strict=True):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        yield call_id, name, text.encode(errors="backslashreplace").decode()


def _output_tokens(step: Step) -> int:
    return len(step.text + step.reasoning) // 4 + 1


def messages(step: Step, ids: list[str], tokens: int) -> Iterator[str]:
    usage = {"input_tokens": tokens - tokens // 2, "cache_read_input_tokens": tokens // 2, "output_tokens": 0}
    head = {
        "id": f"msg_{new_id()}",
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    }
    yield _event("message_start", message=head)
    blocks: list[tuple[Json, str, str, str]] = []
    if step.reasoning:
        thinking = {"type": "thinking", "thinking": "", "signature": ""}
        blocks.append((thinking, "thinking_delta", "thinking", step.reasoning))
    if step.text:
        blocks.append(({"type": "text", "text": ""}, "text_delta", "text", step.text))
    for call_id, name, arguments in _calls(step, ids):
        use: Json = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        blocks.append((use, "input_json_delta", "partial_json", arguments))
    for index, (start, kind, key, whole) in enumerate(blocks):
        yield _event("content_block_start", index=index, content_block=start)
        for piece in _pieces(whole, step):
            yield _event("content_block_delta", index=index, delta={"type": kind, key: piece})
        if key == "thinking":
            yield _event("content_block_delta", index=index, delta={"type": "signature_delta", "signature": "signed"})
        yield _event("content_block_stop", index=index)
    stop = "max_tokens" if step.truncated else "tool_use" if step.calls else "end_turn"
    yield _event("message_delta", delta={"stop_reason": stop}, usage={"output_tokens": _output_tokens(step)})
    yield _event("message_stop")


def chat(step: Step, ids: list[str], tokens: int) -> Iterator[str]:
    def chunk(delta: Json, finish: str | None = None, **more: Any) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        head = {"id": "chat", "object": "chat.completion.chunk", "created": 0, "model": "scripted"}
        return data({**head, "choices": [choice], **more})

    yield ": keep-alive\n\n"
    yield chunk({"role": "assistant", "content": None})
    yield from (chunk({"reasoning_content": piece}) for piece in _pieces(step.reasoning, step))
    yield from (chunk({"content": piece}) for piece in _pieces(step.text, step))
    for index, (call_id, name, arguments) in enumerate(_calls(step, ids)):
        start = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        yield chunk({"tool_calls": [start]})
        for piece in _pieces(arguments, step):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    usage = {
        "prompt_tokens": tokens,
        "prompt_tokens_details": {"cached_tokens": tokens // 2},
        "completion_tokens": _output_tokens(step),
        "completion_tokens_details": {"reasoning_tokens": len(step.reasoning) // 4},
        "total_tokens": tokens + _output_tokens(step),
    }
    yield chunk({}, "length" if step.truncated else "tool_calls" if step.calls else "stop", usage=usage)
    yield "data: [DONE]\n\n"


def responses(step: Step, ids: list[str], tokens: int) -> Iterator[str]:
    for number, (kind, fields) in enumerate(_response_events(step, ids, tokens)):
        yield _event(f"response.{kind}", sequence_number=number, **fields)


def _response_events(step: Step, ids: list[str], tokens: int) -> Iterator[tuple[str, Json]]:
    head: Json = {"id": "resp", "object": "response", "created_at": 0, "model": "scripted", "output": []}
    head |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    yield "created", {"response": head | {"status": "in_progress"}}
    output: list[Json] = []
    for index, (item, kind, whole) in enumerate(_items(step, ids)):
        item["id"] = f"item_{tokens}_{index}"
        place = {"output_index": index, "item_id": item["id"]}
        yield "output_item.added", {"output_index": index, "item": item}
        gained: Json = {"arguments": whole}
        if item["type"] == "reasoning":
            place["summary_index"], part = 0, {"type": "summary_text", "text": ""}
            yield "reasoning_summary_part.added", place | {"part": part}
            gained = {"summary": [part | {"text": whole}], "encrypted_content": "sealed"}
        elif item["type"] == "message":
            place["content_index"], text = 0, {"type": "output_text", "text": "", "annotations": []}
            yield "content_part.added", place | {"part": text}
            place["logprobs"], gained = [], {"content": [text | {"text": whole}], "status": "completed"}
        yield from ((f"{kind}.delta", place | {"delta": piece}) for piece in _pieces(whole, step))
        output.append(item | gained)
        yield "output_item.done", {"output_index": index, "item": output[-1]}
    usage = {
        "input_tokens": tokens,
        "input_tokens_details": {"cached_tokens": tokens // 2, "cache_write_tokens": 0},
        "output_tokens": _output_tokens(step),
        "output_tokens_details": {"reasoning_tokens": len(step.reasoning) // 4},
        "total_tokens": tokens + _output_tokens(step),
    }
    status, details = ("incomplete", {"reason": "max_output_tokens"}) if step.truncated else ("completed", None)
    yield (
        status,
        {"response": head | {"status": status, "incomplete_details": details, "output": output, "usage": usage}},
    )


def _items(step: Step, ids: list[str]) -> Iterator[tuple[Json, str, str]]:
    """Each item as it begins, the kind of its deltas, and their text."""
    if step.reasoning:
        yield {"type": "reasoning", "summary": []}, "reasoning_summary_text", step.reasoning
    if step.text:
        phase = "commentary" if step.calls else "final_answer"
        start = {"type": "message", "role": "assistant", "phase": phase, "status": "in_progress", "content": []}
        yield start, "output_text", step.text
    for call_id, name, arguments in _calls(step, ids):
        call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": ""}
        yield call, "function_call_arguments", arguments


#: By the end of the request's path.
STREAMS: dict[str, Stream] = {"/messages": messages, "/chat/completions": chat, "/responses": responses}
