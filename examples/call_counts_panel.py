"""A panel beside the conversation in `dsh web`: how often the session has called each tool."""

from collections import Counter

from cordis import Context
from dsh.core.session.events import TOOL_CALL
from dsh.core.ui import TableCard
from dsh.core.ui.slots import SLOTS, Panel, Tab

inject = [SLOTS]


def draw(tab: Tab) -> TableCard:
    counts = Counter(call.name for call in tab.session.all(TOOL_CALL)) if tab.session else Counter()
    return TableCard(["Tool", "Calls"], [[name, str(count)] for name, count in counts.most_common()])


def apply(ctx: Context) -> None:
    ctx[SLOTS].add(ctx, Panel("side", "calls", draw, title="Calls", follows=[TOOL_CALL]))
