"""The `bash` tool."""

import asyncio
import signal
from contextlib import suppress
from typing import Annotated

import msgspec

from cordis import Context, Options
from dsh.core.data import new_id
from dsh.core.tools import TOOLS, Call, Named, Result, tool
from dsh.core.ui import CallView, TerminalCard
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.rules import RULES, Script
from dsh.safety.sandbox import SANDBOX, Justification, Permissions, Policy
from dsh.world.fs import FS
from dsh.world.shell import SHELL, Running
from dsh.world.shell.commands import script
from dsh.world.shell.output import Capture, excerpt
from dsh.world.subprocess import SUBPROCESS, Exit

inject = [TOOLS, SHELL, SANDBOX, RULES, FS, SUBPROCESS, CREDENTIALS]

Positive = Annotated[int, msgspec.Meta(gt=0)]

#: Seconds to wait for the end of the output, which a child that is left running can hold open.
_DRAIN = 0.1


class Config(Options):
    timeout_ms: Positive = 120_000
    max_timeout_ms: Positive = 3_600_000
    #: Characters of output that the model gets.
    max_output: Annotated[int, msgspec.Meta(ge=100)] = 24_000


def apply(ctx: Context, config: Config) -> None:
    @tool(view=lambda arguments: CallView(arguments["command"], "execute"), spill=False)
    async def bash(
        call: Call,
        command: str,
        description: Annotated[str | None, "What it does, in a few words."] = None,
        timeout_ms: Annotated[int | None, Named("timeoutMs")] = None,
        workdir: str | None = None,
        sandbox_permissions: Permissions = None,
        justification: Justification = None,
    ) -> Result:
        """Run a command in a fresh bash, in the workspace or workdir, with no stdin or terminal.

        Gives stdout and stderr together; long output is cut and saved to a file.
        """
        permissions = sandbox_permissions if ctx[SHELL].confines else None
        ask = await ctx[RULES].review(call, Script(command, workdir))
        policy = await ctx[SANDBOX].widen(call, permissions, justification, TerminalCard(command), ask)
        running = await ctx[SHELL].spawn(call.agent.ctx, call, policy, await script(ctx, policy, command, workdir))
        limit_ms = min(timeout_ms, config.max_timeout_ms) if timeout_ms and timeout_ms > 0 else config.timeout_ms
        return await _in_foreground(call, policy, running, limit_ms, config.max_output)

    ctx[RULES].reviews_itself(ctx, "bash")
    offered = msgspec.structs.replace(bash, description=f"{bash.description} Default timeout: {config.timeout_ms} ms.")
    ctx[TOOLS].register(
        ctx, offered if ctx[SHELL].confines else offered.without("sandbox_permissions", "justification")
    )


async def _in_foreground(call: Call, policy: Policy, running: Running, limit_ms: int, max_output: int) -> Result:
    process = running.process
    capture = Capture(call.ctx[CREDENTIALS].mask, call.report)
    reader = asyncio.create_task(capture.drain(process.stdout))
    notes: list[str] = []
    ending: Exit | None = None
    try:
        async with asyncio.timeout(limit_ms / 1000):
            ending = await process.wait()
    except TimeoutError:
        notes.append(f"timed out after {limit_ms} ms, and was stopped with all that it started")
    except asyncio.CancelledError:
        notes.append("interrupted, and stopped with all that it started")

    async def conclude() -> Result:
        if ending and not reader.done():
            await asyncio.wait([reader], timeout=_DRAIN)
        if ending and (survivors := await process.survivors()):
            notes.append(_still_running(survivors))
        else:
            await process.stop()
            await reader
        output = await _shown(call, policy, capture, max_output)
        if ending and ending.code != 0:
            notes.insert(0, f"exit code {ending.code}" if ending.signal is None else _killed_by(ending.signal))
        notes.extend(await running.review(output, ending != Exit(0)))
        text = "\n".join(filter(None, [output.rstrip("\n"), *(f"[{note}]" for note in notes)])) or "(no output)"
        result = Result.of(text, TerminalCard(call.arguments["command"], ending.code if ending else None))
        return msgspec.structs.replace(result, value=ending)

    # No cancellation may skip the review, or leave a process half stopped.
    concluding = asyncio.create_task(conclude())
    while not concluding.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([concluding])
    return concluding.result()


async def _shown(call: Call, policy: Policy, capture: Capture, limit: int) -> str:
    text = await capture.finish()
    if text is None:
        return f"[{capture.size:,} bytes of binary output, or of text that is not UTF-8. Pipe it through od or iconv.]"
    if len(text) <= limit:
        return text
    path = f"{policy.temp}/output-{new_id()[:8]}.txt"
    try:
        await call.ctx[FS].write(path, text.encode(), mode=0o600)
        saved = f"{'all of it is' if capture.whole else 'more of its start and end is'} in {path}"
    except OSError as error:
        saved = f"it could not be saved: {error.strerror}"
    return excerpt(text, limit, f"cut from {capture.size:,} bytes of output; {saved}")


def _killed_by(number: int) -> str:
    return f"killed by signal {number}: {signal.strsignal(number)}"


def _still_running(survivors: list[str]) -> str:
    listed = "; ".join(line[:100] for line in survivors[:5]) + ("; ..." if len(survivors) > 5 else "")
    return f"still running until the session ends, its further output dropped: {listed}"
