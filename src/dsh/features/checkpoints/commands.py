"""Registers `/diff`, `/undo`, `/redo` and `/rewind`."""

from collections.abc import Awaitable, Callable

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command, Output
from dsh.features.checkpoints import CHECKPOINTS

inject = [COMMANDS, CHECKPOINTS]

_COMMANDS = (
    ("diff", "Show what the session, or one turn, changed", "[TURN|last] [FILE...]"),
    ("undo", "Take back a turn's changes to files", "[TURN] [FILE...] [--force] [--yes]"),
    ("redo", "Take back the last /undo or /rewind of files", "[--force] [--yes]"),
    ("rewind", "Go back to before a turn", "[TURN] [both|files|conversation] [--force] [--yes]"),
)


def apply(ctx: Context) -> None:
    def runner(name: str, usage: str) -> Callable[[Agent, str], Awaitable[Output]]:
        async def run(agent: Agent, text: str) -> Output:
            from dsh.features.checkpoints.dialogue import Dialogue

            return await Dialogue(ctx[CHECKPOINTS], agent, name, usage, text).run()

        return run

    def turns(agent: Agent) -> list[str]:
        return [str(summary.turn) for summary in reversed(ctx[CHECKPOINTS].turns(agent))]

    for name, summary, usage in _COMMANDS:
        ctx[COMMANDS].register(ctx, Command(name, summary, runner(name, usage), usage, name != "diff", turns))
