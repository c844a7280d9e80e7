"""How the screen's rows are arranged, from the top: what is under way, the prompt or a dialog, the status line."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.layout import BufferControl, ConditionalContainer, Dimension, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.containers import AnyContainer
from prompt_toolkit.layout.controls import FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor, PasswordProcessor, Processor
from prompt_toolkit.widgets import SearchToolbar

if TYPE_CHECKING:
    from dsh.apps.chat.screen import Screen

STYLE = {
    "accent": "ansicyan",
    "completion-menu": "bg:default fg:default",
    "completion-menu.completion.current": "noreverse bg:default ansicyan bold",
    "completion-menu.meta.completion": "bg:default fg:default dim",
    "completion-menu.meta.completion.current": "bg:default ansicyan",
    "scrollbar.background": "bg:default",
    "scrollbar.button": "bg:default",
}


def layout(screen: Screen) -> Layout:
    asking = Condition(lambda: screen.menu is not None)
    secret = Condition(lambda: bool(screen.menu and screen.menu.dialog.secret))
    search = SearchToolbar(backward_search_prompt="  history: ")
    box = BufferControl(screen.box, [_placeholder(screen, screen.box)], search_buffer_control=search.control)
    field = BufferControl(
        screen.field, [ConditionalProcessor(PasswordProcessor(), secret), _placeholder(screen, screen.field)]
    )
    menu = FormattedTextControl(lambda: screen.menu.draw(screen.field.text, screen.width) if screen.menu else "")
    dialog = HSplit([Window(menu, wrap_lines=True, dont_extend_height=True), _input_window(field)])
    prompt = _input_window(box)
    rows: list[AnyContainer] = [
        Window(FormattedTextControl(lambda: ANSI("\n".join([*screen.live_lines, ""]))), dont_extend_height=True),
        ConditionalContainer(dialog, asking),
        ConditionalContainer(prompt, ~asking),
        CompletionsMenu(max_height=8, extra_filter=~asking),
        search,
        Window(FormattedTextControl(lambda: _status(screen)), height=1),
    ]
    return Layout(HSplit(rows, align=VerticalAlign.TOP), prompt)


def _placeholder(screen: Screen, buffer: Buffer) -> Processor:
    def words() -> str:
        if screen.menu:
            return screen.menu.dialog.words
        return "Enter steers, Tab queues" if screen.client.busy else "Ask anything; / commands, @ files, ! shell"

    return ConditionalProcessor(AfterInput(words, "dim"), Condition(lambda: not buffer.text))


def _status(screen: Screen) -> StyleAndTextTuples:
    if screen.leaving and not (screen.box.text or screen.client.busy):
        return [("dim", "  Press Ctrl-C again to leave")]
    return [("dim", f"  {screen.menu.hint(screen.field.text) if screen.menu else screen.status_line}")]


def _input_window(control: BufferControl) -> Window:
    def prefix(line: int, wraps: int) -> StyleAndTextTuples:
        return [("class:accent bold", "  " if line or wraps else "› ")]

    return Window(control, height=Dimension(1, 10), wrap_lines=True, dont_extend_height=True, get_line_prefix=prefix)
