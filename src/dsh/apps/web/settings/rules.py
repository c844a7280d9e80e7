"""What is allowed, asked about and denied; and what of a project's own configuration is trusted."""

from cordis import Context
from dsh.core.tools import TOOLS
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.safety.rules import RULE_ADDED, RULE_REMOVED, RULES, Entry, Scope, Verdict
from dsh.safety.rules.syntax import check_name, parse
from dsh.safety.trust import TRUST

inject = [SLOTS, RULES, TOOLS]


def apply(ctx: Context) -> None:
    async def draw(tab: Tab) -> str:
        entries, trust = ctx[RULES].entries(await tab.open()), ctx.get(TRUST)
        return tab.render("settings/rules.html", entries=entries, trusted=trust.trusted() if trust else [])

    async def add(tab: Tab, verdict: Verdict, rule: str, scope: Scope) -> None:
        check_name(parse(rule), ctx[TOOLS].names())
        await ctx[RULES].add(await tab.open(), Entry(verdict, rule, scope))

    async def remove(tab: Tab, verdict: Verdict, rule: str, scope: Scope) -> None:
        await ctx[RULES].remove(await tab.open(), Entry(verdict, rule, scope))

    async def revoke(tab: Tab, path: str) -> None:
        if trust := ctx.get(TRUST):
            await trust.revoke(path)

    follows = (RULE_ADDED, RULE_REMOVED)
    ctx[SLOTS].add(ctx, Panel("settings", "rules", draw, "Permissions", 50, follows, actions=[add, remove, revoke]))
