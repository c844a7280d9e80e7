"""Runs the demo in a temporary folder, and shows it as `dsh headless` would."""

import sys
import tempfile
from pathlib import Path

from cordis import Context, Next
from dsh.apps.demo.play import FIXED, NOT_FIXED, PROJECT, TASK, ScriptedRoute
from dsh.core.agent import AGENTS
from dsh.core.llm import LLM, ModelChoice, text_of
from dsh.core.session import SESSIONS
from dsh.core.session.events import MODEL_CHOICE
from dsh.core.ui.progress import Progress
from dsh.launch import APP, HOST
from dsh.launch.arguments import Parser
from dsh.safety.approval import APPROVAL_REQUEST, Answer, Asking

inject = [HOST, SESSIONS, AGENTS, LLM]

MODEL = ModelChoice("demo", "scripted")


def apply(ctx: Context) -> None:
    ctx[LLM].register(ctx, MODEL.provider, ScriptedRoute(0.04 if sys.stderr.isatty() else 0))
    ctx.provide(APP, lambda: run(ctx))


async def run(ctx: Context) -> int:
    Parser(ctx[HOST], "Watch a scripted model fix a small project with the real tools.").parse_args(ctx[HOST].args)
    with tempfile.TemporaryDirectory(prefix="dsh-demo-") as folder:
        for name, source in PROJECT.items():
            Path(folder, name).write_text(source, encoding="utf-8")
        session = ctx[SESSIONS].create(str(Path(folder).resolve()))
        session.append(MODEL_CHOICE, MODEL)
        agent = await ctx[AGENTS].create(session)
        agent.ctx.on(APPROVAL_REQUEST, _agree)
        progress = Progress(agent.ctx)
        progress.line(
            f"The model in this demo is a script, not an AI. The tools are real, and work in {folder}.", "dim"
        )
        progress.line(f"> {TASK}", "bold")
        try:
            agent.followup(TASK)
            await agent.idle()
            fixed = text_of(session.surface.messages[-1].content) == FIXED
        finally:
            await agent.dispose()
    print(FIXED if fixed else NOT_FIXED, flush=True)
    progress.line('\nFor a real model, run `dsh login`, and then in your project: dsh headless "your task"', "dim")
    return 0 if fixed else 1


async def _agree(asking: Asking, next: Next[Answer]) -> Answer:
    """Without a sandbox every command asks. The script's are known."""
    return Answer("allowed-once")
