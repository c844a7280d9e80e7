"""The session's background work: its jobs with their latest output, and its subagents."""

from cordis import Context
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.jobs import JOB_CHANGED, JOBS
from dsh.features.subagents import SUBAGENT_STATE, Children

inject = [SLOTS, JOBS]


def apply(ctx: Context) -> None:
    def draw(tab: Tab) -> str:
        children = list(tab.session.view(Children).by_id.values()) if tab.session else []
        return tab.render("jobs.html", jobs=ctx[JOBS].of(tab.agent)[::-1] if tab.agent else [], children=children[::-1])

    async def kill(tab: Tab, job: str) -> None:
        await ctx[JOBS].kill(await tab.open(), job)

    ctx[SLOTS].add(ctx, Panel("side", "jobs", draw, "Jobs", 30, (JOB_CHANGED, SUBAGENT_STATE), 0.5, [kill]))
