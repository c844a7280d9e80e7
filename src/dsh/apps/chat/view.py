"""Follows one session: prints what is finished, and describes what is still under way."""

import time

from rich.console import Group, RenderableType

from dsh.apps.chat import items
from dsh.apps.chat.ink import Ink, Markdown, one_line, words
from dsh.core.agent import Agent, Lane
from dsh.core.llm import HUMAN, text_of
from dsh.core.session import Event, Logged
from dsh.core.session.events import TOOL_CALL, TURN_START
from dsh.core.tools import Progress
from dsh.core.ui.streaming import Blocks, Piece
from dsh.core.ui.transcript import CallItem, EndItem, Item, ReplyItem, RetryItem
from dsh.core.ui.window import window
from dsh.features.compaction import COMPACTION_END, COMPACTION_START
from dsh.features.subagents import Children
from dsh.features.todo import TODO_WRITE

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_REPLAYED_STEPS = 12
_LIVE_OUTPUT_LINES = 5
_LANES: dict[Lane, str] = {"next-step": "steering", "next-turn": "queued"}


class View:
    def __init__(self, ink: Ink, agent: Agent) -> None:
        self._ink, self._agent, self._session = ink, agent, agent.session
        self._blocks = Blocks()
        self._reply: ReplyItem | None = None
        #: The text of the reply that `_blocks` has had, and the attempt that it came from.
        self._fed, self._attempt = "", 1
        #: The open block and the width for which it was last drawn, and the lines that this gave.
        self._tail: tuple[tuple[Piece, int], list[str]] = (Piece(""), 0), []
        self._calls: dict[str, CallItem] = {}
        #: The end of what each running call has printed, by its id; and what each subagent does, by its id.
        self._doing: dict[str, str] = {}
        self._began = time.monotonic()
        self._retry_at = 0.0
        self._after_a_call = False
        #: The user's `/command` or `!command` that is running, and the end of its output.
        self._command = self._command_output = ""

        end = window(self._session, steps=_REPLAYED_STEPS, size=60_000)
        self._transcript = end.transcript
        if end.start and self._session.turn_number:
            ink.print(words(f"… for what came before: dsh sessions export {agent.id}", "dim"))
        for item in end.items:
            self._show(item)

    def on_event(self, logged: Logged) -> None:
        if logged.session is self._session:
            self._follow(logged.event)
        elif logged.session.header.parent == self._session.id and (call := TOOL_CALL.match(logged.event)):
            self._doing[logged.session.id] = f"{call.name} {call.view.subject}"

    def on_progress(self, progress: Progress) -> None:
        if (key := progress.call.id) in self._calls:
            self._doing[key] = (self._doing.get(key, "") + progress.text)[-4000:]

    def begin_command(self, line: str) -> None:
        self._command, self._command_output = line, ""
        if self._agent.status == "idle":
            self._began = time.monotonic()

    def end_command(self) -> None:
        self._command = self._command_output = ""

    def on_command_output(self, text: str) -> None:
        self._command_output = (self._command_output + text)[-4000:]

    @property
    def has_subagents(self) -> bool:
        return any(not child.reason for child in self._session.view(Children).by_id.values())

    def live(self, rows: int) -> list[str]:
        piece = self._blocks.open
        if (piece, self._ink.width) != self._tail[0]:
            self._tail = (piece, self._ink.width), self._ink.lines(Markdown(piece.text))
        tail, activity = self._tail[1], self._ink.lines(Group(*self._activity()))
        gap = [""] if tail and not piece.joined else []
        return [*gap, *tail, *([""] if activity else []), *activity][-rows:]

    def _follow(self, event: Event) -> None:
        if event.type == TURN_START.name:
            self._began = time.monotonic()
        elif item := self._transcript.apply(event):
            self._show(item)

    def _show(self, item: Item) -> None:
        match item:
            case ReplyItem():
                self._stream(item)
            case CallItem(result=None):
                self._calls[item.call.id] = item
            case CallItem():
                self._calls.pop(item.call.id, None)
                self._doing.pop(item.call.id, None)
            case RetryItem():
                self._close_reply()
                self._retry_at = (item.time + item.retry.delay_ms) / 1000
            case EndItem():
                self._close_reply()
                self._calls.clear()
                self._retry_at = 0
        if drawing := items.finished(item):
            is_call = isinstance(item, CallItem)
            self._ink.print(drawing, gap=not (is_call and self._after_a_call))
            self._after_a_call = is_call

    def _stream(self, reply: ReplyItem) -> None:
        was_rewritten = reply.status != "streaming" and not reply.text.startswith(self._fed.rstrip())
        if reply.attempt != self._attempt or was_rewritten:
            self._blocks, self._fed, self._attempt = Blocks(), "", reply.attempt
        for piece in self._blocks.feed(reply.text[len(self._fed) :]):
            self._print(piece)
        self._reply, self._fed = reply, reply.text
        if reply.status != "streaming":
            self._close_reply()

    def _close_reply(self) -> None:
        self._print(self._blocks.open)
        self._blocks, self._reply, self._fed = Blocks(), None, ""

    def _print(self, piece: Piece) -> None:
        if piece.text.strip():
            self._ink.print(Markdown(piece.text), gap=not piece.joined)
            self._after_a_call = False

    def _activity(self) -> list[RenderableType]:
        spinner = f"{_SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]} ", "cyan"
        rows: list[RenderableType] = []
        children = [child for child in self._session.view(Children).by_id.values() if not child.reason]
        for key, item in self._calls.items():
            if all(child.call_id != key for child in children):
                rows.append(one_line(spinner, (item.call.name, "bold"), (f" {item.view.subject}", "")))
                rows += items.last_lines(self._doing.get(key, ""), _LIVE_OUTPUT_LINES)
        for child in children:
            doing = f"  {self._doing.get(child.id, '')}", "dim"
            rows.append(one_line(spinner, ("subagent", "bold"), (f" {child.description}", ""), doing))
        if self._command:
            rows += [one_line(spinner, (self._command, "bold")), *items.last_lines(self._command_output, 12)]
        if self._agent.status == "running":
            clock = f" · {time.monotonic() - self._began:.0f} s · Esc stops", "dim"
            rows += [one_line(("  ", "") if rows else spinner, (self._phase(), ""), clock), *self._details()]
        for lane, label in _LANES.items():
            waiting = self._agent.inbox.waiting(lane)
            rows += [
                one_line((f"  {label}: ", "cyan"), (text_of(each.content), "dim"))
                for each in waiting
                if each.source == HUMAN
            ]
        return rows

    def _phase(self) -> str:
        if (wait := self._retry_at - time.time()) > 0:
            return f"Trying again in {int(wait) + 1} s"
        if self._session.last_seq(COMPACTION_START) > self._session.last_seq(COMPACTION_END):
            return "Summarising"
        return "Thinking" if self._reply and not self._reply.text else "Working"

    def _details(self) -> list[RenderableType]:
        rows = items.last_lines(self._reply.reasoning, 2) if self._reply and not self._reply.text else []
        todos = latest.todos if (latest := self._session.last(TODO_WRITE)) else []
        if left := [todo for todo in todos if todo.status != "completed"]:
            current = next((todo for todo in left if todo.status == "in_progress"), left[0])
            rows.append(
                one_line((f"  To do, {len(todos) - len(left)} of {len(todos)} done: ", "dim"), (current.content, ""))
            )
        return rows
