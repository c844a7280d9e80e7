"""The list of sessions by workspace, the search through them, and what can be done to one."""

from typing import Literal
from weakref import WeakKeyDictionary

import msgspec

from cordis import Context
from dsh.apps.web import DECISIONS, DECISIONS_CHANGED, DESK
from dsh.core.agent import AGENT_STATUS, AGENTS
from dsh.core.session.events import USER_MESSAGE
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.library import LIBRARY, LIBRARY_CHANGED, Entry, Format

inject = [SLOTS, LIBRARY, AGENTS, DESK]

_PAGE = 100


class _Filter(msgspec.Struct):
    text: str = ""
    archived: bool = False
    limit: int = _PAGE


class SessionList:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._library = ctx, ctx[LIBRARY]
        self._filters: WeakKeyDictionary[Tab, _Filter] = WeakKeyDictionary()

    async def draw(self, tab: Tab) -> str:
        wanted = self._filter(tab)
        hits = await self._library.search(wanted.text, limit=40) if wanted.text else []
        entries = [] if wanted.text else await self._library.listing(archived=wanted.archived, limit=wanted.limit)
        groups: dict[str | None, list[Entry]] = {}
        for entry in entries:
            if entry.turns or entry.title or entry.state != "ok":
                groups.setdefault(None if entry.pinned else entry.workspace, []).append(entry)
        more = len(entries) == wanted.limit
        return tab.render("sessions.html", wanted=wanted, hits=hits, groups=groups, more=more, state_of=self._state)

    def search(self, tab: Tab, text: str = "") -> None:
        self._filter(tab).text = text.strip()

    def more(self, tab: Tab) -> None:
        self._filter(tab).limit += _PAGE

    def show(self, tab: Tab, archived: bool) -> None:
        self._filter(tab).archived = archived

    async def menu(self, tab: Tab, session: str, kind: Literal["menu", "rename", "delete"] = "menu") -> None:
        html = tab.render("session_menu.html", entry=await self._library.find(session), kind=kind)
        tab.send("menu" if kind == "menu" else "dialog", html=html)

    async def label(
        self, tab: Tab, session: str, title: str | None = None, pinned: bool | None = None, archived: bool | None = None
    ) -> None:
        await self._library.label(session, title=title, pinned=pinned, archived=archived)
        tab.dialog("")

    async def fork(self, tab: Tab, session: str) -> None:
        await tab.go(f"/s/{await self._library.fork(session)}")

    async def export(self, tab: Tab, session: str, format: Format) -> None:
        text = await self._library.export(session, format)
        tab.send("download", name=f"session-{session}.{'md' if format == 'markdown' else 'html'}", text=text)

    async def close(self, tab: Tab, session: str) -> None:
        for viewer in self._ctx[SLOTS].tabs():
            if viewer.session and viewer.session.id == session:
                await viewer.go("/")
        await self._ctx[DESK].close(session)

    async def delete(self, tab: Tab, session: str) -> None:
        await self.close(tab, session)
        await self._library.delete(session)
        tab.dialog("")

    async def repair(self, tab: Tab, session: str) -> None:
        tab.toast(" ".join(await self._library.repair(session)) or tab.t("Nothing needed repair."))
        await tab.go(f"/s/{session}")

    def _filter(self, tab: Tab) -> _Filter:
        return self._filters.setdefault(tab, _Filter())

    def _state(self, entry: Entry) -> str:
        agent, decisions = self._ctx[AGENTS].get(entry.id), self._ctx.get(DECISIONS)
        if decisions and decisions.waiting(entry.id):
            return "waiting"
        return "running" if agent and agent.status == "running" else entry.state


def apply(ctx: Context) -> None:
    it = SessionList(ctx)
    follows = (LIBRARY_CHANGED, AGENT_STATUS, DECISIONS_CHANGED, USER_MESSAGE)
    actions = (it.search, it.more, it.show, it.menu, it.label, it.fork, it.export, it.close, it.delete, it.repair)
    ctx[SLOTS].add(ctx, Panel("left", "sessions", it.draw, order=10, follows=follows, every=20, actions=actions))
