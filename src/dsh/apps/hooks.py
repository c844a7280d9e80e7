"""`dsh hooks`: lists hooks, and adopts or drops the user's own from Claude Code and Codex."""

from cordis import Context
from dsh.core.ui.console import show
from dsh.features.hooks import HOOKS
from dsh.features.hooks.report import ACTIONS, perform
from dsh.launch import APP, HOST
from dsh.launch.arguments import Parser
from dsh.world import WORLD
from dsh.world.fs import FS

inject = [HOST, HOOKS, FS, WORLD]

_HELP = "list: the hooks for this folder (default); adopt: turn on yours from ~/.claude and ~/.codex; drop: undo that"


def apply(ctx: Context) -> None:
    async def run() -> int:
        parser = Parser(ctx[HOST], "Hooks are your own commands, run at points of a session, outside the sandbox.")
        parser.add_argument("action", nargs="?", choices=ACTIONS, default="list", help=_HELP)
        action = parser.parse_args(ctx[HOST].args).action
        cards = await perform(ctx[HOOKS], action, await ctx[FS].resolve(ctx[WORLD].cwd))
        show(cards)
        return 0

    ctx.provide(APP, run)
