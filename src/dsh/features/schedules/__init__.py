"""Schedules: follow-ups that an agent is sent later, or at intervals, while its session is open."""

import time

from dsh.core.data import Data
from dsh.core.session import Event, EventType
from dsh.core.session.events import SEED_END


class Schedule(Data):
    id: str
    prompt: str
    #: When it is next sent, in seconds since 1970. Absent once it is over.
    due: float | None = None
    every: float | None = None
    #: One that repeats is over after this.
    until: float | None = None

    def __str__(self) -> str:
        when = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(self.due))
        return f"{self.id} at {when}{f', then every {self.every:g} s' if self.every else ''}: {self.prompt}"


SCHEDULE_CHANGE = EventType("schedule/change", Schedule)


class Pending:
    """A view of the schedules that are not over. A fork does not inherit any."""

    types = {SCHEDULE_CHANGE.name, SEED_END.name}

    def __init__(self) -> None:
        self.schedules: dict[str, Schedule] = {}

    def apply(self, event: Event) -> None:
        if not (schedule := SCHEDULE_CHANGE.match(event)):
            self.schedules.clear()
        elif schedule.due is None:
            self.schedules.pop(schedule.id, None)
        else:
            self.schedules[schedule.id] = schedule
