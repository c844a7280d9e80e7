"""The shell: running what the model asks for, under a sandbox policy."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec

from cordis import Context, Key, Waterfall
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.session import EventType
from dsh.core.tools import Ask, Call
from dsh.safety.sandbox import Policy
from dsh.world.subprocess import Command, Process


class Confinement(Data):
    """What confines a session's commands: a backend, `none` if none works, or `local` by the user's choice."""

    backend: str
    #: Why each better backend could not be used.
    passed_over: dict[str, str] = {}


SHELL_CONFINEMENT = EventType("shell/confinement", Confinement)

#: Given a command's output and whether it failed, puts protected paths right and gives notes for the model.
Review = Callable[[str, bool], Awaitable[list[str]]]


async def _nothing_to_review(output: str, failed: bool) -> list[str]:
    return []


class Running(msgspec.Struct, frozen=True):
    process: Process
    #: Call it when the process has ended, however it ended; for a terminal, after each command.
    review: Review = _nothing_to_review


class Shell(Protocol):
    @property
    def confines(self) -> bool:
        """Whether policies bind commands. If not, tools do not offer `sandbox_permissions`."""

    async def question(self, agent: Agent) -> Ask | None:
        """What `spawn` would ask. A call that has to ask something anyway adds this, so that it asks once."""

    async def spawn(self, owner: Context, call: Call, policy: Policy, command: Command) -> Running:
        """Start a program for a call; `dsh.world.shell.commands.script` makes the command for a script.

        It is stopped when its owner unloads. Raises `ToolError`, also if the user had to be asked and refused.
        """


SHELL = Key[Shell]("shell")

#: Gives more variables for a command that is about to start.
SHELL_VARIABLES: Waterfall[Agent, dict[str, str]] = Waterfall("shell/variables")
