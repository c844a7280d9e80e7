"""A terminal that cannot move its cursor: lines go out, and lines come in."""

import asyncio
import os
import signal
import sys
from collections.abc import Coroutine
from typing import Any

from dsh.apps.chat.terminal import Dialog, Picked, Sent, Terminal, catching_output, visible
from dsh.core.ui import printable
from dsh.core.ui.console import fresh_input

_MAX_LISTED = 20


class DumbTerminal(Terminal):
    def __init__(self) -> None:
        super().__init__()
        self._in, self._out = sys.stdin.fileno(), sys.stdout
        self._answer: asyncio.Future[str | None] | None = None
        self._prompted = False
        self._continued = ""

    async def run(self, chat: Coroutine[Any, Any, None]) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(self._in, self._read)
        loop.add_signal_handler(signal.SIGINT, self._interrupt)
        try:
            with catching_output(self):
                await chat
        finally:
            loop.remove_reader(self._in)

    def write(self, text: str) -> None:
        print("\n" * self._prompted + text, end="", file=self._out, flush=True)
        self._prompted = False

    def refresh(self) -> None:
        if not (self._prompted or self._answer or self.client.busy):
            self._prompt("> ")

    def draft(self, text: str) -> None:
        self.write(f"Not sent:\n{printable(text)}\n")

    async def ask(self, dialog: Dialog) -> Picked | None:
        try:
            with fresh_input(self._in, hidden=dialog.secret):
                while text := await self._put(dialog):
                    if indexes := dialog.numbered(text):
                        return Picked(indexes)
                    if dialog.search:
                        dialog.choices = await dialog.search(text)
                    elif dialog.words:
                        return Picked(text=text)
                return None
        finally:
            self._answer = None

    def _put(self, dialog: Dialog) -> asyncio.Future[str | None]:
        choices = enumerate(dialog.choices[:_MAX_LISTED] if dialog.search else dialog.choices, 1)
        lines = [dialog.title, *(f"  {number}. {each.label}  {each.description}".rstrip() for number, each in choices)]
        self.write(visible("\n".join(lines)) + "\n")
        self._prompt(", or ".join(filter(None, ["a number" if dialog.choices else "", dialog.words])) + ": ")
        self._answer = asyncio.get_running_loop().create_future()
        return self._answer

    def _prompt(self, text: str) -> None:
        self.write(text)
        self._prompted = True

    def _read(self) -> None:
        data = os.read(self._in, 1 << 16)
        line, self._prompted = printable(data.decode(errors="replace")).removesuffix("\n"), False
        if self._answer and not self._answer.done():
            self._answer.set_result(line.strip())
        elif not data:
            self.quit()
        elif line.endswith("\\"):
            self._continued += f"{line[:-1]}\n"
        else:
            self.sent.put_nowait(Sent(self._continued + line))
            self._continued = ""

    def _interrupt(self) -> None:
        if self.client.busy:
            self.client.stop()
        else:
            self.quit()
