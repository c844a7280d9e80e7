"""An open dialog: what is selected, what Enter would answer, and how that looks."""

import asyncio
import textwrap

from prompt_toolkit.formatted_text import StyleAndTextTuples

from dsh.apps.chat.terminal import Dialog, Picked, visible

_MAX_SHOWN = 9


class Menu:
    def __init__(self, dialog: Dialog, *, preselect: bool) -> None:
        self.dialog = dialog
        self.answer: asyncio.Future[Picked | None] = asyncio.get_running_loop().create_future()
        #: It has been on the screen for long enough to have been seen.
        self.armed = dialog.expected
        self.selected = 0 if preselect else None
        self._ticked: set[int] = set()

    def close(self, picked: Picked | None) -> None:
        if not self.answer.done():
            self.answer.set_result(picked)

    def move(self, by: int) -> None:
        if count := len(self.dialog.choices):
            self.selected = 0 if self.selected is None else (self.selected + by) % count

    def tick(self) -> None:
        if self.selected is not None and self.dialog.choices:
            self._ticked ^= {self.selected}

    def picked(self, typed: str) -> Picked | None:
        dialog, typed = self.dialog, typed.strip()
        if typed and not dialog.search:
            if indexes := dialog.numbered(typed):
                return Picked(indexes)
            return Picked(sorted(self._ticked), typed) if dialog.words else None
        if self._ticked:
            return Picked(sorted(self._ticked))
        return Picked([self.selected]) if dialog.choices and self.selected is not None else None

    def draw(self, typed: str, width: int) -> StyleAndTextTuples:
        dialog, picked = self.dialog, self.picked(typed) or Picked()
        pointed = picked.indexes if typed else [self.selected]
        first = max(0, (self.selected or 0) - _MAX_SHOWN + 1)
        title = "\n".join(textwrap.fill(line, width) for line in visible(dialog.title).split("\n"))
        parts: StyleAndTextTuples = [("bold", title)]
        for index, choice in enumerate(dialog.choices[first : first + _MAX_SHOWN], first):
            number = "" if dialog.search else f"{index + 1}. "
            box = ("[x] " if index in self._ticked else "[ ] ") if dialog.multiple else ""
            style, mark = ("class:accent bold", "❯") if index in pointed else ("", " ")
            parts.append((style, f"\n{mark} {number}{box}{visible(choice.label)}"))
            parts.append(("dim", f"  {visible(choice.description)}".rstrip()))
        if (more := len(dialog.choices) - first - _MAX_SHOWN) > 0:
            parts.append(("dim", f"\n  {more} more"))
        if dialog.search and not dialog.choices:
            parts.append(("dim", "\n  Nothing matches."))
        return parts

    def hint(self, typed: str) -> str:
        dialog = self.dialog
        if typed.strip() and not dialog.search and not self.picked(typed):
            return f"Type a number from 1 to {len(dialog.choices)} · Esc cancels"
        keys = ["↑↓ choose" if dialog.choices else "", "Space ticks" if dialog.multiple else ""]
        return " · ".join([*filter(None, keys), "Enter confirms", "Esc cancels"]) if self.armed else ""
