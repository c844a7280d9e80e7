"""A session's progress as lines on stderr; on a terminal, in colour and above a live status line."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

from cordis import Context
from cordis.timers import interval
from dsh.core.session import SESSION_EVENT, Logged
from dsh.core.tools import TOOLS_PROGRESS
from dsh.core.ui import DiffCard, ListCard, TerminalCard, printable
from dsh.core.ui.transcript import CallItem, EndItem, NoticeItem, ReplyItem, RetryItem, Transcript

if TYPE_CHECKING:
    from rich.status import Status

MAX_DIFF_LINES = 20
MAX_OUTPUT_LINES = 6
MAX_WIDTH = 200

_DIFF_STYLES = {"+": "green", "-": "red"}


class ProgressLines:
    """Follows the session of the agent whose context it is given."""

    def __init__(self, ctx: Context) -> None:
        self._transcript = Transcript()
        self._remark = ""
        self._activity = "waiting for the model"
        self._retry_at = 0.0
        self._status: Status | None = None
        ctx.on(SESSION_EVENT, self._on_event)
        if sys.stderr.isatty():
            self._go_live(ctx)

    def line(self, text: str, style: str = "") -> None:
        if self._status:
            self._status.console.print(printable(text), style=style, markup=False, highlight=False, emoji=False)
        else:
            print(printable(text), file=sys.stderr)

    def _go_live(self, ctx: Context) -> None:
        from rich.console import Console
        from rich.text import Text

        status = self._status = Console(stderr=True).status("", spinner_style="cyan")

        def redraw() -> None:
            wait = self._retry_at - time.monotonic()
            text = f"trying again in {wait:.0f} s" if wait > 0 else _last_line(self._activity)
            status.update(Text(text[: status.console.width - 4], style="dim", no_wrap=True, overflow="ellipsis"))

        status.start()
        ctx.defer(status.stop, "status line")
        interval(ctx, 0.1, redraw)
        ctx.on(TOOLS_PROGRESS, lambda progress: self._set_activity(progress.text))

    def _set_activity(self, text: str) -> None:
        self._activity = text if text.strip() else self._activity

    def _on_event(self, logged: Logged) -> None:
        match item := self._transcript.apply(logged.event):
            case ReplyItem(status="streaming"):
                self._set_activity(item.text or item.reasoning)
            case ReplyItem():
                self._say_remark()
                self._remark = item.text.strip()  # The last one is the answer, which is not progress.
            case CallItem(result=None):
                self._say_remark()
                self._set_activity(f"{item.call.name} {item.view.subject}")
            case CallItem():
                self._show_call(item)
                self._activity = "waiting for the model"
            case RetryItem(retry=retry):
                self._retry_at = time.monotonic() + retry.delay_ms / 1000
                self.line(f"! {retry.message} Trying again in {retry.delay_ms / 1000:.1f} s.", "yellow")
            case NoticeItem(notice=notice):
                self.line(f"! {notice.text}", "yellow" if notice.level == "warning" else "dim")
            case EndItem():
                self._remark = ""

    def _say_remark(self) -> None:
        if self._remark:
            self.line(self._remark)
        self._remark = ""

    def _show_call(self, item: CallItem) -> None:
        card, failed = item.card, item.failed
        subject = item.view.subject.replace("\n", " ⏎ ")[:MAX_WIDTH]
        self.line(f"{'✗' if failed else '✓'} {item.call.name} {subject}", "red" if failed else "cyan")
        if isinstance(card, DiffCard):
            lines = card.diff.rstrip("\n").split("\n")
            for line in lines[:MAX_DIFF_LINES]:
                self.line(f"    {line[:MAX_WIDTH]}", _DIFF_STYLES.get(line[:1], "dim"))
            if len(lines) > MAX_DIFF_LINES:
                self.line(f"    ({len(lines) - MAX_DIFF_LINES} more lines)", "dim")
        elif isinstance(card, ListCard) and item.view.kind == "think":
            for entry in card.items:
                self.line(f"    {entry[:MAX_WIDTH]}", "dim")
        elif failed or isinstance(card, TerminalCard):
            for line in filter(str.strip, item.output.rstrip().split("\n")[-MAX_OUTPUT_LINES:]):
                self.line(f"    {line[: 2 * MAX_WIDTH]}", "dim")


def _last_line(text: str) -> str:
    return printable(text[-1000:].replace("\r", "\n")).rstrip().rpartition("\n")[2].strip()
