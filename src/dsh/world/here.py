"""Says that the agent works on this machine, in the folder that dsh was started in."""

import os

from cordis import Context
from dsh.core.agent import AGENT_CREATED
from dsh.launch import HOST, UsageError
from dsh.world import WORLD, World

inject = [HOST]


def _refuse(_: object) -> None:
    raise UsageError("dsh cannot work on Windows' own files yet. Run it in WSL, or give --remote user@host:/path.")


def apply(ctx: Context) -> None:
    ctx.provide(WORLD, World(str(ctx[HOST].cwd)))
    if os.name != "posix":
        ctx.on(AGENT_CREATED, _refuse)
