"""Serves the Agent Client Protocol, version 1."""

import asyncio
from datetime import UTC, datetime
from typing import TypeVar

from cordis import Context, CordisError, Next
from dsh import __version__
from dsh.apps.acp import params
from dsh.apps.acp.thread import Thread
from dsh.core.agent import AGENTS, PRE_STEP
from dsh.core.agent.opening import NEEDS, Opening, open_agent, working_folder
from dsh.core.commands import COMMANDS
from dsh.core.data import Json
from dsh.core.questions import QUESTIONS
from dsh.core.rpc import INTERNAL_ERROR, Peer, RpcError
from dsh.core.session import SESSIONS
from dsh.core.stdio import Stdio
from dsh.features.library import LIBRARY
from dsh.launch import APP, HOST
from dsh.launch.arguments import Parser

T = TypeVar("T")

inject = [*NEEDS, COMMANDS, HOST, QUESTIONS]

NOT_FOUND = -32002


class Server:
    def __init__(self, ctx: Context, peer: Peer) -> None:
        self._ctx, self._peer = ctx, peer
        self._threads: dict[str, Thread] = {}
        peer.method("initialize", dict, self._initialize)
        peer.method("session/new", params.New, self._new)
        peer.method("session/load", params.Load, lambda given: self._reopen(given, replay=True))
        peer.method("session/resume", params.Load, lambda given: self._reopen(given, replay=False))
        peer.method("session/list", params.Listing, self._list)
        peer.method("session/close", params.OnSession, self._close)
        peer.method("session/prompt", params.Prompt, self._prompt)
        peer.method("session/cancel", params.OnSession, self._cancel)
        peer.method("$/cancel_request", params.Withdrawal, self._withdraw)
        peer.method("session/set_mode", params.SetMode, self._set_mode)
        peer.method("session/set_config_option", params.SetOption, self._set_option)
        ctx.on(PRE_STEP, self._keep_pace)

    async def close(self) -> None:
        await asyncio.gather(*(thread.close() for thread in self._threads.values()))
        await asyncio.gather(*(agent.dispose() for agent in self._ctx[AGENTS]))

    async def _initialize(self, given: Json) -> Json:
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True, "sse": True},
            "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
        }
        about = {"name": "dsh-py", "title": "dsh", "version": __version__}
        return {"protocolVersion": 1, "agentCapabilities": capabilities, "agentInfo": about, "authMethods": []}

    async def _new(self, given: params.New) -> Json:
        thread = await self._open(Opening(given.cwd, check_model=False))
        return {"sessionId": thread.agent.id, **self._hand_over(thread, given.mcp_servers)}

    async def _reopen(self, given: params.Load, *, replay: bool) -> Json:
        if not self._ctx[SESSIONS].exists(given.session_id):
            raise RpcError(f"there is no session {given.session_id}. session/list gives those there are.", NOT_FOUND)
        await self._close(given)
        thread = await self._open(Opening(given.cwd, given.session_id, check_model=False))
        if replay:
            await thread.replay()
        return self._hand_over(thread, given.mcp_servers)

    async def _open(self, opening: Opening) -> Thread:
        agent = await open_agent(self._ctx, opening)
        return self._threads.setdefault(agent.id, Thread(self._ctx, self._peer, agent))

    def _hand_over(self, thread: Thread, servers: list[params.McpServer]) -> Json:
        state = {"modes": thread.pickers.modes(), "configOptions": thread.pickers.options()}
        thread.agent.ctx.spawn(thread.follow(servers), "following")  # It starts after the answer has been sent.
        return state

    async def _list(self, given: params.Listing) -> Json:
        if not (library := self._ctx.get(LIBRARY)):
            raise CordisError("sessions cannot be listed, as the row `library` is off.")
        entries = await library.listing(workspace=given.cwd and await working_folder(self._ctx, given.cwd))
        sessions = [
            {
                "sessionId": entry.id,
                "cwd": entry.workspace,
                "title": entry.title,
                "updatedAt": datetime.fromtimestamp(entry.modified / 1000, UTC),
            }
            for entry in entries
            if entry.turns and entry.state == "ok"
        ]
        return {"sessions": sessions}

    async def _close(self, given: params.OnSession) -> None:
        if thread := self._threads.pop(given.session_id, None):
            await thread.close()

    async def _prompt(self, given: params.Prompt) -> Json:
        return {"stopReason": await self._thread(given).prompt(given.prompt)}

    async def _cancel(self, given: params.OnSession) -> None:
        self._thread(given).cancel()

    async def _withdraw(self, given: params.Withdrawal) -> None:
        """Any other request is soon over."""
        if isinstance(request := self._peer.under_way.get(given.request_id), params.Prompt):
            await self._cancel(request)

    async def _set_mode(self, given: params.SetMode) -> None:
        self._thread(given).pickers.choose("mode", given.mode_id)

    async def _set_option(self, given: params.SetOption) -> Json:
        (pickers := self._thread(given).pickers).choose(given.config_id, given.value)
        return {"configOptions": pickers.options()}

    def _thread(self, given: params.OnSession) -> Thread:
        if given.session_id not in self._threads:
            raise RpcError(f"the session {given.session_id} is not open. Load it, or start a new one.", NOT_FOUND)
        return self._threads[given.session_id]

    async def _keep_pace(self, proposal: object, next: Next[T]) -> T:
        await self._peer.stdio.room()
        return await next()


async def run(ctx: Context) -> int:
    Parser(ctx[HOST], "Speak the Agent Client Protocol on stdin and stdout. An editor starts this.").parse_args(
        ctx[HOST].args
    )
    peer = Peer(ctx, Stdio(), refused=INTERNAL_ERROR)  # Here, our usual code would send the user to a sign-in.
    server = Server(ctx, peer)
    try:
        await peer.serve()
        await asyncio.sleep(0)  # The last requests start, so that closing ends them.
        await server.close()
        await asyncio.wait([ctx.spawn(peer.finish(), "answering")], timeout=5)
    finally:
        await server.close()
    return 0


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))
