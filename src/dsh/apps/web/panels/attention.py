"""Says that a decision waits, in any session: the page puts it in the tab's title and in a notification."""

from cordis import Context
from dsh.apps.web import DECISIONS, DECISIONS_CHANGED
from dsh.core.ui.slots import SLOTS, Panel, Tab

inject = [SLOTS, DECISIONS]


def apply(ctx: Context) -> None:
    def draw(tab: Tab) -> str:
        return tab.render("attention.html", waiting=ctx[DECISIONS].waiting())

    ctx[SLOTS].add(ctx, Panel("left", "attention", draw, order=20, follows=[DECISIONS_CHANGED]))
