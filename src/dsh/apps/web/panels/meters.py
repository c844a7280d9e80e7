"""How full the context is, how much of it the provider's cache served, and what the session has cost."""

from cordis import Context, CordisError
from dsh.core.agent import AGENT_STATUS
from dsh.core.session.events import ASSISTANT_MESSAGE, MODEL_CHOICE
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.compaction import COMPACTION, COMPACTION_END
from dsh.features.usage import USAGE, USAGE_SPENT

inject = [SLOTS]


def apply(ctx: Context) -> None:
    async def draw(tab: Tab) -> str:
        agent, compaction, usage = tab.agent, ctx.get(COMPACTION), ctx.get(USAGE)
        if not agent or agent.session.last_seq(ASSISTANT_MESSAGE) < 0:
            return ""
        try:
            tally = await usage.tally(agent) if usage else None
            fill = compaction.fill(agent) if compaction else None
        except CordisError:  # As for a model that is no longer set up. The next turn says so.
            return ""
        return tab.render("meters.html", fill=fill, tally=tally)

    follows = (ASSISTANT_MESSAGE, MODEL_CHOICE, COMPACTION_END, USAGE_SPENT, AGENT_STATUS)
    ctx[SLOTS].add(ctx, Panel("status", "meters", draw, order=20, follows=follows))
