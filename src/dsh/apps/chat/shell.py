"""`!command`: the user's own command, so no sandbox holds it. The model is told what it printed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from cordis import Context, CordisError
from dsh.core.agent import Agent
from dsh.core.commands import COMMAND_RAN, CommandRan, Output
from dsh.core.llm import Source
from dsh.safety.credentials import CREDENTIALS
from dsh.world.shell.commands import UNATTENDED, how_it_ended
from dsh.world.shell.output import Capture, excerpt
from dsh.world.subprocess import SUBPROCESS, Command, Exit

_MAX_OUTPUT = 24_000
#: Seconds to wait for the end of the output, which a child that is left running can hold open.
_DRAIN = 0.2


async def run_shell(ctx: Context, agent: Agent, script: str, report: Callable[[str], None]) -> None:
    """If cancelled, it stops the command, and logs what that had printed."""
    if not (subprocess := ctx.get(SUBPROCESS)):
        raise CordisError("no row provides `subprocess`, so no command can be run.")
    argv = [await subprocess.which("bash") or "sh", "-c", script]
    try:
        process = await subprocess.spawn(agent.ctx, Command(argv, agent.session.cwd, UNATTENDED, merge=True))
    except OSError as error:
        raise CordisError(f"the command could not be started: {error.strerror}.") from None
    capture = Capture(ctx[CREDENTIALS].mask, report)
    reader = asyncio.create_task(capture.drain(process.stdout))
    ending: Exit | None = None
    with suppress(asyncio.CancelledError):
        ending = await process.wait()
        await asyncio.wait([reader], timeout=_DRAIN)
    await process.stop()
    await reader
    text = await capture.finish()
    output = "[binary output]" if text is None else text.rstrip()
    if len(output) > _MAX_OUTPUT:
        output = excerpt(output, _MAX_OUTPUT, f"cut from {capture.size:,} bytes of output")
    if ending != Exit(0):
        output = f"{output}\n[{how_it_ended(ending) if ending else 'interrupted'}]".lstrip("\n")
    agent.session.append(COMMAND_RAN, CommandRan(f"!{script}", Output(output or "(no output)")))
    agent.inject(f"<shell>\nThe user ran: {script}\n{output}\n</shell>", Source("shell"))
