"""The `bash` tool."""

from cordis import Context
from dsh.safety.rules import Script
from dsh.world.shell.calls import NEEDS, Config, Dialect, offer
from dsh.world.shell.commands import script

inject = NEEDS


def apply(ctx: Context, config: Config) -> None:
    offer(ctx, config, Dialect("bash", "bash", Script, script))
