"""What the index takes from a log."""

import json
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from dsh.core.data import clean
from dsh.core.llm import text_of
from dsh.core.session import Event, Journal
from dsh.core.session.events import ASSISTANT_MESSAGE, TOOL_RESULT, USER_MESSAGE, WORKING_DIRECTORY
from dsh.core.ui import printable

MAX_TITLE = 100


def flattened(text: str) -> str:
    return " ".join(printable(clean(text)).split())


def first_prompt(journal: Journal) -> str:
    """Whole words of it, since a key that is cut in two could no longer be masked."""
    prompts = (_text(event, journal) for event in journal.read([USER_MESSAGE.name]))
    prompt = flattened(next(filter(str.strip, prompts), "")[:2000])
    end = prompt.find(" ", MAX_TITLE)
    return prompt[: end + 2] if end > 0 else prompt


def as_title(prompt: str) -> str:
    return prompt if len(prompt) <= MAX_TITLE else prompt[: MAX_TITLE - 1].rstrip() + "…"


def workspace_of(journal: Journal) -> str:
    for event in journal.read([WORKING_DIRECTORY.name], journal.last_seq(WORKING_DIRECTORY.name)):
        with suppress(ValueError, msgspec.DecodeError):
            return WORKING_DIRECTORY.read(event).cwd
    return journal.header.cwd


def texts(journal: Journal, since: int) -> Iterator[tuple[int, str]]:
    """Prompts, replies, calls and results, each with its `seq`. What plugins add to every session is left out."""
    for event in journal.read([USER_MESSAGE.name, ASSISTANT_MESSAGE.name, TOOL_RESULT.name], since):
        if text := _text(event, journal):
            yield event.seq, text.replace("\0", " ") + "  "  # So that each character starts a trigram.


def _text(event: Event, journal: Journal) -> str:
    with suppress(ValueError, msgspec.DecodeError):
        if (prompt := USER_MESSAGE.match(event)) and not prompt.replaces:
            kind = prompt.message.source.kind
            is_prompt = kind == "human" or (journal.header.parent and kind not in ("fact", "plugin"))
            return text_of(prompt.message.content) if is_prompt else ""
        if (reply := ASSISTANT_MESSAGE.match(event)) and not reply.replaces:
            calls = (_arguments(call.arguments) for call in reply.message.calls)
            return "\n".join([text_of(reply.message.content), *calls]).strip()
        if (result := TOOL_RESULT.match(event)) and not result.replaces:
            return text_of(result.message.content)
    return ""


def _arguments(raw: str) -> str:
    """Decoded, or text that the model wrote as escapes would not be found."""
    try:
        return str(clean("\n".join(map(str, json.loads(raw, strict=False).values()))))
    except (ValueError, AttributeError, RecursionError):
        return raw
