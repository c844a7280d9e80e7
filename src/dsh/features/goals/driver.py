"""Changes goals, and gives an idle agent another round while its goal is active and armed."""

from typing import Literal

from msgspec.structs import replace

from dsh.core.agent import Agent
from dsh.core.llm import Source
from dsh.core.session.events import TURN_END
from dsh.core.tools import ToolError
from dsh.features.goals import GOAL_CHANGE, Goal

Action = Literal["edit", "pause", "resume", "complete", "blocked"]

#: In `Agent.cache` and never in the log, so that resuming or forking a session does not start work.
_ARMED = "goal/armed"
_NEXT_ROUND = """\
<goal>
{goal}
Carry on, from the project as it is now. When all of it is done and checked, call update_goal with "complete". If you \
cannot go on without the user, call it with "blocked".
</goal>"""


def create(agent: Agent, objective: str, max_rounds: int) -> Goal:
    old = agent.session.last(GOAL_CHANGE)
    if old and old.status != "complete":
        raise ToolError(f"there is a goal already; edit or complete it. {old}")
    return _log(agent, Goal(objective, "active", old.revision + 1 if old else 1, max_rounds))


def update(agent: Agent, revision: int, action: Action, text: str = "") -> Goal:
    """`text` is the new objective for `edit`, and the reason for `blocked`."""
    goal = agent.session.last(GOAL_CHANGE)
    if not goal or goal.status == "complete":
        raise ToolError("there is no open goal.")
    if revision != goal.revision:
        raise ToolError(f"the goal has changed. {goal}")
    if action in ("edit", "blocked") and not text:
        raise ToolError(f"{action} needs {'an objective' if action == 'edit' else 'a reason'}.")
    changes = {
        "edit": replace(goal, objective=text),
        "pause": replace(goal, status="paused", reason=text),
        "resume": replace(goal, status="active", reason="", rounds=goal.rounds % goal.max_rounds),
        "complete": replace(goal, status="complete", reason=""),
        "blocked": replace(goal, status="blocked", reason=text),
    }
    return _log(agent, replace(changes[action], revision=revision + 1))


def is_armed(agent: Agent) -> bool:
    """Whether the goal is active, and was made so since the session was opened."""
    return bool(agent.cache.get(_ARMED))


def on_status(agent: Agent) -> None:
    if not is_armed(agent) or agent.status != "idle" or not (goal := agent.session.last(GOAL_CHANGE)):
        return
    if not (end := agent.session.last(TURN_END)) or end.reason.kind == "completed":
        next_round(agent)
    else:
        _pause(agent, goal, f"the turn ended as {end.reason.kind}")


def next_round(agent: Agent) -> None:
    if not (goal := agent.session.last(GOAL_CHANGE)) or agent.inbox.waiting("next-turn"):
        return
    if goal.rounds >= goal.max_rounds:
        _pause(agent, goal, "it has had all of its rounds")
    else:
        goal = _log(agent, replace(goal, rounds=goal.rounds + 1))
        agent.followup(_NEXT_ROUND.format(goal=goal), Source("goal"))


def _pause(agent: Agent, goal: Goal, reason: str) -> None:
    update(agent, goal.revision, "pause", reason)
    agent.session.notice(f"The goal is paused: {reason}. To carry on: /goal resume")


def _log(agent: Agent, goal: Goal) -> Goal:
    agent.session.append(GOAL_CHANGE, goal)
    agent.cache[_ARMED] = goal.status == "active"
    return goal
