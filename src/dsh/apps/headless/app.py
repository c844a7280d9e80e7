"""Opens the session that the command line names, runs the task, and turns the outcome into an exit status."""

import argparse
import asyncio
import sys

from msgspec import UNSET, to_builtins

from cordis import Context
from cordis.errors import log
from dsh.apps.headless.json_lines import JsonLines
from dsh.apps.headless.options import parse, read_task
from dsh.apps.headless.refusals import Refusal, watch_refusals
from dsh.core.agent import Agent, finished, model_of
from dsh.core.agent.opening import NEEDS, last_answer, open_agent
from dsh.core.agent.options import opening_of
from dsh.core.commands import COMMANDS, Output, UnknownCommandError
from dsh.core.data import encode
from dsh.core.llm import LLM, ModelError
from dsh.core.session import SessionError
from dsh.core.session.events import (
    NOTICE,
    EndReason,
)
from dsh.core.tools import TOOLS
from dsh.core.ui import plain, printable
from dsh.core.ui.progress import ProgressLines
from dsh.features.jobs import JOBS
from dsh.features.structured import Expectation
from dsh.launch import APP, HOST, UsageError
from dsh.safety.limits import LIMITS, Budget
from dsh.safety.rules import RULES, RuleError
from dsh.safety.sandbox import SANDBOX
from dsh.world import WORLD
from dsh.world.fs import FS

inject = [*NEEDS, COMMANDS, HOST, RULES, TOOLS]


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))


async def run(ctx: Context) -> int:
    options = parse(ctx[HOST])
    task = await read_task(options.task)
    try:
        ctx[RULES].allow_for_run(ctx, options.allow)
        agent = await _open_agent(ctx, options)
    except (ModelError, RuleError, SessionError) as error:
        raise UsageError(str(error)) from None
    refusals = watch_refusals(ctx, options.allow)

    expected = Expectation(ctx, agent, options.output_schema) if options.output_schema else None
    is_command = ctx[COMMANDS].is_command(task)
    if not is_command:
        agent.followup(task)  # Stored before the session's id is printed.
    output = JsonLines(agent) if options.json else None
    if not output:
        model = model_of(agent, ctx[LLM])
        ProgressLines(agent.ctx).line(f"session {agent.id} · {model} · {ctx[SANDBOX].mode(agent)}", "dim")
    said = Output()
    try:
        if is_command:
            said = await ctx[COMMANDS].run(agent, task)
        reason = await finished(agent)
    except UnknownCommandError as error:
        raise UsageError(str(error)) from None
    except asyncio.CancelledError:
        agent.cancel("signal", keep_inbox=True)
        await agent.idle()
        raise
    finally:
        answer = last_answer(agent.session, agent.session.opened_at) or _command_text(said)
        if expected:
            answer = "" if expected.value is UNSET else encode(expected.value).decode()
        _name_unfinished_jobs(ctx, agent)
        await agent.dispose()
        _print_ending(output, answer, refusals)
    if expected and not answer and reason == EndReason("completed"):
        reason = EndReason("error", message="the model did not hand in a result that fits the schema.")
    return _exit_status(EndReason("error", message=said.text) if said.failed else reason, refusals)


async def _open_agent(ctx: Context, options: argparse.Namespace) -> Agent:
    limits, budget = ctx.get(LIMITS), Budget(options.max_steps, options.max_time, options.max_cost)
    if not limits and budget != Budget():
        raise UsageError("--max-steps, --max-time and --max-cost need the row `limits`, which is not running.")
    agent = await open_agent(ctx, opening_of(options))
    if limits:
        limits.set_budget(agent, budget)
    for notice in agent.session.all(NOTICE, since=agent.session.opened_at):
        log.warning("%s", notice.text)
    if options.session_id and not options.cwd and agent.session.cwd != await ctx[FS].resolve(ctx[WORLD].cwd):
        log.warning("this session works in %s; --cwd moves it.", agent.session.cwd)
    return agent


def _name_unfinished_jobs(ctx: Context, agent: Agent) -> None:
    jobs = ctx.get(JOBS)
    for job in jobs.of(agent) if jobs else ():
        if job.state.status == "running":
            log.warning("the run is over, so this is stopped: %s", job.state)


def _command_text(said: Output) -> str:
    next_steps = [
        said.confirm and f"Nothing has changed yet. To go ahead, run: {said.confirm}",
        said.switch_to and f"Carry on with --session-id {said.switch_to}",
    ]
    return "" if said.failed else "\n\n".join(filter(None, [said.text, *map(plain, said.cards), *next_steps]))


def _print_ending(output: JsonLines | None, answer: str, refusals: list[Refusal]) -> None:
    if output:
        output.flush()
        for refusal in refusals:
            output.write("status", phase="refused", **to_builtins(refusal))
        output.write("final", text=answer)
        output.flush()
    elif answer:
        print(printable(answer) if sys.stdout.isatty() else answer, flush=True)
    for refusal in refusals:
        log.warning("%s", refusal)


def _exit_status(reason: EndReason | None, refusals: list[Refusal]) -> int:
    if not reason or reason.kind == "completed":
        return 3 if refusals else 0
    log.error("%s", reason.explanation)
    if reason.kind in ("blocked", "max-tokens") or reason.cause == "limit":
        return 3
    return 2 if reason.cause == "setup" else 1
