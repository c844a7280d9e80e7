"""The skills that the session has, and what each says."""

from cordis import Context
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.skills import SKILLS
from dsh.launch import HOST

inject = [SLOTS, SKILLS, HOST]


def apply(ctx: Context) -> None:
    async def draw(tab: Tab) -> str:
        skills = await ctx[SKILLS].refresh(await tab.open())
        return tab.render("settings/skills.html", skills=skills, home=ctx[HOST].home)

    ctx[SLOTS].add(ctx, Panel("settings", "skills", draw, "Skills", 40))
