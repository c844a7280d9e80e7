"""Puts a prompt up, and only then loads what draws the conversation."""

import argparse
import asyncio
import importlib
import sys
from collections.abc import Callable

from cordis import Context, CordisError
from dsh.apps.chat.terminal import Terminal
from dsh.core.agent.opening import NEEDS, Opening
from dsh.core.agent.options import add_session_options, opening_of
from dsh.core.commands import COMMANDS
from dsh.core.llm import ModelError
from dsh.core.questions import QUESTIONS
from dsh.core.session import SessionError
from dsh.launch import APP, HOST, App, Host, UsageError
from dsh.launch.arguments import Parser
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.rules import RULES, RuleError

inject = [*NEEDS, COMMANDS, CREDENTIALS, HOST, QUESTIONS, RULES]

#: How often to look for the chat's row after it has stopped. A reload pauses between stopping and starting rows.
_LOOKS = 20


def apply(ctx: Context) -> None:
    chat: App = Chat(ctx)
    ctx.provide(APP, chat)


class Chat:
    """It keeps the terminal through a reload of its own row, and goes on with the row's new context."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def __call__(self) -> int:
        host = self._ctx[HOST]
        options = _parse(host)
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise UsageError(
                'the chat needs a terminal. From a script or a pipe, use: dsh headless "TASK". See: dsh --help'
            )
        self._credentials = self._ctx[CREDENTIALS]
        terminal = _terminal(host, lambda text: self._credentials.mask(text))
        try:
            self._ctx[RULES].allow_for_run(self._ctx, options.allow)
            await terminal.run(self._converse(terminal, options))
        except (ModelError, RuleError, SessionError) as error:
            raise UsageError(str(error)) from None
        return 0

    async def _converse(self, terminal: Terminal, options: argparse.Namespace) -> None:
        await asyncio.to_thread(importlib.import_module, "dsh.apps.chat.conversation")
        from dsh.apps.chat.conversation import Conversation

        opening, prompt, pick = opening_of(options), " ".join(options.prompt), options.resume
        while session_id := await Conversation(self._ctx, terminal).run(opening, prompt, pick):
            ctx = self._ctx = await self._restarted(session_id)
            self._credentials = ctx[CREDENTIALS]
            ctx[RULES].allow_for_run(ctx, options.allow)
            opening, prompt, pick = Opening(session_id=session_id), "", None

    async def _restarted(self, session_id: str) -> Context:
        for _ in range(_LOOKS):
            await self._ctx.settle()
            if isinstance(app := self._ctx.get(APP), Chat):
                return app._ctx
            await asyncio.sleep(0.05)
        advice = f"`dsh doctor chat` says which. Then carry on with: dsh --resume {session_id}"
        raise CordisError(f"a plugin that the chat runs on was removed. {advice}")


def _parse(host: Host) -> argparse.Namespace:
    parser = Parser(host, "Chat in this terminal. /help lists the commands, and /keys the keys.")
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the first thing to say")
    add_session_options(parser, picker=True)
    options = parser.parse_args(host.args)
    if options.fork and not (options.session_id or options.latest or options.resume is not None):
        parser.error("--fork needs --continue, --resume or --session-id")
    return options


def _terminal(host: Host, mask: Callable[[str], str]) -> Terminal:
    if host.env.get("TERM") in ("dumb", "unknown"):
        from dsh.apps.chat.dumb import DumbTerminal

        return DumbTerminal()
    from dsh.apps.chat.history import PrivateHistory
    from dsh.apps.chat.screen import Screen

    history = PrivateHistory(host.home / "history", mask)
    # The Linux console and xterm are the two that do not wrap their lines anew when they are resized.
    folds = host.env.get("TERM") != "linux" and ("XTERM_VERSION" not in host.env or "TMUX" in host.env)
    return Screen(history, colour=not host.env.get("NO_COLOR"), folds=folds)
