"""Keeps a session on its machine. On another, the same paths would be other files."""

from cordis import Context
from dsh.core.agent import AGENT_CREATED, Agent
from dsh.core.data import Data
from dsh.core.session import EventType, SessionError
from dsh.core.session.events import TURN_START
from dsh.world import WORLD

inject = [WORLD]


class Machine(Data):
    name: str


WORLD_MACHINE = EventType("world/machine", Machine)


def apply(ctx: Context) -> None:
    def check(agent: Agent) -> None:
        session, here = agent.session, ctx[WORLD].machine
        logged = session.last(WORLD_MACHINE)
        own = logged.name if logged else ""
        if own == here:
            return
        if session.last_seq(TURN_START) >= 0:
            remedy = f"with --remote {own}:{session.cwd}" if own else "without --remote"
            raise SessionError(f"session {session.id} works on {own or 'this machine'}. Carry it on {remedy}")
        session.append(WORLD_MACHINE, Machine(here))

    ctx.on(AGENT_CREATED, check, priority=1000)
