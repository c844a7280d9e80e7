"""Terminals: shells on a PTY that keep their state between calls. Each belongs to one agent, and ends with it."""

from collections.abc import Callable
from typing import Protocol

from cordis import Context, Effect, Emit, Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType
from dsh.core.tools import Call
from dsh.world.subprocess import Size

#: Ctrl+C, Ctrl+D, Ctrl+Z and Ctrl+\.
INT, EOF, TSTP, QUIT = "\x03", "\x04", "\x1a", "\x1c"


class Opened(Data):
    number: int


TERMINAL_OPENED = EventType("terminal/opened", Opened)


class Terminal(Protocol):
    id: str
    agent: Agent

    @property
    def status(self) -> str:
        """What it is doing, or how it ended, in a few words."""

    @property
    def ended(self) -> bool: ...

    async def send(self, call: Call, text: str, seconds: float | None = None) -> str:
        """Type for the model, under the rules, and wait. Gives what is new on the screen, and why the wait ended."""

    async def read(self, lines: int) -> str:
        """The end of the scrollback and the screen, with keys masked."""

    def attach(self, owner: Context, show: Callable[[bytes], object]) -> Effect:
        """For a front end: `show` gets the recent raw output, then all that follows. Keys are not masked in it."""

    async def write(self, keys: bytes) -> None:
        """A person's own keystrokes, which no rule judges. Raises `ToolError` once it has ended."""

    def resize(self, size: Size) -> None: ...

    async def close(self) -> None:
        """End it and all that it started."""


class Terminals(Protocol):
    """The methods raise `ToolError`."""

    async def open(self, call: Call, permissions: str | None = None, justification: str | None = None) -> Terminal:
        """Start a shell in the workspace, in the sandbox."""

    async def open_for_user(self, agent: Agent) -> Terminal:
        """The same, for a front end."""

    def of(self, agent: Agent) -> list[Terminal]: ...

    def get(self, agent: Agent, terminal_id: str) -> Terminal: ...


TERMINALS = Key[Terminals]("terminals")

#: A terminal has opened or ended.
TERMINAL_CHANGED: Emit[Terminal] = Emit("terminal/changed")
