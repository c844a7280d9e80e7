"""Plan mode: the agent may look but not change, until the user approves its plan. Log `PLAN_MODE` to switch."""

from dsh.core.data import Data
from dsh.core.session import EventType, Session


class PlanMode(Data):
    on: bool


PLAN_MODE = EventType("plan/mode", PlanMode)


def is_planning(session: Session) -> bool:
    """A subagent follows its parent, whatever it copied from the parent's log."""
    return session.last(PLAN_MODE) == PlanMode(on=True) and not session.header.parent
