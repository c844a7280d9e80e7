"""Cards and calls in the protocol's shapes. Clients draw text as Markdown, so what is not Markdown is fenced."""

import posixpath
import re

from dsh.core.data import Json
from dsh.core.ui import Card, DiffCard, ListCard, TextCard, plain, printable
from dsh.core.ui.transcript import CallItem

#: Characters of a call's output that a client gets.
MAX_OUTPUT = 30_000

_STATUS = {"running": "in_progress", "waiting": "pending", "completed": "completed", "error": "failed"}
_HUNK = re.compile(r"^@@ -(\d+)\S* \+(\d+).*\n", re.MULTILINE)


def fenced(text: str) -> str:
    text = printable(text).rstrip()
    fence = max(re.findall("`+", text), key=len) + "`" if "```" in text else "```"
    return f"{fence}\n{text}\n{fence}"


def markdown(card: Card) -> str:
    return card.text if isinstance(card, TextCard) and card.markdown else fenced(plain(card))


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_content(text: str) -> Json:
    return {"type": "content", "content": text_block(text)}


def card_content(card: Card, cwd: str) -> list[Json]:
    """A diff becomes the text before and after, for each hunk."""
    if not isinstance(card, DiffCard):
        return [text_content(markdown(card))]
    path, parts = posixpath.join(cwd, card.path), _HUNK.split(card.diff)
    content = [
        {"type": "diff", "path": path, "oldText": _side(hunk, "-") if old != "0" else None, "newText": _side(hunk, "+")}
        for old, hunk in zip(parts[1::3], parts[3::3], strict=True)
    ]
    return content + [text_content("More changes are not shown.")] * ("\n\\ More changes" in card.diff)


def describe_call(item: CallItem, cwd: str) -> Json:
    view, card = item.view, item.result.card if item.result else None
    subject = printable(view.subject)
    hunk = _HUNK.search(card.diff) if isinstance(card, DiffCard) else None
    line = {"line": int(hunk[2])} if hunk else {}
    call: Json = {
        "toolCallId": item.call.id,
        "title": subject if view.kind == "execute" and subject else f"{item.call.name} {subject}".strip(),
        "kind": view.kind,
        "status": "failed" if item.failed else _STATUS[item.status],
        "locations": [{"path": posixpath.join(cwd, path), **line} for path in view.paths],
    }
    if card and item.status == "completed" and isinstance(card, DiffCard | TextCard | ListCard):
        call["content"] = card_content(card, cwd)
    elif item.result:
        output = item.output
        call["content"] = [text_content(fenced(output[:MAX_OUTPUT] + "\n[cut]" * (len(output) > MAX_OUTPUT)))]
    return call


def _side(hunk: str, sign: str) -> str:
    return "".join(f"{line[1:]}\n" for line in hunk.split("\n") if line[:1] in (" ", sign))
