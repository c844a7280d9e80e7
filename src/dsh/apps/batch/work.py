"""Running one task. This machine and a cluster's workers both use `run_task`."""

import asyncio
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cordis import Context, CordisError
from dsh.apps.batch.copy import Copy, remove
from dsh.apps.batch.tasks import Task
from dsh.core.agent import Agent, finished
from dsh.core.agent.opening import NEEDS as OPENING_NEEDS
from dsh.core.agent.opening import Opening, last_answer, open_agent
from dsh.core.data import Data, encode
from dsh.core.session.events import EndReason
from dsh.core.tools import own_call
from dsh.features.usage import USAGE
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.limits import LIMITS
from dsh.safety.rules import RULES, Entry
from dsh.safety.sandbox import SANDBOX
from dsh.world.shell import SHELL
from dsh.world.shell.commands import script
from dsh.world.shell.output import Capture
from dsh.world.subprocess import SUBPROCESS

NEEDS = [*OPENING_NEEDS, CREDENTIALS, HOST, LIMITS, RULES, SHELL, SUBPROCESS, USAGE]

#: Failures that say nothing about the task, and would meet every other task too.
_NOT_THE_TASKS_FAULT = ("setup", "auth", "quota", "unreachable", "storage")


class Terms(msgspec.Struct, frozen=True):
    """What the command line says about every task."""

    opening: Opening
    allow: list[str]
    #: The batch's own output, which may lie in a workspace. No task gets to see another's answer.
    left_out: tuple[str, ...] = ()


class TaskResult(Data, omit_defaults=False):
    """A line of `results.jsonl`."""

    id: str | int
    passed: bool
    reason: EndReason
    answer: str = ""
    #: US dollars; `None` if the price is not known.
    cost: float | None = 0
    seconds: float = 0
    #: The end of the check's output.
    check: str | None = None
    diff: str | None = None
    log: str | None = None


class Done(msgspec.Struct, frozen=True):
    result: TaskResult
    diff: bytes | None = None
    log: bytes | None = None


async def run_task(ctx: Context, task: Task, terms: Terms) -> Done:
    """Raises `CordisError` if the batch should stop, as without a key. The task then counts as not yet run."""
    started, scratch = time.monotonic(), Path(tempfile.mkdtemp(prefix="dsh-batch-"))
    try:
        copy = Copy(ctx, scratch)
        try:
            await copy.make(task, terms.left_out)
        except CordisError as error:
            return Done(TaskResult(task.id, False, EndReason("error", "workspace", ctx[CREDENTIALS].mask(str(error)))))
        agent = await open_agent(ctx, replace(terms.opening, cwd=str(copy.folder)))
        try:
            done = await _work(ctx, agent, task, terms, copy)
        finally:
            await agent.dispose()
        return replace(done, result=replace(done.result, seconds=round(time.monotonic() - started, 2)))
    finally:
        await asyncio.to_thread(remove, scratch)


async def _work(ctx: Context, agent: Agent, task: Task, terms: Terms, copy: Copy) -> Done:
    for rule in terms.allow:
        await ctx[RULES].add(agent, Entry("allow", rule, "session"))
    ctx[LIMITS].set_budget(agent, task.limits)
    agent.followup(task.prompt)
    reason = await finished(agent) or EndReason("error", "setup", "no plugin provides a loop.")
    if reason.kind == "error" and reason.cause in _NOT_THE_TASKS_FAULT:
        raise CordisError(reason.message)

    try:
        diff = ctx[CREDENTIALS].mask((await copy.diff()).decode("latin-1")).encode("latin-1")
    except CordisError as error:
        diff, reason = None, EndReason("error", "diff", str(error))
    passed, output = await _check(ctx, agent, task.check, task) if task.check else (reason.kind == "completed", None)
    spend, session = (await ctx[USAGE].tally(agent)).session, agent.session
    log = b"".join(encode(record) + b"\n" for record in (session.header, *session.events()))
    cost = None if spend.unpriced else spend.cost
    return Done(TaskResult(task.id, passed, reason, last_answer(session), cost, check=output), diff, log)


async def _check(ctx: Context, agent: Agent, command: str, task: Task) -> tuple[bool, str]:
    """Run it in the agent's sandbox. It is the user's own command, so the rules do not judge it."""
    policy = await ctx[SANDBOX].policy(agent)
    call = own_call(ctx, agent, "check", command=command)
    running = await ctx[SHELL].spawn(agent.ctx, call, policy, await script(ctx, policy, command))
    capture, passed, note = Capture(ctx[CREDENTIALS].mask, lambda text: None), False, ""
    reader = agent.ctx.spawn(capture.drain(running.process.stdout), "the check's output")
    try:
        passed = (await asyncio.wait_for(running.process.wait(), task.check_seconds)).code == 0
    except TimeoutError:
        note = f"[timed out after {task.check_seconds:g} s]"
    finally:
        await running.process.stop()
    await reader
    return passed, (await capture.finish() or "")[-2000:] + note
