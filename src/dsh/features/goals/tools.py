"""The goal tools and `/goal`. Only a person can start, change or restart a goal; the model can finish one."""

from typing import Annotated

from msgspec import Meta

from cordis import Context, Options
from dsh.core.agent import AGENT_STATUS, Agent
from dsh.core.commands import COMMANDS, Command
from dsh.core.llm import HUMAN
from dsh.core.session.events import TURN_START, USER_MESSAGE
from dsh.core.tools import TOOLS, Call, ToolError, tool
from dsh.features.goals import GOAL_CHANGE, driver

inject = [TOOLS, COMMANDS]

#: The model may give up only after trying for this many rounds.
_ROUNDS_BEFORE_BLOCKED = 3
_COMMAND_ACTIONS: dict[str, driver.Action] = {"pause": "pause", "resume": "resume", "done": "complete"}


class Config(Options):
    max_rounds: Annotated[int, Meta(ge=1)] = 256


def _is_top_level(agent: Agent) -> bool:
    return not agent.session.header.parent


def _has_heard_a_person(agent: Agent) -> bool:
    this_turn = agent.session.all(USER_MESSAGE, since=agent.session.last_seq(TURN_START))
    return any(said.message.source == HUMAN and not said.replaces for said in this_turn)


def _describe(agent: Agent) -> str:
    if not (goal := agent.session.last(GOAL_CHANGE)):
        return "There is no goal."
    is_dormant = goal.status == "active" and not driver.is_armed(agent)
    return f"{goal}\nIt does not run by itself until the user resumes it." if is_dormant else str(goal)


@tool(read_only=True, when=_is_top_level)
async def get_goal(call: Call) -> str:
    """Show the session's goal."""
    return _describe(call.agent)


@tool(read_only=True, when=_is_top_level)
async def update_goal(
    call: Call,
    revision: int,
    action: driver.Action,
    objective: str | None = None,
    blocked_reason: str | None = None,
    goal_id: str | None = None,
) -> str:
    """Change the goal, citing its current revision."""
    goal = call.agent.session.last(GOAL_CHANGE)
    if goal and not _has_heard_a_person(call.agent):
        if action not in ("complete", "blocked"):
            raise ToolError(f"only the user can ask to {action} the goal.")
        if action == "blocked" and goal.rounds < _ROUNDS_BEFORE_BLOCKED:
            raise ToolError(f"try other ways first: a goal can be blocked from round {_ROUNDS_BEFORE_BLOCKED} on.")
    return str(driver.update(call.agent, revision, action, (objective if action == "edit" else blocked_reason) or ""))


def apply(ctx: Context, config: Config) -> None:
    @tool(read_only=True, when=_is_top_level)
    async def create_goal(call: Call, objective: str, max_goal_rounds: Annotated[int, Meta(ge=1)] | None = None) -> str:
        """Only if the user asks you to keep at something until it is done: you then get turn after turn for it."""
        if not _has_heard_a_person(call.agent):
            raise ToolError("only the user can ask for a goal.")
        return str(driver.create(call.agent, objective, min(max_goal_rounds or config.max_rounds, config.max_rounds)))

    async def command(agent: Agent, text: str) -> str:
        goal = agent.session.last(GOAL_CHANGE)
        if text in _COMMAND_ACTIONS:
            driver.update(agent, goal.revision if goal else 0, _COMMAND_ACTIONS[text])
        elif text and goal and goal.status != "complete":
            edited = driver.update(agent, goal.revision, "edit", text)
            driver.update(agent, edited.revision, "resume")
        elif text:
            driver.create(agent, text, config.max_rounds)
        if text and driver.is_armed(agent) and agent.status == "idle":
            driver.next_round(agent)
        return _describe(agent)

    # A session has one goal, so `goal_id` is not asked for; a model that sends one anyway is not refused.
    for each in (get_goal, create_goal, update_goal.without("goal_id")):
        ctx[TOOLS].register(ctx, each)
    ctx.on(AGENT_STATUS, driver.on_status, prepend=True)  # First, so that nobody sees it idle between rounds.
    summary, usage = "Keep the agent working until an objective is met", "[OBJECTIVE|pause|resume|done]"
    ctx[COMMANDS].register(ctx, Command("goal", summary, command, usage, suggest=lambda _: _COMMAND_ACTIONS))
