"""Slash commands, which every front end shares. A command and its output are logged; the model sees neither."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Protocol

import msgspec

from cordis import Context, CordisError, Effect, Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType
from dsh.core.ui import Card


class Output(Data):
    text: str = ""
    cards: list[Card] = []
    #: This was a preview. The front end offers to go ahead, which means running this command line.
    confirm: str | None = None
    #: The front end should carry on in that session, which is stored and not open.
    switch_to: str | None = None
    #: Text for the front end to put in its input box.
    draft: str | None = None
    failed: bool = False


class Command(msgspec.Struct, frozen=True):
    name: str
    summary: str
    #: Gets the agent and the text after the name. Raises `CordisError` to fail with a message.
    run: Callable[[Agent, str], Awaitable[Output | str]]
    #: Such as "[TURN] [--yes]".
    usage: str = ""
    #: Refuse to run during a turn.
    needs_idle: bool = False
    #: Values to offer for the first argument.
    suggest: Callable[[Agent], Iterable[str]] = lambda agent: ()


class CommandRan(Data):
    line: str
    output: Output


COMMAND_RAN = EventType("command/ran", CommandRan)


class UnknownCommandError(CordisError):
    pass


class Commands(Protocol):
    def register(self, owner: Context, command: Command) -> Effect: ...

    def available(self, agent: Agent) -> Mapping[str, Command]: ...

    def is_command(self, line: str) -> bool:
        """Whether input is meant as a command. `/usr/bin is full` is not, nor is a line that starts with a space."""

    async def run(self, agent: Agent, line: str) -> Output:
        """Raises `UnknownCommandError` with the nearest name; any other failure is an output marked `failed`."""


COMMANDS = Key[Commands]("commands")
