"""A session as a document, drawn from the transcript fold. This blocks."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from typing import Any, Literal

import msgspec

from dsh.core.llm import Image, text_of
from dsh.core.session import Journal, Store
from dsh.core.session.events import Notice
from dsh.core.ui import DiffCard, counted, plain, printable
from dsh.core.ui import transcript as fold
from dsh.features.library import Entry, Format


class Part(msgspec.Struct):
    """Text that is shown as it is."""

    text: str
    is_diff: bool = False


class Block(msgspec.Struct):
    kind: Literal["prompt", "reply", "call", "note"]
    text: str
    #: A call's tool.
    name: str = ""
    failed: bool = False
    reasoning: str = ""
    parts: list[Part] = []
    images: list[Image] = []


def export(store: Store, entry: Entry, format: Format, mask: Callable[[str], str]) -> str:
    def safe(value: Any) -> Any:
        """Keys are masked before rendering, which would escape them or split them up."""
        if isinstance(value, str):
            return mask(printable(mask(value)))
        if isinstance(value, list):
            return list(map(safe, value))
        return {key: safe(item) for key, item in value.items()} if isinstance(value, dict) else value

    with closing(store.open(entry.id, write=False)) as journal:
        blocks = [block for item in _items(journal) if (block := _block(item))]
        blocks = msgspec.convert(safe(msgspec.to_builtins(blocks)), list[Block])
        started = datetime.fromtimestamp(entry.created / 1000).astimezone().strftime("%Y-%m-%d %H:%M %Z")
        facts = safe([started, entry.workspace, counted(entry.turns, "turn"), entry.id])
        title = entry.title or f"Session {entry.id}"
        if format == "markdown":
            return "\n\n".join([f"# {_escaped(title)}", _escaped(" · ".join(facts)), *_markdown(blocks)]) + "\n"
        from dsh.features.library.page import page

        return page(title, facts, blocks, journal.attachment)


def _items(journal: Journal) -> list[fold.Item]:
    transcript = fold.Transcript()
    items: dict[fold.Item, None] = {}
    for event in journal.read():
        with suppress(ValueError, msgspec.DecodeError):  # One unreadable event must not cost the rest.
            if item := transcript.apply(event):
                items[item] = None
    return [*items, *(fold.NoticeItem(len(journal), 0, Notice(repair)) for repair in journal.repairs)]


def _block(item: fold.Item) -> Block | None:
    match item:
        case fold.PromptItem(message=message) if message.source.kind not in ("fact", "plugin"):
            images = [block for block in message.content if isinstance(block, Image)]
            return Block("prompt", text_of(message.content), images=images)
        case fold.ReplyItem() if item.text.strip() or item.reasoning.strip():
            return Block("reply", item.text.strip(), reasoning=item.reasoning.strip())
        case fold.CallItem():
            return _call(item)
        case fold.CommandItem(output=output):
            parts = [Part(output.text), *(Part(plain(card), isinstance(card, DiffCard)) for card in output.cards)]
            name, _, rest = item.line.partition(" ")
            return Block("call", rest, name, output.failed, parts=[part for part in parts if part.text])
        case fold.NoticeItem(notice=notice):
            return Block("note", notice.text)
        case fold.EndItem(reason=reason) if reason.kind != "completed":
            return Block("note", f"The turn ended: {reason.kind}. {reason.message}".strip())
    return None


def _call(item: fold.CallItem) -> Block:
    card, content = (item.result.card, item.result.message.content) if item.result else (None, [])
    part = Part(card.diff, is_diff=True) if isinstance(card, DiffCard) else Part(item.output)
    images = [block for block in content if isinstance(block, Image)]
    parts = [part] if part.text else []
    return Block("call", item.view.subject, item.call.name, item.failed, parts=parts, images=images)


def _markdown(blocks: list[Block]) -> Iterator[str]:
    speaker = ""
    for block in blocks:
        is_command = block.name.startswith("/")
        now = "User" if block.kind == "prompt" or is_command else speaker if block.kind == "note" else "Agent"
        if now != speaker:
            speaker = now
            yield f"## {speaker}"
        if block.kind == "call":
            is_short = "\n" not in block.text and "`" not in block.text
            subject = f" `{block.text}`" if is_short and block.text else ""
            yield f"**{_escaped(block.name)}**{subject}{' (failed)' if block.failed else ''}"
            if not is_short:
                yield _fenced(Part(block.text))
            yield from map(_fenced, block.parts)
        elif block.kind == "note":
            yield f"> {_escaped(block.text)}"
        elif block.text:
            # A reply that was cut off inside code would turn all that follows into code.
            ends_in_code = len(re.findall(r"^```", block.text, re.MULTILINE)) % 2
            yield f"{block.text}\n```" if ends_in_code else block.text
        yield from (f"*(an image, {image.width}×{image.height})*" for image in block.images)


def _fenced(part: Part) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
    return f"{fence}{'diff' if part.is_diff else ''}\n{part.text.rstrip()}\n{fence}"


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>]", r"\\\g<0>", " ".join(text.split()))
