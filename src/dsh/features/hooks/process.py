"""Running one hook's command."""

import asyncio
import re
from contextlib import suppress

import msgspec

from cordis import Context
from dsh.features.hooks import Hook
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS, Command, Process
from dsh.world.subprocess.lookup import projects_last
from dsh.world.subprocess.reading import Kept

_MAX_OUTPUT = 8_000_000
#: Seconds to wait for the end of the output, which a child that is left running can hold open.
_DRAIN = 0.2


class Finished(msgspec.Struct, frozen=True):
    code: int | None = None
    stdout: str = ""
    stderr: str = ""
    #: Why there is no exit code.
    mishap: str = ""


async def run(ctx: Context, hook: Hook, payload: bytes, cwd: str, project: str, timeout: float) -> Finished:
    variables = {"CLAUDE_PROJECT_DIR": project, "DSH_PROJECT_DIR": project}
    try:
        variables |= await projects_last(ctx[FS], ctx[SUBPROCESS], {cwd, project})
        process = await ctx[SUBPROCESS].spawn(ctx, Command(_argv(hook, project), cwd, variables, stdin=True))
    except (OSError, ValueError) as error:
        return Finished(mishap=f"could not start: {error}")
    stdout, stderr = Kept(_MAX_OUTPUT), Kept(_MAX_OUTPUT)
    chores = [_feed(process, payload), stdout.drain(process.stdout), stderr.drain(process.stderr)]
    tasks = list(map(asyncio.create_task, chores))
    survivors = []
    try:
        async with asyncio.timeout(timeout):
            ended = await process.wait()
        if survivors := await process.survivors():
            await asyncio.wait(tasks, timeout=_DRAIN)
        else:
            await asyncio.wait(tasks, timeout=timeout)
    except TimeoutError:
        return Finished(mishap=f"was stopped after {timeout:g} s. Give it a longer `timeout` if it needs one")
    except OSError as error:
        return Finished(mishap=f"was cut off: {error}")
    finally:
        for task in tasks:
            task.cancel()
        if not survivors:
            await process.stop()
    return Finished(
        ended.code, stdout.text, stderr.text, f"was killed by signal {ended.signal}" if ended.signal else ""
    )


def _argv(hook: Hook, project: str) -> list[str]:
    if hook.args is not None:
        return [
            re.sub(r"\$\{(CLAUDE|DSH)_PROJECT_DIR\}", lambda _: project, word) for word in (hook.command, *hook.args)
        ]
    return ["bash", "-c", hook.command] if hook.shell == "bash" else ["pwsh", "-NoProfile", "-Command", hook.command]


async def _feed(process: Process, payload: bytes) -> None:
    with suppress(OSError):  # A hook need not read its input.
        await process.write(payload + b"\n")
        process.close_stdin()
