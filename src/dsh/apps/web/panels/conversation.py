"""The conversation: a window from the end of the log that follows it from there, or a welcome if it is empty."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cordis import Context
from dsh.apps.web import DESK
from dsh.apps.web.panels.going_back import GoingBack
from dsh.core.llm import LLM
from dsh.core.llm.readiness import readiness
from dsh.core.session import Event
from dsh.core.tools import TOOLS_PROGRESS, Progress
from dsh.core.ui.slots import SLOTS, Panel, Tab

if TYPE_CHECKING:
    from dsh.apps.web.panels.feed import Feed

inject = [SLOTS, DESK, LLM]

NAME = "conversation"
#: For a page that opens in the middle of a call: characters of live output, and calls for which they are kept.
_KEPT_OUTPUT, _KEPT_CALLS = 12_000, 10


def apply(ctx: Context) -> None:
    def feed_of(tab: Tab) -> Feed | None:
        return tab.state.get(NAME)

    def draw(tab: Tab) -> str:
        from dsh.apps.web.panels.feed import Feed

        tab.state[NAME] = feed = Feed(tab, tab.session) if tab.session else None
        if feed and (html := feed.draw()):
            return html
        problem = readiness(ctx[LLM], ctx[DESK].defaults.model)
        return tab.render("welcome.html", unready=problem, providers=ctx[LLM].providers())

    def listen(tab: Tab, event: Event) -> None:
        if feed := feed_of(tab):
            feed.follow(event)

    def earlier(tab: Tab, before: int) -> None:
        if feed := feed_of(tab):
            feed.page_back(before)

    def latest(tab: Tab) -> None:
        tab.refresh(NAME)

    def on_output(progress: Progress) -> None:
        agent, call_id = progress.call.agent, progress.call.id
        kept: dict[str, str] = agent.cache.setdefault("web/output", {})
        kept[call_id] = (kept.pop(call_id, "") + progress.text)[-_KEPT_OUTPUT:]
        if len(kept) > _KEPT_CALLS:
            del kept[next(iter(kept))]
        for tab in ctx[SLOTS].tabs():
            if tab.agent is agent and (feed := feed_of(tab)):
                feed.add_output(call_id, progress.text)

    back = GoingBack(ctx)
    actions = (earlier, latest, back.fork, back.rewind, back.edit, back.retry)
    ctx.on(TOOLS_PROGRESS, on_output)
    ctx[SLOTS].add(ctx, Panel("main", NAME, draw, "Chat", order=10, actions=actions, listen=listen))
