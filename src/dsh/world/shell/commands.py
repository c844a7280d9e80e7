"""Making and starting commands: what every shell provider and shell tool shares."""

import asyncio
import signal
from contextlib import suppress

from msgspec.structs import replace

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.data import clean, new_id
from dsh.core.tools import ToolError
from dsh.safety.sandbox import Policy
from dsh.world.fs import FS
from dsh.world.shell import SHELL_VARIABLES
from dsh.world.subprocess import SUBPROCESS, Command, Exit, Process

#: Nobody is there to answer a pager, an editor or a prompt.
UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
}
#: Bytes. Linux refuses an argument of 128 KiB.
_LONGEST_ARGUMENT = 100_000


async def script(ctx: Context, policy: Policy, text: str, workdir: str | None = None) -> Command:
    """The command that runs `text` in a fresh bash. `ctx` injects `fs` and `subprocess`. Raises `ToolError`."""
    if "\0" in text:
        raise ToolError("the command holds a NUL character. Write it as an escape, such as printf '\\0'.")
    bash = await ctx[SUBPROCESS].which("bash")
    if not bash:
        raise ToolError("bash is not on PATH. The user has to install it.")
    cwd = await directory(ctx, policy, workdir)
    text = clean(text)
    arguments = ["-c", text, "bash"]
    if len(data := text.encode()) > _LONGEST_ARGUMENT:
        arguments = [f"{policy.temp}/script-{new_id()}.sh"]
        await ctx[FS].write(arguments[0], data, mode=0o600)
    return Command([bash, *arguments], cwd, UNATTENDED, merge=True)


async def with_variables(agent: Agent, command: Command) -> Command:
    """The command, with the variables that plugins add below its own."""
    added = await agent.ctx.waterfall(SHELL_VARIABLES, agent, {})
    return replace(command, env={**added, **command.env}) if added else command


async def launch(ctx: Context, owner: Context, policy: Policy, command: Command) -> Process:
    """Start a command as it is, with the variables that its policy gives."""
    subprocess = ctx[SUBPROCESS]
    granted = {name: subprocess.withheld()[name] for name in policy.variables}
    try:
        return await subprocess.spawn(owner, replace(command, env={"TMPDIR": policy.temp, **granted, **command.env}))
    except ToolError:
        raise
    except OSError as error:
        raise ToolError(f"cannot start {command.argv[0]}: {error}") from None


async def stop_gently(process: Process, last_input: bytes = b"") -> None:
    """Give it a moment to end by itself: a sandbox is slow to close over what was killed with its parent."""
    try:
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(0.2):
                await process.write(last_input)
                await process.wait()
    finally:
        await process.stop()


def how_it_ended(ending: Exit) -> str:
    if ending.signal is None:
        return f"exit code {ending.code}"
    return ending.lost or f"killed by signal {ending.signal}: {signal.strsignal(ending.signal)}"


async def directory(ctx: Context, policy: Policy, workdir: str | None) -> str:
    fs = ctx[FS]
    try:
        path = await fs.resolve(policy.locate(workdir)) if workdir else policy.workspace
        policy.check_read(path)
        stat = await fs.stat(path)
    except OSError as error:
        raise ToolError(f"cannot enter {workdir or policy.workspace}: {error.strerror}.") from None
    if stat and stat.kind == "directory":
        return path
    if path == policy.workspace:
        message = f"the workspace {path} no longer exists. The user has to put it back, or point the session elsewhere."
        raise ToolError(message, "NO_WORKSPACE")
    raise ToolError(f"workdir {path} is not a directory.")
