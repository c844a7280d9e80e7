"""Sends an agent the follow-ups that have fallen due."""

import time

from msgspec.structs import replace

from cordis import Context, Effect
from cordis.timers import timeout
from dsh.core.agent import AGENTS, Agent
from dsh.core.llm import Source
from dsh.features.schedules import SCHEDULE_CHANGE, Pending, Schedule

#: The clock looks again at least this often, since timers stand still while the machine sleeps.
_LONGEST_WAIT = 60


class Clock:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._alarms: dict[str, Effect] = {}

    def watch(self, agent: Agent) -> None:
        """Call it whenever an agent's schedules may have changed."""
        if alarm := self._alarms.pop(agent.id, None):
            alarm.undo()
        if times := [schedule.due or 0 for schedule in agent.session.view(Pending).schedules.values()]:
            wait = min(max(min(times) - time.time(), 0), _LONGEST_WAIT)
            self._alarms[agent.id] = timeout(self._ctx, wait, lambda: self._ring(agent))

    def _ring(self, agent: Agent) -> None:
        del self._alarms[agent.id]
        if self._ctx[AGENTS].get(agent.id) is agent:
            for schedule in list(agent.session.view(Pending).schedules.values()):
                if (schedule.due or 0) <= time.time():
                    _send(agent, schedule)
            self.watch(agent)


def _send(agent: Agent, schedule: Schedule) -> None:
    """Once, however many times it was missed, and not while the last one still waits."""
    source = Source("schedule", schedule.id)
    if all(message.source != source for message in agent.inbox.waiting()):
        text = f"<schedule>\nThis was scheduled earlier, as {schedule.id}: {schedule.prompt}\n</schedule>"
        agent.followup(text, source)
    agent.session.append(SCHEDULE_CHANGE, replace(schedule, due=_next_time(schedule)))


def _next_time(schedule: Schedule) -> float | None:
    if not schedule.every:
        return None
    due = time.time() + schedule.every
    return None if schedule.until and due > schedule.until else due
