"""Draws a session's transcript as `session/update` notifications."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from dsh.apps.acp.cards import MAX_OUTPUT, describe_call, fenced, markdown, text_block, text_content
from dsh.core.data import Json
from dsh.core.llm import HUMAN, Text
from dsh.core.session import Event, Session
from dsh.core.session.events import ASSISTANT_CHUNK
from dsh.core.tools import Progress
from dsh.core.ui.transcript import (
    FOLDS,
    CallItem,
    CommandItem,
    Item,
    NoticeItem,
    PromptItem,
    ReplyItem,
    RetryItem,
    Transcript,
)
from dsh.features.todo import TODO_WRITE

#: Each update holds all of a call's live output, so they are spaced out.
_LIVE_SECONDS = 0.1
#: The events that a replay needs. A message holds all of its chunks.
REPLAYED = {*FOLDS, TODO_WRITE.name} - {ASSISTANT_CHUNK.name}


class Drawing:
    def __init__(self, session: Session, send: Callable[[str, Json], None]) -> None:
        #: The calls that the client shows as under way.
        self.calls: dict[str, CallItem] = {}
        self._session = session
        self._send = send
        self._transcript = Transcript()
        self._attempt = (-1, 0)
        self._sent = {"thought": "", "message": ""}
        self._output: dict[str, str] = {}
        self._due: set[str] = set()

    def draw(self, event: Event, *, replaying: bool = False) -> Item | None:
        """A replay has the user's side too, and only the last state of each reply and call."""
        match item := self._transcript.apply(event):
            case CallItem():
                if item.result or not replaying:
                    self._call(item)
            case ReplyItem():
                self._reply(item)
            case None if written := TODO_WRITE.match(event):
                plan = [{"content": it.content, "status": it.status, "priority": "medium"} for it in written.todos]
                self._send("plan", {"entries": plan})
            case PromptItem(message=message) if replaying and message.source == HUMAN:
                for block in message.content:
                    self._chunk("user_message", block.text if isinstance(block, Text) else "[image]")
            case CommandItem(line=line, output=output):
                if replaying:
                    self._chunk("user_message", line)
                text = fenced(output.text) if "\n" in output.text else output.text
                self.say("\n\n".join(filter(None, [text, *map(markdown, output.cards)])))
            case NoticeItem(notice=notice):
                self.say(f"> {notice.text}")
            case RetryItem(retry=retry) if not replaying:
                self.say(f"> {retry.message} Trying again in {retry.delay_ms / 1000:.1f} s.")
        return item

    def say(self, text: str) -> None:
        """Add a paragraph of dsh's own."""
        if text:
            self._chunk("agent_message", f"\n\n{text}\n\n")

    def show_progress(self, progress: Progress) -> None:
        if (key := progress.call.id) not in self.calls:
            return
        self._output[key] = (self._output.get(key, "") + progress.text)[-MAX_OUTPUT:]
        if key not in self._due:
            self._due.add(key)
            asyncio.get_running_loop().call_later(_LIVE_SECONDS, self._send_output, key)

    def _send_output(self, key: str) -> None:
        self._due.remove(key)
        if key in self._output:
            self._send("tool_call_update", {"toolCallId": key, "content": [text_content(fenced(self._output[key]))]})

    def _reply(self, item: ReplyItem) -> None:
        if (item.seq, item.attempt) != self._attempt:
            self._attempt, self._sent = (item.seq, item.attempt), {"thought": "", "message": ""}
        for kind, text in (("thought", item.reasoning), ("message", item.text)):
            sent, self._sent[kind] = self._sent[kind], text
            if len(text) > len(sent) and (item.status == "streaming" or text.startswith(sent)):
                self._chunk(f"agent_{kind}", text[len(sent) :])

    def _call(self, item: CallItem) -> None:
        key, call = item.call.id, describe_call(item, self._session.cwd)
        if key in self.calls:
            self._send("tool_call_update", call)
        else:
            with suppress(msgspec.DecodeError, ValueError, RecursionError):
                call["rawInput"] = msgspec.json.decode(item.call.arguments)
            self._send("tool_call", call)
        self.calls[key] = item
        if item.result:
            del self.calls[key]
            self._output.pop(key, None)

    def _chunk(self, kind: str, text: str) -> None:
        self._send(f"{kind}_chunk", {"content": text_block(text)})
