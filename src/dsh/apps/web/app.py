"""Makes the site the profile's app."""

from cordis import Context
from dsh.core.agent.opening import Opening
from dsh.core.ui.slots import SITE
from dsh.launch import APP, HOST

inject = [HOST, SITE]


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: ctx[SITE].run(ctx[HOST].args, Opening()))
