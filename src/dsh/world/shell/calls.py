"""What every shell's tool does: review, confine, run, and report."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Annotated

import msgspec

from cordis import Context, Disposer, Options
from dsh.core.data import new_id
from dsh.core.tools import TOOLS, Call, Named, Result, Tool, ToolError, tool
from dsh.core.ui import CallView, TerminalCard
from dsh.features.jobs import JOBS, Ending, JobOutput, Jobs
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.rules import RULES, Script
from dsh.safety.sandbox import SANDBOX, Justification, Permissions, Policy
from dsh.world.fs import FS
from dsh.world.shell import SHELL, Running
from dsh.world.shell.commands import how_it_ended
from dsh.world.shell.output import Capture, excerpt
from dsh.world.subprocess import SUBPROCESS, Command, Exit

NEEDS = [TOOLS, SHELL, SANDBOX, RULES, FS, SUBPROCESS, CREDENTIALS]

Positive = Annotated[int, msgspec.Meta(gt=0)]

#: Seconds to wait for the end of the output, which a child that is left running can hold open.
_DRAIN = 0.1


class Config(Options):
    timeout_ms: Positive = 120_000
    max_timeout_ms: Positive = 3_600_000
    #: Characters of output that the model gets.
    max_output: Annotated[int, msgspec.Meta(ge=100)] = 24_000


class Dialect(msgspec.Struct, frozen=True):
    tool: str
    language: str
    #: From the text and the working directory: what the rules judge, and what is run.
    judged: Callable[[str, str | None], Script]
    command: Callable[[Context, Policy, str, str | None], Awaitable[Command]]


def offer(ctx: Context, config: Config, dialect: Dialect) -> None:
    @tool(view=lambda arguments: CallView(arguments["command"], "execute"), spill=False, confined=True)
    async def run(
        call: Call,
        command: str,
        description: Annotated[str | None, "What it does, in a few words."] = None,
        timeout_ms: Annotated[int | None, Named("timeoutMs")] = None,
        workdir: str | None = None,
        run_in_background: Annotated[bool, "Start it as a job, with no timeout. You are told when it ends."] = False,
        sandbox_permissions: Permissions = None,
        justification: Justification = None,
    ) -> Result:
        """Run a command in a fresh {}, in the workspace or workdir, with no stdin or terminal.

        Gives stdout and stderr together; long output is cut and saved to a file.
        """
        permissions = sandbox_permissions if ctx[SHELL].confines else None
        ask = await ctx[RULES].review(call, dialect.judged(command, workdir))
        unconfined = await ctx[SHELL].question(call.agent) if ask or permissions else None
        policy = await ctx[SANDBOX].widen(call, permissions, justification, TerminalCard(command), ask, unconfined)
        jobs = _jobs_with_room(call) if run_in_background else None
        program = await dialect.command(ctx, policy, command, workdir)
        running = await ctx[SHELL].spawn(call.agent.ctx, call, policy, program)
        if jobs:
            job = jobs.start(call.agent, command, partial(_in_background, running))
            return Result.of(f"Started {job.state.id}.")
        limit_ms = min(timeout_ms, config.max_timeout_ms) if timeout_ms and timeout_ms > 0 else config.timeout_ms
        return await _in_foreground(call, policy, running, limit_ms, config.max_output)

    ctx[RULES].reviews_itself(ctx, dialect.tool)
    description = f"{run.description.format(dialect.language)} Default timeout: {config.timeout_ms} ms."
    offered = msgspec.structs.replace(run, name=dialect.tool, description=description)
    _register(ctx, offered if ctx[SHELL].confines else offered.without("sandbox_permissions", "justification"))


def _register(ctx: Context, shell_tool: Tool) -> None:
    """Register the tool, advertising `run_in_background` only while there is a jobs service."""
    tools, foreground_only = ctx[TOOLS], shell_tool.without("run_in_background")
    registration = tools.register(ctx, foreground_only)

    def switch_to(variant: Tool) -> None:
        nonlocal registration
        if not registration.undone:
            registration.undo()
            registration = tools.register(ctx, variant)

    def while_there_are_jobs(_: Context) -> Disposer:
        switch_to(shell_tool)
        return lambda: switch_to(foreground_only)

    ctx.inject([JOBS], while_there_are_jobs)


def _jobs_with_room(call: Call) -> Jobs:
    if not (jobs := call.ctx.get(JOBS)):
        raise ToolError("background jobs are switched off. Run it in the foreground.")
    jobs.check_room(call.agent)
    return jobs


async def _in_background(running: Running, output: JobOutput) -> Ending:
    """The job lasts while the command, or anything that it started, holds the output open."""
    process = running.process
    ending: Exit | None = None
    survivors: list[str] = []
    try:
        while data := await process.stdout.read(1 << 18):
            output.write(data)
        ending = await process.wait()
        survivors = await process.survivors()
    finally:
        if not survivors:
            await process.stop()
        notes = await running.review(output.tail(), ending not in (None, Exit(0)))
        output.write("".join(f"\n[{note}]" for note in notes).encode())
    return Ending(ending == Exit(0), how_it_ended(ending) + (f"; {_still_running(survivors)}" if survivors else ""))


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
            notes.insert(0, how_it_ended(ending))
        notes.extend(await running.review(output, ending != Exit(0)))
        text = "\n".join(filter(None, [output.rstrip("\n"), *(f"[{note}]" for note in notes)])) or "(no output)"
        if ending and ending.lost:
            raise ToolError(f"{ending.lost}. It may have done part of its work. Its output:\n{output}", "DISCONNECTED")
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


def _still_running(survivors: list[str]) -> str:
    listed = "; ".join(line[:100] for line in survivors[:5]) + ("; ..." if len(survivors) > 5 else "")
    return f"still running until the session ends, its further output dropped: {listed}"
