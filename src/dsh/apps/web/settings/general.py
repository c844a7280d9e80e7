"""Theme, language, notifications and keys. The page keeps these choices itself."""

from cordis import Context
from dsh.core.ui.slots import SLOTS, Panel

inject = [SLOTS]


def apply(ctx: Context) -> None:
    ctx[SLOTS].add(ctx, Panel("settings", "general", lambda tab: tab.render("settings/general.html"), "General", 10))
