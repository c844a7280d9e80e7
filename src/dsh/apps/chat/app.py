"""Puts a prompt up, and only then loads what draws the conversation."""

import argparse
import asyncio
import importlib
import sys

from cordis import Context, CordisError
from dsh.apps.chat.terminal import Terminal
from dsh.core.agent.opening import NEEDS
from dsh.core.agent.options import add_session_options
from dsh.core.commands import COMMANDS
from dsh.core.llm import ModelError
from dsh.core.questions import QUESTIONS
from dsh.core.session import SessionError
from dsh.launch import APP, HOST, Host, UsageError
from dsh.launch.arguments import Parser
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.rules import RULES, RuleError

inject = [*NEEDS, COMMANDS, CREDENTIALS, HOST, QUESTIONS, RULES]


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))


async def run(ctx: Context) -> int:
    options = _parse(ctx[HOST])
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            'the chat needs a terminal. From a script or a pipe, use: dsh headless "TASK". See: dsh --help'
        )
    terminal = _terminal(ctx)
    unloading = ctx.defer(terminal.quit, "chat")
    try:
        ctx[RULES].allow_for_run(ctx, options.allow)
        await terminal.run(_converse(ctx, terminal, options))
    except (ModelError, RuleError, SessionError) as error:
        raise UsageError(str(error)) from None
    finally:
        was_unloaded = unloading.undone
        unloading.forget()
    if was_unloaded:
        raise CordisError("a plugin that the chat runs on was reloaded or removed. Start dsh again to carry on.")
    return 0


def _parse(host: Host) -> argparse.Namespace:
    parser = Parser(host, "Chat in this terminal. /help lists the commands, and /keys the keys.")
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the first thing to say")
    add_session_options(parser, picker=True)
    options = parser.parse_args(host.args)
    if options.fork and not (options.session_id or options.latest or options.resume is not None):
        parser.error("--fork needs --continue, --resume or --session-id")
    return options


def _terminal(ctx: Context) -> Terminal:
    host = ctx[HOST]
    if host.env.get("TERM") in ("dumb", "unknown"):
        from dsh.apps.chat.dumb import DumbTerminal

        return DumbTerminal()
    from dsh.apps.chat.history import PrivateHistory
    from dsh.apps.chat.screen import Screen

    history = PrivateHistory(host.home / "history", lambda text: ctx[CREDENTIALS].mask(text))
    folds = host.env.get("TERM") != "linux" and ("XTERM_VERSION" not in host.env or "TMUX" in host.env)
    return Screen(history, colour=not host.env.get("NO_COLOR"), folds=folds)


async def _converse(ctx: Context, terminal: Terminal, options: argparse.Namespace) -> None:
    await asyncio.to_thread(importlib.import_module, "dsh.apps.chat.conversation")
    from dsh.apps.chat.conversation import Conversation

    await Conversation(ctx, terminal).run(options)
