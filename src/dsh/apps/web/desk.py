"""Opens agents for pages, once each however many ask, and closes those that are no longer needed."""

import asyncio
import time
from contextlib import closing, suppress
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from cordis import Context, CordisError, Disposer, Options, Service
from dsh.apps.web import DECISIONS, DESK
from dsh.core.agent import AGENTS, Agent
from dsh.core.agent.opening import NEEDS, Opening, open_agent
from dsh.core.data import new_id
from dsh.core.session import STORE
from dsh.core.session.events import TURN_START
from dsh.core.ui.slots import SLOTS
from dsh.features.jobs import JOBS
from dsh.features.library import LIBRARY_CHANGED
from dsh.features.schedules import Pending
from dsh.features.terminal import TERMINALS

inject = [*NEEDS, SLOTS, STORE]


class Config(Options):
    #: How long a session that has worked stays open with nobody looking and nothing to do.
    idle_seconds: float = 1800
    #: The same, for one that was only looked at.
    glance_seconds: float = 15


class AgentDesk(Service):
    key = DESK

    def __init__(self, ctx: Context, config: Config) -> None:
        super().__init__(ctx)
        self.defaults = Opening()
        self._config = config
        self._agents = ctx[AGENTS]
        self._openings: dict[str, asyncio.Task[Agent | CordisError]] = {}
        #: The ids of new sessions, by folder.
        self._blanks: dict[str, str] = {}
        self._needed_at = WeakKeyDictionary[Agent, float]()

    def start(self) -> Disposer:
        self.ctx.spawn(self._keep_sweeping(), "closing idle sessions")
        return lambda: asyncio.gather(*map(self.close, list(self._blanks.values())))

    def blank(self, workspace: str) -> Agent | None:
        return self._agents.get(self._blanks.get(workspace, ""))

    async def open_blank(self, workspace: str) -> Agent:
        if self._blanks.get(workspace) not in self._openings and not self.blank(workspace):
            self._blanks[workspace] = new_id()
        session_id = self._blanks[workspace]
        return await self._open(session_id, replace(self.defaults, cwd=workspace, new_id=session_id, check_model=False))

    def keep(self, agent: Agent) -> None:
        self._forget_blank(agent.id)

    async def resume(self, session_id: str) -> Agent | None:
        if not self._agents.get(session_id) and self.ctx[STORE].header(session_id).parent:
            return None
        return await self._open(session_id, Opening(session_id=session_id, check_model=False))

    async def close(self, session_id: str) -> None:
        is_blank = session_id in self._blanks.values()
        self._forget_blank(session_id)
        if agent := self._agents.get(session_id):
            await agent.dispose()
        if is_blank:
            with suppress(CordisError):
                with closing(self.ctx[STORE].open(session_id, write=False)) as journal:
                    is_unused = journal.last_seq(TURN_START.name) < 0
                if is_unused:
                    self.ctx[STORE].delete(session_id)
        self.ctx.notify(LIBRARY_CHANGED, session_id)

    def _forget_blank(self, session_id: str) -> None:
        self._blanks = {folder: blank for folder, blank in self._blanks.items() if blank != session_id}

    async def _open(self, session_id: str, opening: Opening) -> Agent:
        async def create() -> Agent | CordisError:
            try:
                return await open_agent(self.ctx, opening)
            except CordisError as error:
                return error
            finally:
                del self._openings[session_id]

        if session_id not in self._openings:
            if agent := self._agents.get(session_id):
                return agent
            self._openings[session_id] = self.ctx.spawn(create(), "opening a session")
        if isinstance(outcome := await asyncio.shield(self._openings[session_id]), CordisError):
            raise outcome
        return outcome

    async def _keep_sweeping(self) -> None:
        while True:
            await asyncio.sleep(self._config.glance_seconds / 3)
            await self._sweep()

    async def _sweep(self) -> None:
        now = time.monotonic()
        for agent in [agent for agent in self._agents if not agent.session.header.parent]:
            if self._agents.get(agent.id) is not agent:  # It was closed meanwhile.
                continue
            if self._is_needed(agent) or agent not in self._needed_at:
                self._needed_at[agent] = now
            has_worked = agent.session.last_seq(TURN_START) >= agent.session.opened_at
            patience = self._config.idle_seconds if has_worked else self._config.glance_seconds
            if now - self._needed_at[agent] > patience:
                await self.close(agent.id)

    def _is_needed(self, agent: Agent) -> bool:
        jobs, terminals, decisions = self.ctx.get(JOBS), self.ctx.get(TERMINALS), self.ctx.get(DECISIONS)
        return bool(
            agent.status == "running"
            or any(tab.agent is agent for tab in self.ctx[SLOTS].tabs())
            or any(other.session.header.parent == agent.id for other in self._agents)
            or (decisions and decisions.waiting(agent.id))
            or (jobs and any(job.state.status == "running" for job in jobs.of(agent)))
            or (terminals and any(not terminal.ended for terminal in terminals.of(agent)))
            or agent.session.view(Pending).schedules
        )


apply = AgentDesk
