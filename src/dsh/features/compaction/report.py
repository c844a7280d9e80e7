"""What people are told about the window."""

from collections import Counter

from dsh.core.commands import Output
from dsh.core.data import encode
from dsh.core.llm import AssistantMessage, Message, ToolMessage
from dsh.core.llm.requests import BYTES_PER_TOKEN
from dsh.core.session import Session
from dsh.core.session.events import REQUEST_HEADER
from dsh.core.ui import TableCard, counted
from dsh.features.compaction import Ended, Fill
from dsh.features.compaction.meter import estimate


def breakdown(session: Session, tokens: int) -> dict[str, int]:
    """`tokens`, shared out in proportion to the estimates, the largest part first."""
    parts = Counter[str]()
    if header := session.last(REQUEST_HEADER):
        parts["System prompt"] = len(header.system.encode()) // BYTES_PER_TOKEN
        parts["Tool descriptions"] = len(encode(header.tools)) // BYTES_PER_TOKEN
    for message in session.surface.messages:
        parts[_label(message)] += estimate([message])
    return {label: size * tokens // parts.total() for label, size in parts.most_common() if size}


def _label(message: Message) -> str:
    if isinstance(message, ToolMessage):
        return "Tool results"
    if isinstance(message, AssistantMessage):
        return "Replies and calls"
    labels = {"human": "Your messages", "compaction": "Summary", "fact": message.source.name.capitalize()}
    return labels.get(message.source.kind, "Messages from plugins")


def context(fill: Fill, parts: dict[str, int], threshold: float) -> Output:
    rows = [[label, f"{size:,}", f"{size / fill.window:.1%}"] for label, size in parts.items()]
    text = f"About {fill.tokens:,} of {fill.window:,} tokens ({fill.share:.0%}). Compaction starts at {threshold:.0%}."
    return Output(text, [TableCard(["Part", "Tokens", "Of the window"], rows)] if rows else [])


def outcome(before: int, ended: Ended) -> str:
    counts = (("shortened", ended.pruned, "tool result"), ("summarised", ended.summarised, "message"))
    done = " and ".join(f"{verb} {counted(count, noun)}" for verb, count, noun in counts if count)
    sentences = [
        done and f"Compacted from about {before:,} to {ended.tokens:,} tokens: {done}. The log keeps the originals.",
        ended.error and f"The summary failed, and replaced nothing. {ended.error}",
    ]
    return " ".join(filter(None, sentences)) or "There is nothing to compact yet."
