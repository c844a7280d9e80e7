"""The session's title, and the way to its parent and to its menu."""

from contextlib import suppress

from cordis import Context
from dsh.core.agent import AGENT_STATUS
from dsh.core.session import SessionError
from dsh.core.session.events import USER_MESSAGE
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.library import LIBRARY, LIBRARY_CHANGED
from dsh.features.subagents import SUBAGENT_DESCRIPTOR

inject = [SLOTS, LIBRARY]


def apply(ctx: Context) -> None:
    async def draw(tab: Tab) -> str:
        session, title = tab.session, ""
        if session and (descriptor := session.last(SUBAGENT_DESCRIPTOR)):
            title = descriptor.description
        elif session:
            with suppress(SessionError):
                title = (await ctx[LIBRARY].find(session.id)).title
        return tab.render("heading.html", title=title, parent=session and session.header.parent)

    follows = (LIBRARY_CHANGED, AGENT_STATUS, USER_MESSAGE)
    ctx[SLOTS].add(ctx, Panel("header", "heading", draw, order=10, follows=follows))
