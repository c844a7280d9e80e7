"""What the chat needs of a terminal, however much that terminal can do."""

import asyncio
import io
import logging
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import msgspec

from dsh.core.questions import Choice
from dsh.core.ui import printable


class Sent(msgspec.Struct, frozen=True):
    text: str
    #: It is to wait for the end of the turn.
    queued: bool = False


class Picked(msgspec.Struct, frozen=True):
    """Places in the dialog's choices, or else the user's own words."""

    indexes: list[int] = []
    text: str = ""


class Dialog(msgspec.Struct):
    title: str
    choices: Sequence[Choice] = ()
    multiple: bool = False
    #: An invitation to type. Without one, only a choice answers.
    words: str = ""
    secret: bool = False
    #: What is typed narrows the choices to those that this gives.
    search: Callable[[str], Awaitable[Sequence[Choice]]] | None = None
    #: The user asked for it, so it cannot catch them typing something else.
    expected: bool = False

    def numbered(self, text: str) -> list[int]:
        """The choices that `text` names, if it is nothing but their numbers."""
        places = {str(index + 1): index for index in range(len(self.choices))}
        words = dict.fromkeys(text.replace(",", " ").split())
        fits = all(word in places for word in words) and (self.multiple or len(words) == 1)
        return [places[word] for word in words] if fits else []


class Completion(msgspec.Struct, frozen=True):
    text: str
    #: How many characters before the cursor it replaces.
    replaces: int
    note: str = ""


class Client:
    """What a terminal needs of the chat. This one stands in while the chat loads."""

    @property
    def busy(self) -> bool:
        return False

    def stop(self) -> None:
        pass

    def live(self, rows: int) -> list[str]:
        """The lines above the prompt, which are still changing."""
        return []

    def status(self) -> str:
        return ""

    async def complete(self, before: str) -> list[Completion]:
        return []


class Terminal(ABC):
    #: Whether it takes bold and the like; and colours.
    styled = False
    colour = False

    def __init__(self) -> None:
        self.client = Client()
        #: `None` asks to leave.
        self.sent = asyncio.Queue[Sent | None]()

    @property
    def width(self) -> int:
        return max(shutil.get_terminal_size().columns - 1, 10)

    @abstractmethod
    async def run(self, chat: Coroutine[Any, Any, None]) -> None:
        """Serve `chat` until it ends. However that is, the terminal is left as it was found."""

    @abstractmethod
    def write(self, text: str) -> None:
        """Add whole lines to the scrollback, escapes and all. Any thread may."""

    @abstractmethod
    def refresh(self) -> None: ...

    @abstractmethod
    def draft(self, text: str) -> None:
        """Hand text back to the user, to edit and send."""

    @abstractmethod
    async def ask(self, dialog: Dialog) -> Picked | None:
        """`None` if it is dismissed. Nothing that was typed before it appeared answers it."""

    def quit(self) -> None:
        self.client.stop()
        self.sent.put_nowait(None)


def visible(text: str) -> str:
    """For text that the user has to judge: what `printable` would drop is marked, so nothing hides behind it."""
    text = text.replace("\r\n", "\n")
    return text if printable(text) == text else "".join(printable(char) or ascii(char)[1:-1] for char in text)


class _Stray(io.StringIO):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal = terminal
        self._unfinished = ""

    def write(self, text: str) -> int:
        lines, newline, self._unfinished = (self._unfinished + text).rpartition("\n")
        if newline:
            self._terminal.write(printable(lines) + newline)
        return len(text)


@contextmanager
def catching_output(terminal: Terminal) -> Iterator[None]:
    """Send log messages, and whatever a plugin prints, to the scrollback."""
    stray = _Stray(terminal)
    with ExitStack() as stack:
        for handler in logging.getLogger().handlers:
            if isinstance(handler, logging.StreamHandler) and handler.stream is sys.stderr:
                stack.callback(handler.setStream, handler.setStream(stray))
        with redirect_stdout(stray), redirect_stderr(stray):
            yield
