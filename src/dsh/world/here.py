"""Says that the agent works on this machine, in the folder that dsh was started in."""

from cordis import Context
from dsh.launch import HOST
from dsh.world import WORLD, World

inject = [HOST]


def apply(ctx: Context) -> None:
    ctx.provide(WORLD, World(str(ctx[HOST].cwd)))
