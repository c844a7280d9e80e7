"""One session that a client has open."""

import asyncio
from contextlib import suppress
from itertools import islice

from cordis import Context, CordisError
from dsh.apps.acp.asking import Asker
from dsh.apps.acp.cards import fenced
from dsh.apps.acp.drawing import REPLAYED, Drawing
from dsh.apps.acp.options import CHANGES, Pickers
from dsh.apps.acp.params import Block, McpServer, TextBlock
from dsh.apps.acp.prompts import content_of
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS
from dsh.core.data import Json, new_id
from dsh.core.llm import LLM, text_of
from dsh.core.questions import QUESTIONS
from dsh.core.rpc import INVALID_PARAMS, Peer, RpcError
from dsh.core.session import SESSION_EVENT, Logged
from dsh.core.session.events import ASSISTANT_MESSAGE, TURN_END, EndReason
from dsh.core.tools import TOOLS_PROGRESS
from dsh.core.ui.transcript import EndItem, ReplyItem
from dsh.features.mcp import MCP
from dsh.features.usage import USAGE
from dsh.safety.approval import APPROVAL_REQUEST
from dsh.safety.limits import LIMIT

#: Between batches, what has been drawn goes to the client, and other sessions get their turn.
_REPLAYED_AT_ONCE = 200


class Thread:
    def __init__(self, ctx: Context, peer: Peer, agent: Agent) -> None:
        self.agent = agent
        self.pickers = Pickers(ctx, agent)
        self._ctx, self._peer = ctx, peer
        self._drawing = Drawing(agent.session, self._send)
        self._asker = Asker(peer, agent, self._drawing, self._send)
        self._prompts: set[asyncio.Task[str]] = set()
        self._drawn_to = agent.session.opened_at
        self._ready = asyncio.Event()
        self._commands: list[Json] = []
        self._options = self.pickers.options()

    async def replay(self) -> None:
        self._drawn_to = self.agent.session.next_seq
        events = self.agent.session.journal.read(REPLAYED)
        while batch := list(islice(events, _REPLAYED_AT_ONCE)):
            for event in batch:
                if event.seq < self._drawn_to:
                    self._drawing.draw(event, replaying=True)
            await asyncio.sleep(0)
            await self._peer.stdio.room()

    async def follow(self, servers: list[McpServer]) -> None:
        """For once the client has been told the session's id."""
        agent = self.agent
        try:
            for event in agent.session.events(self._drawn_to):
                self._drawing.draw(event)
            agent.ctx.on(SESSION_EVENT, self._on_event)
            agent.ctx.on(TOOLS_PROGRESS, self._drawing.show_progress)
            agent.ctx.on(APPROVAL_REQUEST, self._asker.approve)
            self._ctx[QUESTIONS].answer_with(agent.ctx, self._asker.answer)
            self._tell_commands()
            self._tell_usage()
            for server in servers:
                if mcp := self._ctx.get(MCP):
                    await mcp.add(agent, server.name, server.config)
                else:
                    agent.session.notice(f"The MCP server {server.name} is not used, as the row `mcp` is off.")
        finally:
            self._ready.set()

    async def prompt(self, blocks: list[Block]) -> str:
        """Gives the stop reason, after the turn's last update. Raises `CordisError` if the turn failed."""
        self._prompts.add(task := asyncio.create_task(self._run(blocks)))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            self._prompts.remove(task)
        if task.cancelled():
            await self.agent.idle()
            return "cancelled"
        return task.result()

    def cancel(self) -> None:
        for task in self._prompts:
            task.cancel()
        self.agent.cancel()

    async def close(self) -> None:
        for task in self._prompts:
            task.cancel()
        await self.agent.dispose()

    async def _run(self, blocks: list[Block]) -> str:
        await self._ready.wait()
        agent, since = self.agent, self.agent.session.next_seq
        content = [await content_of(block, agent.session) for block in blocks if block != TextBlock("")]
        if not content:
            raise RpcError("the prompt is empty.", INVALID_PARAMS)
        if self._ctx[COMMANDS].is_command(line := text_of(content)):
            await self._command(line)
        else:
            self._ctx[LLM].check(self.pickers.model)
            agent.followup(content)
        reason = await agent.idle()
        self._tell_commands()
        if not reason or (agent.session.last_seq(TURN_END) < since and reason.cause != "storage"):
            return "end_turn"
        with suppress(CordisError):
            if usage := self._ctx.get(USAGE):
                spend = (await usage.tally(agent)).session
                self._tell_usage(None if spend.unpriced else spend.cost)
        return _stop_reason(reason)

    async def _command(self, line: str) -> None:
        output = await self._ctx[COMMANDS].run(self.agent, line)
        if output.confirm and await self._asker.confirm(new_id(), output.confirm):
            output = await self._ctx[COMMANDS].run(self.agent, output.confirm)
        if output.switch_to:
            self._drawing.say(f"To carry on there, open the session {output.switch_to} from your editor's history.")
        if output.draft:
            self._drawing.say(f"Your message was:\n{fenced(output.draft)}")

    def _on_event(self, logged: Logged) -> None:
        if logged.session is not self.agent.session:
            return
        match self._drawing.draw(logged.event):
            case ReplyItem(status="complete"):
                self._tell_usage()
            case EndItem(reason=reason) if reason.message and (reason.kind != "error" or not self._prompts):
                self._drawing.say(f"> {reason.message}")
        if logged.event.type in CHANGES and (options := self.pickers.options()) != self._options:
            self._options = options
            self._send("current_mode_update", {"currentModeId": self.pickers.mode})
            self._send("config_option_update", {"configOptions": options})

    def _tell_commands(self) -> None:
        commands = [
            {"name": name, "description": each.summary, "input": {"hint": each.usage} if each.usage else None}
            for name, each in self._ctx[COMMANDS].available(self.agent).items()
        ]
        if commands != self._commands:
            self._commands = commands
            self._send("available_commands_update", {"availableCommands": commands})

    def _tell_usage(self, cost: float | None = None) -> None:
        if (said := self.agent.session.last(ASSISTANT_MESSAGE)) and said.usage:
            size = self._ctx[LLM].describe(self.pickers.model).context_window
            money = {} if cost is None else {"cost": {"amount": cost, "currency": "USD"}}
            self._send("usage_update", {"used": said.usage.prompt + said.usage.output, "size": size, **money})

    def _send(self, kind: str, update: Json) -> None:
        self._peer.notify("session/update", {"sessionId": self.agent.id, "update": {"sessionUpdate": kind, **update}})


def _stop_reason(reason: EndReason) -> str:
    """Never `refusal`, after which a client drops a prompt that the log still holds."""
    if reason.kind == "error":
        raise CordisError(reason.message)
    if reason.cause == LIMIT:
        return "max_turn_requests"
    return {"aborted": "cancelled", "max-tokens": "max_tokens"}.get(reason.kind, "end_turn")
