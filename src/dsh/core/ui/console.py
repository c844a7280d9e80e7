"""Output and input for commands that print a few lines and exit."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from dsh.core.data import encode
from dsh.core.ui import Card, plain, printable


def say(text: str) -> None:
    print(printable(text))


def show(cards: Iterable[Card]) -> None:
    say("\n\n".join(map(plain, cards)))


def show_json(data: object) -> None:
    print(encode(data).decode())


async def readable(descriptor: int) -> None:
    """Wait for input. Unlike a thread that waits in `input()`, this can be cancelled."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(descriptor, ready.set)
    except OSError:  # A plain file cannot be watched, and is always ready.
        return
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


@contextmanager
def fresh_input(terminal: int, *, hidden: bool) -> Iterator[None]:
    """Drop what was typed ahead. With `hidden`, what is typed within the block is not shown."""
    import termios

    before, during = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    if hidden:
        during[3] &= ~termios.ECHO
    termios.tcsetattr(terminal, termios.TCSAFLUSH, during)
    try:
        yield
    finally:
        # The rest of a pasted secret must not reach the next reader.
        termios.tcsetattr(terminal, termios.TCSAFLUSH if hidden else termios.TCSANOW, before)
