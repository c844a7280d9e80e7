"""Opens the session that the command line names, runs the task, and turns the outcome into an exit status."""

import argparse
import asyncio
import os
import sys

from msgspec import to_builtins
from msgspec.structs import replace

from cordis import Context
from cordis.errors import log
from dsh.apps.headless.json_lines import JsonLines
from dsh.apps.headless.options import parse, read_task
from dsh.apps.headless.refusals import Refusal, watch_refusals
from dsh.core.agent import AGENTS, Agent, finished
from dsh.core.commands import COMMANDS, Output, UnknownCommandError
from dsh.core.llm import LLM, ModelChoice, ModelError, text_of
from dsh.core.session import SESSIONS, Session, SessionError
from dsh.core.session.events import (
    ASSISTANT_MESSAGE,
    MODEL_CHOICE,
    NOTICE,
    TURN_START,
    WORKING_DIRECTORY,
    EndReason,
    WorkingDirectory,
)
from dsh.core.ui import plain, printable
from dsh.core.ui.progress import Progress
from dsh.launch import APP, HOST, UsageError
from dsh.safety.limits import LIMITS, Budget
from dsh.safety.rules import RULES, RuleError
from dsh.safety.sandbox import SANDBOX
from dsh.world import WORLD
from dsh.world.fs import FS

inject = [HOST, SESSIONS, AGENTS, COMMANDS, LLM, RULES, SANDBOX, FS, WORLD]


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

    is_command = ctx[COMMANDS].is_command(task)
    if not is_command:
        agent.followup(task)  # Stored before the session's id is printed.
    output = JsonLines(agent) if options.json else None
    if not output:
        model = agent.session.last(MODEL_CHOICE) or ctx[LLM].choose()
        Progress(agent.ctx).line(f"session {agent.id} · {model} · {ctx[SANDBOX].mode(agent)}", "dim")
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
        answer = _answer(agent.session) or _command_text(said)
        await agent.dispose()
        _print_ending(output, answer, refusals)
    return _exit_status(EndReason("error", message=said.text) if said.failed else reason, refusals)


async def _open_agent(ctx: Context, options: argparse.Namespace) -> Agent:
    sessions, limits = ctx[SESSIONS], ctx.get(LIMITS)
    budget = Budget(options.max_steps, options.max_time, options.max_cost)
    if not limits and budget != Budget():
        raise UsageError("--max-steps, --max-time and --max-cost need the row `limits`, which is not running.")
    cwd = await ctx[FS].resolve(os.path.join(ctx[WORLD].cwd, options.cwd or ""))
    await _check_folder(ctx, cwd, "Give --cwd one that exists.")
    earlier = sessions.latest(cwd) if options.latest else options.session_id
    if options.latest and not earlier:
        raise UsageError(f"no session was started in {cwd}, so there is none to continue.")

    if earlier:
        session = sessions.fork(earlier) if options.fork else sessions.resume(earlier)
        model = _choose_model(ctx, options, session.last(MODEL_CHOICE))
        await _carry_on(ctx, session, cwd, move=bool(options.cwd))
    else:
        model = _choose_model(ctx, options, None)
        session = sessions.create(cwd)
    if options.model or options.effort:
        session.append(MODEL_CHOICE, model)
    agent = await ctx[AGENTS].create(session)
    if limits:
        limits.set_budget(agent, budget)
    if options.permission:
        ctx[SANDBOX].set_mode(agent, options.permission)
    return agent


def _choose_model(ctx: Context, options: argparse.Namespace, current: ModelChoice | None) -> ModelChoice:
    model = current if current and not options.model else ctx[LLM].choose(options.model)
    ctx[LLM].check(model)
    return replace(model, effort=options.effort or model.effort)


async def _carry_on(ctx: Context, session: Session, cwd: str, *, move: bool) -> None:
    for notice in session.all(NOTICE, since=session.opened_at):
        log.warning("%s", notice.text)
    if session.cwd == cwd:
        return
    if move:
        session.append(WORKING_DIRECTORY, WorkingDirectory(cwd))
    else:
        await _check_folder(ctx, session.cwd, "If the project has moved, give its new place with --cwd.")
        log.warning("this session works in %s; --cwd moves it.", session.cwd)


async def _check_folder(ctx: Context, path: str, remedy: str) -> None:
    try:
        stat = await ctx[FS].stat(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be the working folder: {error.strerror}. {remedy}") from None
    if not stat or stat.kind != "directory":
        raise UsageError(f"the folder {path} does not exist. {remedy}")


def _answer(session: Session) -> str:
    """The last turn's last reply, unless that was only a remark between calls."""
    said = session.last(ASSISTANT_MESSAGE)
    is_answer = session.last_seq(ASSISTANT_MESSAGE) > session.last_seq(TURN_START) >= session.opened_at
    return text_of(said.message.content) if said and is_answer and not said.message.calls else ""


def _command_text(said: Output) -> str:
    next_steps = [
        said.confirm and f"Nothing has changed yet. To go ahead, run: {said.confirm}",
        said.switch_to and f"Carry on with --session-id {said.switch_to}",
    ]
    return "" if said.failed else "\n\n".join(filter(None, [said.text, *map(plain, said.cards), *next_steps]))


def _print_ending(output: JsonLines | None, answer: str, refusals: list[Refusal]) -> None:
    if output:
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
    log.error("%s", reason.message or f"the turn was {reason.kind} ({reason.cause}).")
    if reason.kind in ("blocked", "max-tokens") or reason.cause == "limit":
        return 3
    return 2 if reason.cause == "setup" else 1
