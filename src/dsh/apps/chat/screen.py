"""A terminal that can move its cursor. Only a few rows at the bottom are redrawn; the rest is scrollback."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import AsyncGenerator, Coroutine, Iterable
from contextlib import suppress
from typing import Any

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import History
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style

from dsh.apps.chat.frames import Footprint, FrameOutput
from dsh.apps.chat.keys import bindings
from dsh.apps.chat.layout import STYLE, layout
from dsh.apps.chat.menu import Menu
from dsh.apps.chat.terminal import Dialog, Picked, Sent, Terminal, catching_output

#: Seconds without a key before a question takes the keyboard, and then before Enter answers it.
_QUIET, _GLANCE = 0.6, 0.35


class _Completer(Completer):
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        return ()

    async def get_completions_async(
        self, document: Document, complete_event: CompleteEvent
    ) -> AsyncGenerator[Completion, None]:
        for each in await self._terminal.client.complete(document.text_before_cursor):
            yield Completion(each.text, -each.replaces, display_meta=each.note)


class Screen(Terminal):
    styled = True

    def __init__(self, history: History, *, colour: bool, folds: bool) -> None:
        """`folds` says whether the terminal wraps its lines anew when it is resized."""
        super().__init__()
        self.colour = colour
        #: Where a prompt is typed.
        self.box = Buffer(history=history, completer=_Completer(self), complete_while_typing=True)
        #: Where the answer to a dialog is typed.
        self.field = Buffer(multiline=False, on_text_changed=self._search)
        self.menu: Menu | None = None
        #: The last key was a Ctrl-C that had nothing to stop or to clear.
        self.leaving = False
        self._last_key = 0.0
        self._unwritten: deque[str] = deque()
        self.live_lines: list[str] = []
        self.status_line = ""
        self._footprint = Footprint() if folds else None
        output = FrameOutput.from_pty(sys.stdout, enable_bell=False)
        assert isinstance(output, FrameOutput)
        output.enable_cpr = False
        self._output = output
        self._app = Application[None](
            layout(self),
            Style.from_dict(STYLE),
            key_bindings=bindings(self),
            color_depth=ColorDepth.DEPTH_4_BIT if colour else ColorDepth.DEPTH_1_BIT,
            include_default_pygments_style=False,
            erase_when_done=True,
            min_redraw_interval=1 / 40,
            before_render=self._begin_frame,
            after_render=self._end_frame,
            output=output,
        )
        self._app.ttimeoutlen, self._app.timeoutlen = 0.03, 0.05
        self._app.key_processor.before_key_press += self._note_key

    @property
    def width(self) -> int:
        return max(self._output.get_size().columns - 1, 10)

    async def run(self, chat: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(chat)  # It starts once the prompt is up.
        task.add_done_callback(lambda _: self._exit())
        try:
            with catching_output(self), suppress(EOFError):
                await self._app.run_async(set_exception_handler=False, handle_sigint=False)
        finally:
            self._output.in_frame = False
            self._output.disable_bracketed_paste()
            self.write("")
            task.cancel()
            await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    def write(self, text: str) -> None:
        self._unwritten.append(text)
        if self._app.is_running:
            self._app.invalidate()
        else:
            self._write_out()
            self._output.flush()

    def refresh(self) -> None:
        self._app.invalidate()

    def draft(self, text: str) -> None:
        self.box.document = Document("\n".join(filter(None, [text, self.box.text])))

    def send(self, *, queued: bool = False) -> None:
        if self.box.text.strip():
            self.sent.put_nowait(Sent(self.box.text, queued))
            self.box.reset(append_to_history=True)

    async def ask(self, dialog: Dialog) -> Picked | None:
        while not dialog.expected and (wait := self._last_key + _QUIET - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        # With a message half written, the next Enter may well be meant for that.
        menu = self.menu = Menu(dialog, preselect=dialog.expected or not self.box.text)
        self._app.layout.focus(self.field)
        self.refresh()
        try:
            await asyncio.wait([menu.answer], timeout=_GLANCE)
            menu.armed = True
            self.refresh()
            return await menu.answer
        finally:
            self.menu = None
            self.field.reset()
            self._app.layout.focus(self.box)
            self.refresh()

    def _exit(self, error: Exception | None = None) -> None:
        if self._app.future and not self._app.future.done():
            if error:
                self._app.exit(exception=error)
            else:
                self._app.exit()

    def _note_key(self, _: object) -> None:
        self._last_key = time.monotonic()
        self.leaving = self.leaving and not self.box.text

    def _search(self, field: Buffer) -> None:
        async def narrow(menu: Menu, query: str) -> None:
            found = await menu.dialog.search(query) if menu.dialog.search else ()
            if field.text == query:
                menu.dialog.choices, menu.selected = found, 0
                self.refresh()

        if self.menu and self.menu.dialog.search:
            self._app.create_background_task(narrow(self.menu, field.text))

    def _begin_frame(self, app: Application[None]) -> None:
        self._output.in_frame = True
        try:
            self.live_lines = [] if self.menu else self.client.live(max(self._output.get_size().rows - 6, 1))
            self.status_line = self.client.status()
        except Exception as error:
            self._exit(error)
        if self._footprint:
            self._footprint.erase_if_folded(app)
        if self._unwritten:
            app.renderer.erase()
            self._write_out()

    def _end_frame(self, app: Application[None]) -> None:
        if self._footprint:
            self._footprint.note(app)
        self._output.in_frame = False
        self._output.flush()

    def _write_out(self) -> None:
        while self._unwritten:
            self._output.write_raw(self._unwritten.popleft())
