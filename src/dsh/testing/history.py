"""A request's history, read from any wire format and judged as a strict provider would."""

import json
from collections.abc import Container
from typing import Any

from dsh.core.data import Json
from dsh.testing.script import Message


def read_history(body: Json) -> list[Message]:
    history: list[Message] = []

    def latest(role: str, *, continues: bool) -> Message:
        if not continues:
            history.append(Message(role))
        return history[-1]

    for entry in body["input"] if "input" in body else body["messages"]:
        if entry.get("role") == "tool" or entry.get("type") in ("function_call_output", "custom_tool_call_output"):
            message = latest("user", continues=bool(history and history[-1].results))
            call_id = entry.get("tool_call_id") or entry["call_id"]
            message.results[call_id] = _read_content(message, entry.get("content") or entry.get("output"))
        elif "input" in body and entry.get("role") in (None, "assistant"):
            # In the Responses format, one reply is several items.
            _read_item(latest("assistant", continues=bool(history and history[-1].role == "assistant")), entry)
        else:
            _read_message(latest(entry["role"], continues=False), entry)
    return history


def _read_message(message: Message, entry: Json) -> None:
    message.reasoning = entry.get("reasoning_content") or entry.get("reasoning") or ""
    message.text = _read_content(message, entry.get("content"))
    for call in entry.get("tool_calls") or ():
        message.calls.append(call["id"])
        message.arguments.append(_parsed(call["function"]["arguments"]))


def _read_item(message: Message, item: Json) -> None:
    if item.get("type") in ("function_call", "custom_tool_call"):
        message.calls.append(item["call_id"])
        message.arguments.append({"input": item["input"]} if "input" in item else _parsed(item["arguments"]))
    elif item.get("type") == "reasoning":
        message.reasoning += "".join(part["text"] for part in [*item["summary"], *item.get("content", ())])
    else:
        message.text += _read_content(message, item["content"])


def _read_content(message: Message, content: Any) -> str:
    """Give the text, and note all else on `message`."""
    if not isinstance(content, list):
        return content or ""
    for block in content:
        match block["type"]:
            case "tool_use":
                message.calls.append(block["id"])
                message.arguments.append(block["input"])
            case "tool_result":
                message.results[block["tool_use_id"]] = _read_content(message, block.get("content"))
            case "thinking":
                message.reasoning += block["thinking"]
            case "image":
                message.images.append(block["source"]["data"])
            case "image_url":
                message.images.append(block["image_url"]["url"].partition(",")[2])
            case "input_image":
                message.images.append(block["image_url"].partition(",")[2])
    return "\n".join(block["text"] for block in content if "text" in block)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return None


def refusal(history: list[Message], reasoned: Container[str]) -> str | None:
    """Why a provider would answer 400. `reasoned` holds the calls that it made after reasoning."""
    owed: set[str] = set()
    seen: set[str] = set()
    for number, message in enumerate(history):
        if set(message.results) != owed:
            return f"messages.{number}: tool calls and results do not pair: {sorted(owed ^ set(message.results))}"
        owed = set(message.calls)
        if len(owed) < len(message.calls) or owed & seen or "" in owed:
            return f"messages.{number}: each tool call needs an id of its own"
        seen |= owed
        if not all(isinstance(arguments, dict) for arguments in message.arguments):
            return f"messages.{number}: tool arguments must be a JSON object"
        if not message.reasoning and any(call in reasoned for call in owed):
            return f"messages.{number}: the reasoning of a tool-calling message must be passed back"
        if message.role == "assistant" and not (message.text.strip() or owed):
            return f"messages.{number}: an assistant message is empty"
    if owed:
        return f"tool calls have no results: {sorted(owed)}"
    return "the conversation must end with a user message" if history and history[-1].role == "assistant" else None
