"""Slots: the named places of the web app. Everything in it is a panel that a plugin has put in one."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

import msgspec

from cordis import Context, Effect, Emit, Key
from dsh.core.agent import Agent
from dsh.core.agent.opening import Opening
from dsh.core.session import Event, EventType, Session
from dsh.core.ui.cards import Card

#: `main`, `side` and `settings` show one panel at a time, picked by its title. The others show all of theirs.
Slot = Literal["left", "header", "main", "dock", "composer", "status", "side", "settings"]

#: A plain string is text. Only what `Tab.html` or `Tab.render` gave is markup.
Drawing = str | Card | Sequence[Card]


class Tab(Protocol):
    """One open page."""

    #: "en" or "zh".
    language: str
    #: Absent until a new session is first used.
    session: Session | None
    #: Also absent while the session can only be read; `problem` then says why.
    agent: Agent | None
    problem: str
    #: For panels, by their names. It is emptied when the tab turns to another session.
    state: dict[str, Any]

    @property
    def workspace(self) -> str:
        """Empty until a folder has been chosen."""

    @property
    def query(self) -> Mapping[str, str]:
        """That of the page's URL."""

    async def open(self) -> Agent:
        """The agent, made now if the session is new. Raises `CordisError`."""

    def t(self, text: str, **values: object) -> str:
        """`text` in the tab's language, with its `{placeholders}` filled in."""

    def html(self, template: str, /, **values: object) -> str:
        """Fill a Jinja template. Values are escaped."""

    def render(self, name: str, /, **values: object) -> str:
        """Fill one of the app's own templates."""

    def refresh(self, *panels: str) -> None:
        """Draw those of the panels that are showing again, soon."""

    async def go(self, url: str, *, replace: bool = False) -> None: ...

    async def act(self, name: str, args: dict[str, Any]) -> object:
        """Do what an element with `data-do="panel.action"` would."""

    def toast(self, text: str) -> None: ...

    def dialog(self, html: str) -> None:
        """Show a modal dialog, or close it with ""."""

    def send(self, op: str, **fields: object) -> None:
        """Give the page one instruction, as listed in `static/ops.js`."""


class Panel(msgspec.Struct, frozen=True):
    slot: Slot
    name: str
    #: Sync or async. A `CordisError` is shown in the panel's place.
    draw: Callable[[Tab], Drawing | Awaitable[Drawing]]
    title: str = ""
    #: Lower comes first. The app's own panels lie between 0 and 100.
    order: int = 100
    #: Draw again on these: events of the tab's session, or the kernel's.
    follows: Sequence[EventType[Any] | Emit[Any]] = ()
    #: Draw again after this many seconds, while showing.
    every: float | None = None
    #: An element with `data-do="name"` calls the function of that name with the tab, and with its `data-*` and its
    #: form's fields as keywords, converted to the annotated types. The panel is then drawn again.
    actions: Sequence[Callable[..., object]] = ()
    #: For a panel that updates itself piece by piece: gets each event of the session. Actions do not redraw it.
    listen: Callable[[Tab, Event], None] | None = None


class Slots(Protocol):
    def add(self, owner: Context, panel: Panel) -> Effect:
        """Open pages show it at once, and lose it when `owner` unloads."""

    def refresh(self, *panels: str) -> None:
        """In every tab."""

    def tabs(self) -> Iterator[Tab]: ...


SLOTS = Key[Slots]("slots")


class Site(Protocol):
    """The server of the web app. `start` holds the folder and the model of new sessions."""

    def serve(self, port: int, start: Opening) -> AbstractAsyncContextManager[str]:
        """Listen on loopback, and give the URL to open, token included. Raises `UsageError`."""

    async def run(self, args: Sequence[str], start: Opening) -> int:
        """Do what `dsh web` does with that command line, until cancelled."""


SITE = Key[Site]("site")

#: The system's own dialog, where there is one. It gets the folder to start in, and gives `None` if dismissed.
FOLDER_PICKER = Key[Callable[[str], Awaitable[str | None]]]("folder-picker")
