"""Serves the SDK's methods, and forwards what sessions log."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from cordis import Context, Next
from dsh import __version__
from dsh.apps.sdk import params
from dsh.core import images
from dsh.core.agent import AGENT_STATUS, AGENTS, PRE_STEP, Agent
from dsh.core.agent.opening import NEEDS, Opening, open_agent, working_folder
from dsh.core.commands import COMMANDS
from dsh.core.data import Json
from dsh.core.llm import LLM, Content, Text
from dsh.core.questions import QUESTIONS, Asked, Response
from dsh.core.rpc import Peer, RpcError
from dsh.core.session import SESSION_EVENT, SESSIONS, Logged
from dsh.core.session.events import WORKING_DIRECTORY, WorkingDirectory
from dsh.core.stdio import Stdio
from dsh.features.subagents import SUBAGENT_FINISHED, SUBAGENT_STARTED, Report
from dsh.launch import APP, HOST
from dsh.launch.arguments import Parser
from dsh.safety.approval import APPROVAL_REQUEST, Answer, Asking
from dsh.safety.decisions import carry_decisions
from dsh.safety.rules import RULES

P = TypeVar("P", bound=params.OnSession)
T = TypeVar("T")

inject = [*NEEDS, COMMANDS, HOST, QUESTIONS, RULES]


class Server:
    def __init__(self, ctx: Context, peer: Peer) -> None:
        self.shut_down = asyncio.Event()
        self._ctx = ctx
        self._peer = peer
        self._opening: Opening | None = None
        #: Requests about one session take effect in the order of their arrival.
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._initializing = asyncio.Lock()
        self._running: set[str] = set()

        peer.method("initialize", params.Initialize, self._initialize)
        peer.method("shutdown", dict, self._shutdown)
        self._on_session("session/prompt", params.Prompt, self._prompt, create=True)
        self._on_session("session/steer", params.Prompt, self._steer, create=True)
        self._on_session("session/resume", params.OnSession, self._resume)
        self._on_session("session/cancel", params.Cancel, self._cancel)
        self._on_session("session/fork", params.Fork, self._fork)
        self._on_session("session/close", params.OnSession, self._close)
        self._on_session("session/working-directory/get", params.OnSession, self._where, create=True)
        self._on_session("session/working-directory/set", params.Move, self._move, create=True)
        peer.method("session/command", params.CommandLine, self._command)
        ctx.on(SESSION_EVENT, self._forward)
        ctx.on(AGENT_STATUS, self._tell_status)
        ctx.on(SUBAGENT_STARTED, self._tell_started)
        ctx.on(SUBAGENT_FINISHED, self._tell_finished)
        ctx.on(PRE_STEP, self._keep_pace)

    def _on_session(
        self, name: str, shape: type[P], handler: Callable[[Agent, P], Awaitable[object]], *, create: bool = False
    ) -> None:
        async def handle(given: P) -> object:
            async with self._queues[given.session_id]:
                return await handler(await self._agent(given.session_id, create=create), given)

        self._peer.method(name, shape, handle)

    async def _agent(self, session_id: str, *, create: bool) -> Agent:
        async with self._initializing:
            if not self._opening:
                raise RpcError("call initialize first.")
        if agent := self._ctx[AGENTS].get(session_id):
            return agent
        if create and not self._ctx[SESSIONS].exists(session_id):
            return await open_agent(self._ctx, replace(self._opening, new_id=session_id))
        return await open_agent(self._ctx, replace(self._opening, session_id=session_id, cwd=None))

    async def _initialize(self, given: params.Initialize) -> Json:
        ctx = self._ctx
        async with self._initializing:
            if self._opening:
                raise RpcError("initialize has been called already.")
            model = "/".join(filter(None, [given.provider, given.model])) or None
            ctx[LLM].choose(model)
            cwd = await working_folder(ctx, given.cwd)
            ctx[RULES].allow_for_run(ctx, given.allow)
            can_answer = not self._peer.stdio.is_scripted
            if given.capabilities.approvals and can_answer:
                ctx.on(APPROVAL_REQUEST, self._ask_approval)
            if given.capabilities.questions and can_answer:
                ctx[QUESTIONS].answer_with(ctx, self._ask_question)
            choices = {"effort": given.reasoning_effort, "max_tokens": given.max_tokens, "permission": given.permission}
            self._opening = replace(Opening(cwd, model=model, check_model=False), **choices)
        return {"serverInfo": {"name": "dsh-py", "version": __version__}}

    async def _shutdown(self, given: Any) -> None:
        self.shut_down.set()

    async def _prompt(self, agent: Agent, given: params.Prompt) -> Json:
        return {"messageId": agent.followup(await _content(agent, given))}

    async def _steer(self, agent: Agent, given: params.Prompt) -> Json:
        return {"messageId": agent.steer(await _content(agent, given))}

    async def _resume(self, agent: Agent, given: params.OnSession) -> Json:
        return {"sessionId": agent.id}

    async def _cancel(self, agent: Agent, given: params.Cancel) -> None:
        agent.cancel(keep_inbox=given.keep_inbox)

    async def _fork(self, agent: Agent, given: params.Fork) -> Json:
        copy = self._ctx[SESSIONS].fork(agent.id, through=given.through)
        carry_decisions(agent.session, copy)
        self._ctx[SESSIONS].close(copy)
        return {"sessionId": copy.id}

    async def _close(self, agent: Agent, given: params.OnSession) -> None:
        await agent.dispose()

    async def _where(self, agent: Agent, given: params.OnSession) -> Json:
        return {"cwd": agent.session.cwd}

    async def _move(self, agent: Agent, given: params.Move) -> Json:
        if agent.status == "running":
            raise RpcError("the working directory cannot change during a turn. Wait for it, or cancel it.")
        cwd = await working_folder(self._ctx, os.path.join(agent.session.cwd, given.path))
        agent.session.append(WORKING_DIRECTORY, WorkingDirectory(cwd))
        return {"cwd": cwd}

    async def _command(self, given: params.CommandLine) -> object:
        async with self._queues[given.session_id]:
            agent = await self._agent(given.session_id, create=True)
        return await self._ctx[COMMANDS].run(agent, given.line)  # It can be slow, and must not hold up a cancel.

    async def _ask_approval(self, asking: Asking, next: Next[Answer]) -> Answer:
        request = {"sessionId": asking.agent.id, "question": asking.question}
        return await self._peer.request("approval/request", request, Answer)

    async def _ask_question(self, agent: Agent, asked: Asked) -> Response | None:
        response = await self._peer.request(
            "question/request", {"sessionId": agent.id, "inquiry": asked.inquiry}, Response
        )
        return response if response.picked or response.text else None

    async def _keep_pace(self, proposal: object, next: Next[T]) -> T:
        await self._peer.stdio.room()
        return await next()

    def _forward(self, logged: Logged) -> None:
        self._peer.notify("session.event", {"sessionId": logged.session.id, "event": logged.event})

    def _tell_status(self, agent: Agent) -> None:
        if (agent.status == "running") != (agent.id in self._running):
            self._running ^= {agent.id}
            self._peer.notify("session.status", {"sessionId": agent.id, "status": agent.status})

    def _tell_started(self, child: Agent) -> None:
        self._peer.notify(
            "subagent.started", {"parentSessionId": child.session.header.parent, "childSessionId": child.id}
        )

    def _tell_finished(self, report: Report) -> None:
        family = {"parentSessionId": report.parent.id, "childSessionId": report.child.id}
        self._peer.notify("subagent.finished", {**family, "reason": report.child.reason})


async def _content(agent: Agent, given: params.Prompt) -> list[Content]:
    return [
        Text(block.text)
        if isinstance(block, params.TextBlock)
        else (await asyncio.to_thread(images.prepare, block.data)).attach(agent.session)
        for block in given.content_blocks
    ]


async def run(ctx: Context) -> int:
    Parser(ctx[HOST], "Speak JSON-RPC 2.0 on stdin and stdout, one frame a line.").parse_args(ctx[HOST].args)
    peer = Peer(ctx, Stdio())
    server = Server(ctx, peer)
    endings = [ctx.spawn(peer.serve(), "reading stdin"), ctx.spawn(server.shut_down.wait(), "awaiting shutdown")]
    try:
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        endings[0].cancel()
        if peer.stdio.is_scripted:
            await peer.finish()
            while running := [agent for agent in ctx[AGENTS] if agent.status == "running"]:
                await running[0].idle()
        await asyncio.wait([ctx.spawn(peer.finish(), "answering")], timeout=5)
    finally:
        await asyncio.gather(*(agent.dispose() for agent in ctx[AGENTS]))
    await peer.stdio.flush()
    return 0


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))
