"""Passes what the user sends to an agent or a command, and moves from one session to the next."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from cordis import Context, CordisError
from cordis.timers import interval
from dsh import __version__
from dsh.apps.chat.asking import Asker
from dsh.apps.chat.commands import offer_commands
from dsh.apps.chat.completing import complete
from dsh.apps.chat.ink import Ink, one_line, words
from dsh.apps.chat.items import failure
from dsh.apps.chat.shell import run_shell
from dsh.apps.chat.status import StatusLine
from dsh.apps.chat.terminal import Client, Completion, Sent, Terminal
from dsh.apps.chat.view import View
from dsh.core.agent import AGENT_STATUS, INBOX_SPLICED, Agent, model_of
from dsh.core.agent.opening import Opening, open_agent, working_folder
from dsh.core.commands import COMMANDS
from dsh.core.llm import HUMAN, LLM, ModelChoice, text_of
from dsh.core.network import load_client
from dsh.core.questions import QUESTIONS
from dsh.core.session import SESSION_EVENT, Logged
from dsh.core.session.events import MODEL_CHOICE, STEP_END
from dsh.core.tools import TOOLS_PROGRESS
from dsh.core.ui import printable
from dsh.features.library import LIBRARY
from dsh.safety.approval import APPROVAL_REQUEST
from dsh.safety.sandbox import SANDBOX_MODE


class Conversation(Client):
    _agent: Agent
    _view: View
    _status: StatusLine

    def __init__(self, ctx: Context, terminal: Terminal) -> None:
        self._ctx, self._terminal = ctx, terminal
        self._ink = Ink(terminal)
        self._asker = Asker(ctx, terminal, self._ink)
        #: Deals with the line that was sent last. That takes a while for a `/command` or a `!command`.
        self._handling: asyncio.Task[None] | None = None
        self._wants_new = False

    async def run(self, opening: Opening, prompt: str, pick: str | None) -> str | None:
        """`pick` has the user choose a session first. Gives the session's id if it was a reload that ended this."""
        ctx = self._ctx
        ctx.on(APPROVAL_REQUEST, self._asker.approve)
        ctx[QUESTIONS].answer_with(ctx, self._asker.answer)
        offer_commands(ctx, self._terminal, self._asker, on_new=self._ask_for_new)
        if pick is not None:
            if not (picked := await self._asker.session(pick, await working_folder(ctx, opening.cwd))):
                return None
            opening = replace(opening, session_id=picked)
        self._follow(await self._open(opening))
        unloading = ctx.defer(self._terminal.quit, "chat")
        try:
            self._terminal.client = self
            ticking = interval(ctx, 0.1, lambda: self._terminal.refresh() if self.busy else None)
            ctx.spawn(load_client(), "preload")
            await self._asker.key_if_missing(self._model)
            sent: Sent | None = Sent(prompt)
            while sent:
                await self._attend_to(sent)
                sent = await self._terminal.sent.get()
            ticking.undo()
        finally:
            self._terminal.client = Client()
            reloading = unloading.undone
            unloading.forget()
            if reloading:
                await self._agent.dispose()
                self._ink.print(words("A plugin that the chat runs on is being reloaded.", "dim"))
            elif await self._close(self._agent):
                self._ink.print(words(f"To carry on: dsh --resume {self._agent.id}", "dim"))
        return self._agent.id if reloading else None

    @property
    def busy(self) -> bool:
        return self._agent.status == "running" or self._handling is not None or self._view.has_subagents

    def stop(self) -> None:
        agent = self._agent
        if self._handling:
            self._handling.cancel()
        elif self.busy:
            agent.cancel(keep_inbox=True)
            self._hand_back(agent)

    def live(self, rows: int) -> list[str]:
        return self._view.live(rows)

    def status(self) -> str:
        return self._status.text()

    async def complete(self, before: str) -> list[Completion]:
        return await complete(self._ctx, self._agent, before)

    @property
    def _model(self) -> ModelChoice:
        return model_of(self._agent, self._ctx[LLM])

    async def _attend_to(self, sent: Sent) -> None:
        """In a task of its own, so that Esc can stop it."""
        handling = self._handling = self._ctx.spawn(self._pass_on(sent), "input")
        try:
            await asyncio.wait([handling])
        finally:
            handling.cancel()
            self._handling = None
            self._view.end_command()
            self._terminal.refresh()

    async def _pass_on(self, sent: Sent) -> None:
        agent, text = self._agent, sent.text.rstrip()
        try:
            if self._ctx[COMMANDS].is_command(text):
                await self._command(text)
            elif text.startswith("!") and text != "!":
                self._view.begin_command(text)
                await run_shell(self._ctx, agent, text[1:], self._view.on_command_output)
            elif text:
                await self._prompt(text, queued=sent.queued)
        except CordisError as error:
            self._ink.print(failure(str(error)))
            self._terminal.draft(text)

    async def _prompt(self, text: str, *, queued: bool) -> None:
        await self._asker.key_if_missing(self._model)
        self._ctx[LLM].check(self._model)
        if self._agent.status == "running" and not queued:
            self._agent.steer(text)
        else:
            self._agent.followup(text)

    async def _command(self, line: str) -> None:
        self._view.begin_command(line)
        output = await self._ctx[COMMANDS].run(self._agent, line)
        if output.confirm and await self._asker.confirm(output.confirm):
            output = await self._ctx[COMMANDS].run(self._agent, output.confirm)
        if self._wants_new:
            self._wants_new = False
            await self._switch(self._opening_like_this())
        elif output.switch_to:
            await self._switch(Opening(session_id=output.switch_to))
        if output.draft:
            self._terminal.draft(printable(output.draft))

    def _ask_for_new(self) -> None:
        self._wants_new = True

    def _opening_like_this(self) -> Opening:
        """A new session in this one's folder, with the model and the mode that were chosen for it."""
        session = self._agent.session
        chosen = session.last(SANDBOX_MODE)  # Not the mode in force, which plan mode narrows.
        opening = Opening(session.cwd, permission=chosen.mode if chosen else None)
        if model := session.last(MODEL_CHOICE):
            return replace(opening, model=f"{model.provider}/{model.model}", effort=model.effort)
        return opening

    async def _open(self, opening: Opening) -> Agent:
        return await open_agent(self._ctx, replace(opening, check_model=False))

    async def _switch(self, opening: Opening) -> None:
        earlier = self._agent
        self._follow(await self._open(opening))
        await self._close(earlier)

    def _follow(self, agent: Agent) -> None:
        self._ink.print(one_line(("dsh", "bold cyan"), (f" {__version__} · {agent.session.cwd}", "dim")))
        view, status = View(self._ink, agent), StatusLine(self._ctx, agent, self._terminal.refresh)
        self._agent, self._view, self._status = agent, view, status

        def on_event(logged: Logged) -> None:
            view.on_event(logged)
            if logged.event.type == STEP_END.name and agent is self._agent:
                status.update_cost()
            if agent.status == "running" and logged.session is agent.session:
                self._terminal.refresh()

        agent.ctx.adopt(self._ctx.on(SESSION_EVENT, on_event))
        agent.ctx.on(TOOLS_PROGRESS, view.on_progress)
        agent.ctx.on(AGENT_STATUS, lambda _: self._terminal.refresh())
        self._hand_back(agent)

    def _hand_back(self, agent: Agent) -> None:
        """What the user sent and the model has not seen returns to the input."""
        if unseen := [message for message in agent.inbox.waiting() if message.source == HUMAN]:
            agent.inbox.remove(unseen)
            self._terminal.draft(printable("\n".join(text_of(message.content) for message in unseen)))

    async def _close(self, agent: Agent) -> bool:
        """Whether it is kept. A new session in which nothing was said is not, or `--continue` would pick it."""
        session = agent.session
        is_empty = not session.opened_at and session.last_seq(INBOX_SPLICED) < 0 and not session.header.forked_from
        await agent.dispose()
        if is_empty and (library := self._ctx.get(LIBRARY)):
            with suppress(CordisError):
                await library.delete(agent.id)
        return not is_empty
