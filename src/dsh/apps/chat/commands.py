"""The slash commands that only the chat has."""

from collections.abc import Callable

from cordis import Context
from dsh.apps.chat.asking import Asker
from dsh.apps.chat.terminal import Terminal
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.ui import TableCard

_KEYS = [
    ["Enter", "Send; during a turn, steer its next step"],
    ["Tab", "Complete; during a turn, queue for afterwards"],
    ["Ctrl-J, Alt-Enter, \\ Enter", "New line"],
    ["Up, Down, Ctrl-R", "Earlier input"],
    ["Esc", "Stop"],
    ["Ctrl-C", "Stop, or clear the input; twice, leave"],
    ["Ctrl-D", "Leave"],
]


def offer_commands(ctx: Context, terminal: Terminal, asker: Asker, *, on_new: Callable[[], None]) -> None:
    """No command changes the session itself: its output has yet to be logged in the one that it ran in."""

    async def new(agent: Agent, text: str) -> str:
        on_new()
        return ""

    async def resume(agent: Agent, prefix: str) -> Output:
        return Output(switch_to=await asker.session(prefix, agent.session.cwd, besides=agent.id))

    async def keys(agent: Agent, text: str) -> Output:
        return Output(cards=[TableCard(["Key", "What it does"], _KEYS)])

    async def leave(agent: Agent, text: str) -> str:
        terminal.sent.put_nowait(None)
        return ""

    for command in (
        Command("new", "Start a new session", new, needs_idle=True),
        Command("resume", "Carry on an earlier session", resume, "[ID]", needs_idle=True),
        Command("keys", "List the keys", keys),
        Command("quit", "Leave", leave),
    ):
        ctx[COMMANDS].register(ctx, command)
