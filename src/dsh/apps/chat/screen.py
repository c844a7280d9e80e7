"""The few rows at the bottom that are redrawn: what is under way, the prompt or a dialog, and the status line."""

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
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.layout import BufferControl, ConditionalContainer, Dimension, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.containers import AnyContainer
from prompt_toolkit.layout.controls import FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor, Processor
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.styles import Style
from prompt_toolkit.widgets import SearchToolbar

from dsh.apps.chat.frames import Footprint, FrameOutput
from dsh.apps.chat.keys import bindings
from dsh.apps.chat.menu import Menu
from dsh.apps.chat.terminal import Dialog, Picked, Sent, Terminal, catching_output

#: Seconds without a key before a question takes the keyboard, and then before Enter answers it.
_QUIET, _GLANCE = 0.6, 0.35

_STYLE = {
    "accent": "ansicyan",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "noreverse bg:default ansicyan bold",
    "completion-menu.meta.completion": "bg:default fg:default dim",
    "completion-menu.meta.completion.current": "bg:default ansicyan",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}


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
        self.box = Buffer(history=history, completer=_Completer(self), complete_while_typing=True)
        self.field = Buffer(multiline=False, on_text_changed=self._search)
        self.menu: Menu | None = None
        #: The last key was a Ctrl-C that had nothing to stop or to clear.
        self.leaving = False
        self._last_key = 0.0
        self._unwritten: deque[str] = deque()
        self._live: list[str] = []
        self._state = ""
        self._footprint = Footprint() if folds else None
        output = FrameOutput.from_pty(sys.stdout, enable_bell=False)
        assert isinstance(output, FrameOutput)
        output.enable_cpr = False
        self._output = output
        self._app = Application[None](
            self._layout(),
            Style.from_dict(_STYLE),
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
            self._app.exit(exception=error) if error else self._app.exit()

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
            self._live = [] if self.menu else self.client.live(max(self._output.get_size().rows - 6, 1))
            self._state = self.client.status()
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

    def _layout(self) -> Layout:
        asking = Condition(lambda: self.menu is not None)
        secret = Condition(lambda: bool(self.menu and self.menu.dialog.secret))
        search = SearchToolbar(backward_search_prompt="  history: ")
        box = BufferControl(self.box, [self._placeholder(self.box)], search_buffer_control=search.control)
        field = BufferControl(
            self.field, [ConditionalProcessor(PasswordProcessor(), secret), self._placeholder(self.field)]
        )
        menu = FormattedTextControl(lambda: self.menu.draw(self.field.text, self.width) if self.menu else "")
        dialog = HSplit([Window(menu, wrap_lines=True, dont_extend_height=True), _input_window(field)])
        rows: list[AnyContainer] = [
            Window(FormattedTextControl(lambda: ANSI("\n".join([*self._live, ""]))), dont_extend_height=True),
            ConditionalContainer(dialog, asking),
            ConditionalContainer(prompt := _input_window(box), ~asking),
            CompletionsMenu(max_height=8, extra_filter=~asking),
            search,
            Window(FormattedTextControl(self._status), height=1),
        ]
        return Layout(HSplit(rows, align=VerticalAlign.TOP), prompt)

    def _placeholder(self, buffer: Buffer) -> Processor:
        def words() -> str:
            if self.menu:
                return self.menu.dialog.words
            return "Enter steers, Tab queues" if self.client.busy else "Ask anything; / commands, @ files, ! shell"

        return ConditionalProcessor(AfterInput(words, "dim"), Condition(lambda: not buffer.text))

    def _status(self) -> StyleAndTextTuples:
        if self.leaving and not (self.box.text or self.client.busy):
            return [("dim", "  Press Ctrl-C again to leave")]
        return [("dim", f"  {self.menu.hint(self.field.text) if self.menu else self._state}")]


def _input_window(control: BufferControl) -> Window:
    def prefix(line: int, wraps: int) -> StyleAndTextTuples:
        return [("class:accent bold", "  " if line or wraps else "› ")]

    return Window(control, height=Dimension(1, 10), wrap_lines=True, dont_extend_height=True, get_line_prefix=prefix)
