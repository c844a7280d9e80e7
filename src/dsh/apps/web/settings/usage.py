"""Tokens and money over the last weeks, by day, by model and by session."""

from typing import Literal

from cordis import Context
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.library import LIBRARY
from dsh.features.usage import USAGE, Spend

inject = [SLOTS, USAGE]

_DAYS, _SESSIONS = 30, 8


def apply(ctx: Context) -> None:
    async def draw(tab: Tab) -> str:
        from datetime import date, timedelta

        dates = [str(date.today() - timedelta(ago)) for ago in reversed(range(_DAYS))]
        usage, library = ctx[USAGE], ctx.get(LIBRARY)
        by_day, by_session = await usage.report("day", dates[0]), await usage.report("session", dates[0])
        titles = {entry.id: entry.title for entry in await library.listing(archived=None)} if library else {}
        dearest = sorted(by_session.items(), key=lambda each: (-each[1].cost, -each[1].prompt))[:_SESSIONS]
        total = Spend(*(sum(getattr(day, name) for day in by_day.values()) for name in Spend.__struct_fields__))
        return tab.render(
            "settings/usage.html",
            days={day: by_day.get(day, Spend()) for day in dates},
            total=total,
            models=await usage.report("model", dates[0]),
            sessions=dearest,
            titles=titles,
            measure=tab.state.get("usage", "cost" if total.cost else "tokens"),
        )

    def measure(tab: Tab, value: Literal["cost", "tokens"]) -> None:
        tab.state["usage"] = value

    ctx[SLOTS].add(ctx, Panel("settings", "usage", draw, "Usage", 60, actions=[measure]))
