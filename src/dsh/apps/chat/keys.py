"""What each key does, beyond prompt_toolkit's Emacs bindings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from dsh.core.ui import printable

if TYPE_CHECKING:
    from dsh.apps.chat.screen import Screen


def bindings(screen: Screen) -> KeyBindings:
    keys = KeyBindings()
    _for_the_prompt(keys, screen)
    _for_a_dialog(keys, screen)

    @keys.add(Keys.BracketedPaste)
    def paste(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text(printable(event.data.replace("\r\n", "\n").replace("\r", "\n")))

    keys.add("c-z")(lambda event: event.app.suspend_to_background())
    return keys


def _for_the_prompt(keys: KeyBindings, screen: Screen) -> None:
    box = screen.box
    typing = has_focus(box)

    @keys.add("enter", filter=typing)
    def enter(event: KeyPressEvent) -> None:
        if box.complete_state and box.complete_state.current_completion and not box.text.startswith("/"):
            box.complete_state = None
        elif box.document.text_before_cursor.endswith("\\"):
            box.delete_before_cursor()
            box.insert_text("\n")
        elif event.key_processor.input_queue:  # More came with it, so it is a paste that was not bracketed.
            box.insert_text("\n")
        else:
            screen.send()

    @keys.add("c-j", filter=typing)
    @keys.add("escape", "enter", filter=typing)
    def newline(event: KeyPressEvent) -> None:
        box.insert_text("\n")

    @keys.add("tab", filter=typing)
    def tab(event: KeyPressEvent) -> None:
        word = box.document.get_word_before_cursor(WORD=True)
        if box.complete_state:
            box.complete_next()
        elif screen.client.busy and not word.startswith("@") and not box.text.startswith("/"):
            screen.send(queued=True)
        else:
            box.start_completion(select_first=True)

    @keys.add("escape", filter=typing)
    def escape(event: KeyPressEvent) -> None:
        if box.complete_state:
            box.cancel_completion()
        else:
            screen.client.stop()

    @keys.add("c-c", filter=typing)
    def interrupt(event: KeyPressEvent) -> None:
        if screen.client.busy:
            screen.client.stop()
        elif box.text:
            box.reset(append_to_history=True)
        elif screen.leaving:
            screen.quit()
        else:
            screen.leaving = True

    keys.add("c-d", filter=typing & Condition(lambda: not box.text))(lambda event: screen.quit())


def _for_a_dialog(keys: KeyBindings, screen: Screen) -> None:
    field = screen.field
    asking, empty = has_focus(field), Condition(lambda: not field.text)

    @keys.add("c-j", filter=asking)
    @keys.add("enter", filter=asking)
    def confirm(event: KeyPressEvent) -> None:
        menu = screen.menu
        if menu and menu.armed and not event.key_processor.input_queue and (picked := menu.picked(field.text)):
            menu.close(picked)

    @keys.add("up", filter=asking)
    @keys.add("down", filter=asking)
    def move(event: KeyPressEvent) -> None:
        if menu := screen.menu:
            menu.move(-1 if event.key_sequence[0].key == Keys.Up else 1)

    @keys.add(" ", filter=asking & empty)
    def tick(event: KeyPressEvent) -> None:
        if (menu := screen.menu) and menu.dialog.multiple:
            menu.tick()

    @keys.add("escape", filter=asking)
    @keys.add("c-c", filter=asking)
    @keys.add("c-d", filter=asking & empty)
    def dismiss(event: KeyPressEvent) -> None:
        if screen.menu:
            screen.menu.close(None)
