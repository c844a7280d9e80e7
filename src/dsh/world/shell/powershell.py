"""The `pwsh` tool."""

import re

from cordis import Context
from dsh.core.data import clean
from dsh.core.tools import ToolError
from dsh.safety.sandbox import Policy
from dsh.world.shell.calls import NEEDS, Config, Dialect, offer
from dsh.world.shell.commands import UNATTENDED, directory
from dsh.world.shell.powershell_reading import as_bash
from dsh.world.subprocess import SUBPROCESS, Command

inject = NEEDS

_VARIABLES = {**UNATTENDED, "NO_COLOR": "1", "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}
_FOLDERS = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME")
_BEFORE = "[Console]::OutputEncoding = [Text.UTF8Encoding]::new(); $ProgressPreference = 'SilentlyContinue'\n"
#: PowerShell by itself turns every failure into 1. `exit` would lose a table that is still being laid out.
_AFTER = "\n\nif (-not $?) { $Host.SetShouldExit($(if ($LASTEXITCODE) { $LASTEXITCODE } else { 1 })) }"
#: Windows takes a command line of 32,767 characters.
_LONGEST = 30_000


async def script(ctx: Context, policy: Policy, text: str, workdir: str | None) -> Command:
    if "\0" in text or len(text) > _LONGEST:
        raise ToolError(f"the command holds a NUL or more than {_LONGEST:,} characters. Put it in a .ps1 file.")
    if not (pwsh := await ctx[SUBPROCESS].which("pwsh")):
        raise ToolError("pwsh is not on PATH. The user has to install PowerShell 7.")
    # It does not start unless it can make a folder in each of these. What it runs gets the user's own again.
    own = ctx[SUBPROCESS].environment()
    folders = {} if policy.mode == "danger-full-access" else dict.fromkeys(_FOLDERS, f"{policy.temp}/.cache")
    restore = "".join(f"$env:{name} = {_quoted(own[name]) if name in own else '$null'}; " for name in folders)
    argv = [pwsh, "-NoLogo", "-NoProfile", "-NonInteractive", "-Command", restore + _BEFORE + clean(text) + _AFTER]
    return Command(argv, await directory(ctx, policy, workdir), _VARIABLES | folders, merge=True)


def _quoted(text: str) -> str:
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"


def apply(ctx: Context, config: Config) -> None:
    offer(ctx, config, Dialect("pwsh", "PowerShell", as_bash, script))
