"""Hooks: the user's commands, run at points of a session. Claude Code's and Codex's files work unchanged."""

from typing import Literal, Protocol

import msgspec

from cordis import Key, Options
from dsh.core.data import Data
from dsh.core.session import EventType

#: Whose tool names and conventions a file uses.
Dialect = Literal["claude", "codex", "dsh"]


class Config(Options):
    #: Seconds, for a hook that names none.
    timeout: float = 600
    #: The same, for the hooks that hold up a prompt.
    prompt_timeout: float = 60
    #: How many times in a turn hooks may refuse to let the agent stop.
    max_stop_blocks: int = 8


class Hook(msgspec.Struct, frozen=True):
    event: str
    command: str
    dialect: Dialect
    #: With these, `command` is a program and no shell is used.
    args: tuple[str, ...] | None = None
    matcher: str = ""
    #: Such as `Bash(git *)`.
    condition: str = ""
    timeout: float | None = None
    background: bool = False
    shell: str = "bash"

    @property
    def line(self) -> str:
        return " ".join([self.command, *(self.args or ())])

    def __str__(self) -> str:
        line = " ".join(self.line.split())
        return f"{self.event} hook `{line[:100]}{'...' * (len(line) > 100)}`"


class HookFile(msgspec.Struct, frozen=True):
    path: str
    #: Our own home's file, the user's file for another program, or a project's.
    origin: Literal["home", "user", "project"]
    hooks: list[Hook] = []
    #: What in it will not run, and why.
    problems: list[str] = []
    #: It says `disableAllHooks`, which holds for the files in its folder.
    disables: bool = False


class HookRan(Data):
    event: str
    command: str
    #: The file that declares it.
    source: str
    duration_ms: int
    #: Absent if it did not exit by itself.
    exit_code: int | None = None
    decision: str = ""
    #: Its reason, or how it failed.
    message: str = ""
    call_id: str | None = None


HOOK_RAN = EventType("hook/ran", HookRan)


class Hooks(Protocol):
    async def listing(self, workspace: str) -> list[tuple[HookFile, str]]:
        """Every file that bears on a workspace, with "on" or the reason why it is off."""

    async def adopt(self) -> list[HookFile]:
        """Turn on the user's Claude Code and Codex hooks, as they now stand."""

    async def drop(self) -> list[str]:
        """Turn those off again, and give the paths of their files."""


HOOKS = Key[Hooks]("hooks")
