"""Keeps the live agents. They outlive a reload of the loop, whose turns are all that stop with it."""

import asyncio
import inspect
from collections.abc import Callable, Iterator

from cordis import Context, CordisError, Disposer, Effect, Plugin, Registry, Service
from dsh.core.agent import AGENT_CREATED, AGENTS, Agent, Loop
from dsh.core.agent.live import LiveAgent
from dsh.core.session import SESSIONS, Session
from dsh.launch import STOPPING


class AgentService(Service):
    key = AGENTS
    inject = [SESSIONS]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._sessions = ctx[SESSIONS]
        self._agents: dict[str, LiveAgent] = {}
        self._loops = Registry[Loop]("agent")

    def start(self) -> Disposer:
        self.ctx.on(STOPPING, lambda _: self._dispose_all())
        return self._dispose_all

    def __iter__(self) -> Iterator[LiveAgent]:
        return iter(list(self._agents.values()))

    def get(self, session_id: str) -> Agent | None:
        return self._agents.get(session_id)

    async def create(self, session: Session, setup: Callable[[Agent], object] | None = None) -> Agent:
        if session.id in self._agents:
            raise CordisError(f"session '{session.id}' already has an agent.")

        def release() -> None:
            del self._agents[session.id]
            self._sessions.close(session)

        scope = self.ctx.scoped(session.id).plugin(Plugin(lambda _: None, f"agent {session.id}"))
        agent = self._agents[session.id] = LiveAgent(scope.ctx, session, lambda: self._loop(session.id), release)
        try:
            await scope
            if setup and inspect.isawaitable(result := setup(agent)):
                await result
            await agent.ctx.serial(AGENT_CREATED, agent)
        except BaseException:
            await agent.dispose()
            raise
        return agent

    def set_loop(self, owner: Context, loop: Loop) -> Effect:
        async def stop_its_turns() -> None:
            turns = [
                agent.abort_turn("reload") for agent in self if agent.loop is loop and owner.scope in (None, agent.id)
            ]
            await asyncio.gather(*filter(None, turns), return_exceptions=True)

        def setup() -> Iterator[Disposer]:
            yield stop_its_turns
            yield self._loops.add(owner, "loop", loop)
            for agent in self:
                agent.start_if_owed()

        return owner.effect(setup, "loop")

    async def _dispose_all(self) -> None:
        await asyncio.gather(*(agent.dispose() for agent in self))

    def _loop(self, session_id: str) -> Loop | None:
        entry = self._loops.visible(session_id).get("loop")
        return entry.value if entry else None


apply = AgentService
