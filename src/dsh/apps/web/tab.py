"""One open page: where it is, which session it shows, and what it asks to be done."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, get_type_hints
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from cordis import Context, CordisError
from cordis.config import convert
from dsh.apps.web import DESK, Desk, drawing
from dsh.apps.web.screen import Screen
from dsh.apps.web.words import translate
from dsh.core.agent import Agent
from dsh.core.data import Json
from dsh.core.session import SESSIONS, Session
from dsh.launch import HOST
from dsh.world import WORLD

if TYPE_CHECKING:
    from dsh.apps.web.site import WebSite


class LiveTab:
    def __init__(self, site: WebSite, ctx: Context, put: Callable[[Json], None], language: str) -> None:
        self.language = language
        self.session: Session | None = None
        self.agent: Agent | None = None
        self.problem = ""
        self.state: dict[str, Any] = {}
        self.screen = Screen(site, ctx, self)
        self._site, self._ctx, self._put = site, ctx, put
        #: The session that the URL names; empty for a new one.
        self._session_id = ""
        self._query: dict[str, str] = {}
        self._reader: Session | None = None
        #: The sessions that are being resumed for this tab.
        self._awaited: list[str] = []
        self._is_opening = self._is_closed = False

    @property
    def query(self) -> Mapping[str, str]:
        return self._query

    @property
    def workspace(self) -> str:
        if self.session:
            return self.session.cwd
        return "" if self._session_id else self._folder

    @property
    def url(self) -> str:
        path = f"/s/{quote(self._session_id, safe='')}" if self._session_id else "/"
        return f"{path}?{urlencode(self._query, safe='/', errors='replace')}" if self._query else path

    async def open(self) -> Agent:
        if not self.agent and not self._session_id:
            if not self._folder:
                raise CordisError(self.t("Choose a project folder first."))
            self._is_opening = True
            try:
                self.offer(await self._desk.open_blank(self._folder))
            finally:
                self._is_opening = False
        if not self.agent:
            raise CordisError(self.problem or self.t("This session can only be read."))
        return self.agent

    def t(self, text: str, **values: object) -> str:
        return translate(self.language, text, values)

    def html(self, template: str, /, **values: object) -> str:
        return drawing.fill(self, drawing.from_source(template), values)

    def render(self, name: str, /, **values: object) -> str:
        return drawing.fill(self, drawing.from_file(name), values)

    def refresh(self, *panels: str) -> None:
        self.screen.refresh(*panels)

    def toast(self, text: str) -> None:
        self.send("toast", text=text)

    def dialog(self, html: str) -> None:
        self.send("dialog", html=drawing.as_html(self, html))

    def send(self, op: str, **fields: object) -> None:
        # Markup is a subclass of str, which the encoder does not take.
        self._put({"op": op} | {name: str(v) if isinstance(v, str) else v for name, v in fields.items()})

    async def go(self, url: str, *, replace: bool = False) -> None:
        """The side panel stays as it is, and so does the folder for new sessions."""
        carried = {"side": self._query.get("side", ""), "folder": self.workspace}
        self._point_at(url, carried)
        self.send("url", url=self.url, replace=replace)
        await self._bind()

    async def arrive(self, url: str, kept: Mapping[str, str] | None = None) -> None:
        self._point_at(url, {})
        await self._bind(kept)

    async def act(self, name: str, args: Json) -> object:
        panel_name, _, action_name = name.rpartition(".")
        panel = self._site.panels().get(panel_name)
        own: list[Callable[..., object]] = [] if panel_name else [_go, _arrive, _pick]
        actions = panel.actions if panel else own
        if not (action := next((each for each in actions if each.__name__.lstrip("_") == action_name), None)):
            raise CordisError(f"there is no action '{name}'. Its plugin may have been unloaded.")
        try:
            result = action(self, **_arguments(action, args))
            return await result if inspect.isawaitable(result) else result
        finally:
            if panel and not panel.listen:
                self.screen.redraw(panel.name)

    def pick(self, slot: str, name: str) -> None:
        """Show a panel of a slot, or with "" its default."""
        self._query = {key: value for key, value in (self._query | {slot: name}).items() if value}
        self.send("url", url=self.url, replace=slot != "settings")
        self.screen.lay_out()

    def offer(self, agent: Agent) -> None:
        """Take up an agent that has come to life, if it is the one that this tab is about."""
        desk = self._ctx.get(DESK)
        is_new = not self._session_id and desk and desk.blank(self._folder) is agent
        is_named = agent.id == self._session_id and agent.id not in self._awaited
        if agent is not self.agent and (is_named or is_new) and not self._is_closed:
            self._hold(agent.session, agent)

    def lose(self, agent: Agent) -> None:
        """The agent is closing. Go on showing its log."""
        if agent is self.agent:
            self.agent = None
            self._read(self._session_id, "" if agent.session.header.parent else self.t("This session is closed."))

    def revisit(self) -> None:
        self._ctx.spawn(self._bind(), "opening")

    def close(self) -> None:
        self._is_closed = True
        self.screen.close()
        self._hold(None, None)

    @property
    def _desk(self) -> Desk:
        if not (desk := self._ctx.get(DESK)):
            raise CordisError("no session can be opened, as the row `web-desk` is not running. See Settings, Plugins.")
        return desk

    @property
    def _folder(self) -> str:
        """Where dsh was started, unless that is no project: a window from a launcher starts in the home or at /."""
        world, home = self._ctx.get(WORLD), self._ctx[HOST].env.get("HOME", "/")
        started_in = world.cwd if world and os.path.normpath(world.cwd) not in (os.path.normpath(home), "/") else ""
        return self._query.get("folder") or self._site.start.cwd or started_in

    def _point_at(self, url: str, carried: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self._session_id = unquote(parts.path[3:]) if parts.path.startswith("/s/") else ""
        query = {**carried, **dict(parse_qsl(parts.query))}
        self._query = {
            key: value for key, value in query.items() if value and not (key == "folder" and self._session_id)
        }

    async def _bind(self, kept: Mapping[str, str] | None = None) -> None:
        wanted, agent, problem = self._session_id, None, ""
        self._awaited.append(wanted)
        try:
            agent = await self._desk.resume(wanted) if wanted else self._desk.blank(self._folder)
        except CordisError as error:
            problem = drawing.sentence(error)
        finally:
            self._awaited.remove(wanted)
        if wanted == self._session_id and not self._is_closed:
            if agent:
                self._hold(agent.session, agent)
            else:
                self._read(wanted, problem)
            self.state |= kept or {}

    def _read(self, session_id: str, problem: str) -> None:
        sessions, reader = self._ctx.get(SESSIONS), None
        try:
            reader = sessions.read(session_id) if sessions and session_id else None
        except CordisError as error:
            problem = drawing.sentence(error)
        self._hold(reader, None, problem if session_id else "")
        self._reader = reader

    def _hold(self, session: Session | None, agent: Agent | None, problem: str = "") -> None:
        if self._reader and (sessions := self._ctx.get(SESSIONS)):
            sessions.close(self._reader)
        if not self._is_opening and (session and session.id) != (self.session and self.session.id):
            self.state = {}
        self.session, self.agent, self.problem, self._reader = session, agent, problem, None
        self.screen.start_over()


def _arguments(action: Callable[..., object], given: Json) -> Json:
    parameters, hints = list(inspect.signature(action).parameters.values())[1:], get_type_hints(action)
    required = [each.name for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    if missing := [name for name in required if name not in given]:
        raise CordisError(f"{action.__name__} needs {', '.join(missing)}.")
    rest = given if parameters and parameters[-1].kind == inspect.Parameter.VAR_KEYWORD else {}
    named = [parameter.name for parameter in parameters if parameter.name in given]
    return rest | {name: convert(given[name], hints.get(name, str), strict=False) for name in named}


async def _go(tab: LiveTab, url: str) -> None:
    await tab.go(url)


async def _arrive(tab: LiveTab, url: str) -> None:
    await tab.arrive(url)


def _pick(tab: LiveTab, slot: str, name: str = "") -> None:
    tab.pick(slot, name)
