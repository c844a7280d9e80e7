"""The `schedule` tool and `/schedules`."""

import time
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from cordis import Context, Options
from dsh.core.agent import AGENT_CREATED, AGENTS, Agent
from dsh.core.commands import COMMANDS, Command
from dsh.core.data import new_id
from dsh.core.tools import TOOLS, Call, ToolError, tool
from dsh.features.schedules import SCHEDULE_CHANGE, Pending, Schedule
from dsh.features.schedules.clock import Clock

inject = [AGENTS, COMMANDS, TOOLS]

Seconds = Annotated[float, Meta(ge=0, le=366 * 86400)]


class Config(Options):
    max_pending: int = 10
    min_interval_seconds: float = 60
    #: A schedule that repeats ends by itself after this long, so that a forgotten one stops spending.
    max_days: float = 7


def _listing(agent: Agent) -> str:
    return "\n".join(map(str, agent.session.view(Pending).schedules.values())) or "Nothing is scheduled."


def _cancel(agent: Agent, schedule_id: str) -> str:
    if not (schedule := agent.session.view(Pending).schedules.get(schedule_id)):
        raise ToolError(f"there is no schedule '{schedule_id}'. {_listing(agent)}")
    agent.session.append(SCHEDULE_CHANGE, replace(schedule, due=None))
    return f"Cancelled {schedule_id}."


def apply(ctx: Context, config: Config) -> None:
    clock = Clock(ctx)

    @tool(read_only=True, when=lambda agent: not agent.session.header.parent)
    async def schedule(
        call: Call,
        action: Literal["create", "list", "cancel"],
        prompt: str | None = None,
        after_seconds: Seconds | None = None,
        at: datetime | None = None,
        every_seconds: Seconds | None = None,
        id: str | None = None,
    ) -> str:
        """Have a prompt sent to you later or repeatedly, while this session is open."""
        agent = call.agent
        if action != "create":
            return _listing(agent) if action == "list" else _cancel(agent, id or "")
        wait = every_seconds if after_seconds is None else after_seconds
        if at:
            wait = at.timestamp() - time.time()
        if not prompt or wait is None or wait < 0:
            raise ToolError("give a prompt, and after_seconds, every_seconds, or a future time as at.")
        if every_seconds is not None and every_seconds < config.min_interval_seconds:
            raise ToolError(f"every_seconds must be at least {config.min_interval_seconds:g}.")
        if len(agent.session.view(Pending).schedules) >= config.max_pending:
            raise ToolError(f"{config.max_pending} schedules are pending. Cancel one first.")
        due = time.time() + wait
        until = due + config.max_days * 86400 if every_seconds else None
        created = Schedule(f"s-{new_id()[:4]}", prompt, due, every_seconds, until)
        agent.session.append(SCHEDULE_CHANGE, created)
        clock.watch(agent)
        return f"Scheduled {created}"

    async def command(agent: Agent, text: str) -> str:
        return _cancel(agent, text.removeprefix("cancel").strip()) if text else _listing(agent)

    ctx[TOOLS].register(ctx, schedule)
    ctx[COMMANDS].register(ctx, Command("schedules", "List what is scheduled, or cancel one", command, "[cancel ID]"))
    ctx.on(AGENT_CREATED, clock.watch)
    for agent in ctx[AGENTS]:
        clock.watch(agent)
