"""A goal keeps an idle agent working. `session.last(GOAL_CHANGE)` is the session's one goal."""

from typing import Literal

from dsh.core.data import Data
from dsh.core.session import EventType


class Goal(Data):
    objective: str
    status: Literal["active", "paused", "blocked", "complete"]
    #: Rises with each change. A change has to cite the one that it is based on.
    revision: int
    max_rounds: int
    rounds: int = 0
    #: Why it is blocked or paused.
    reason: str = ""

    def __str__(self) -> str:
        why = f": {self.reason}" if self.reason else ""
        progress = f"revision {self.revision}; round {self.rounds} of {self.max_rounds}"
        return f"Goal ({self.status}{why}; {progress}): {self.objective}"


GOAL_CHANGE = EventType("goal/change", Goal)
