"""Runs the demo in a temporary folder, and shows it as `dsh headless` would."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cordis import Context, Next
from dsh.apps.demo.play import FIXED, NOT_FIXED, PROJECT, TASK, ScriptedRoute
from dsh.core.agent import AGENTS
from dsh.core.llm import LLM, ModelChoice, text_of
from dsh.core.session import SESSIONS
from dsh.core.session.events import MODEL_CHOICE
from dsh.core.ui.progress import ProgressLines
from dsh.launch import APP, HOST
from dsh.launch.arguments import Parser
from dsh.safety.approval import APPROVAL_REQUEST, Answer, Asking

inject = [HOST, SESSIONS, AGENTS, LLM]

MODEL = ModelChoice("demo", "scripted")


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))


async def run(ctx: Context) -> int:
    args = ctx[HOST].args
    if "--web" in args:
        from dsh.apps.demo.tour import serve

        with _project() as folder:
            return await serve(ctx, folder, [arg for arg in args if arg != "--web"])
    parser = Parser(ctx[HOST], "Watch a scripted model fix a small project with the real tools.")
    parser.add_argument("--web", action="store_true", help="show it in the app; takes the options of dsh web")
    parser.parse_args(args)
    ctx[LLM].register(ctx, MODEL.provider, ScriptedRoute(0.04 if sys.stderr.isatty() else 0))
    with _project() as folder:
        session = ctx[SESSIONS].create(folder)
        session.append(MODEL_CHOICE, MODEL)
        agent = await ctx[AGENTS].create(session)
        agent.ctx.on(APPROVAL_REQUEST, _agree)
        progress = ProgressLines(agent.ctx)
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


@contextmanager
def _project() -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="dsh-demo-") as scratch:
        folder = Path(scratch, "stats").resolve()
        for name, source in PROJECT.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(source, encoding="utf-8")
        yield str(folder)


async def _agree(asking: Asking, next: Next[Answer]) -> Answer:
    """Without a sandbox every command asks. The script's are known."""
    return Answer("allowed-once")
