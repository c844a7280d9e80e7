"""One tab's view of a transcript. After the first drawing, each event sends only what it changes."""

from itertools import islice

from markupsafe import Markup

from dsh.apps.web.drawing import sentence, with_copy_buttons
from dsh.core.session import Event, Session
from dsh.core.session.events import ASSISTANT_CHUNK, STEP_START, Chunk
from dsh.core.ui import printable
from dsh.core.ui.markdown import MarkdownStream
from dsh.core.ui.slots import Tab
from dsh.core.ui.transcript import CallItem, EndItem, Item, ReplyItem
from dsh.core.ui.window import Window, window
from dsh.features.subagents import SUBAGENT_STATE, Children

#: Where the page's window begins. The page gives it back after a lost connection.
_START = "conversation/start"
_MAX_RESTORED = 2_000_000
_STEPS_AFTER_A_HIT = 10


class Feed:
    def __init__(self, tab: Tab, session: Session) -> None:
        self._tab, self._session = tab, session
        self._running: dict[str, CallItem] = {}
        self._stream = MarkdownStream()
        #: The `seq` and the attempt of the reply that `_stream` has been fed.
        self._streamed: tuple[int, int] | None = None
        self._is_empty = True
        #: A search led here: to that event, and to a window that ends before the log does.
        self._hit: int | None = None
        self._end: int | None = None
        self._window = self._first_window()
        self._id = f"feed-{session.id}-{self._end or 'latest'}"

    def draw(self) -> str:
        """Empty if there is nothing to show yet."""
        items, self._window.items = self._window.items, []
        html = self._html(items)
        self._is_empty = not html and not self._window.start
        self._tab.send("keep", name=_START, value=str(self._window.start))
        if self._is_empty:
            return ""
        hit = self._hit is not None and max((item.seq for item in items if item.seq <= self._hit), default=None)
        return self._tab.render(
            "conversation.html", id=self._id, items=html, start=self._window.start, end=self._end, hit=hit
        )

    def page_back(self, before: int) -> None:
        if before == self._window.start:  # Otherwise it was asked for twice.
            page = window(self._session, before)
            self._window.start = page.start
            html = self._tab.render("earlier.html", start=page.start) + self._html(page.items, live=False)
            self._tab.send("replace", id="earlier", html=html)
            self._tab.send("keep", name=_START, value=str(page.start))

    def follow(self, event: Event) -> None:
        if self._end is not None:
            return
        item = self._window.transcript.apply(event)
        if child := SUBAGENT_STATE.match(event):
            item = self._running.get(child.call_id)
        if item and self._is_empty:
            self._tab.refresh("conversation")
        elif item and not self._grow(item, ASSISTANT_CHUNK.match(event)):
            self._tab.send("put", into=self._id, html=self._html([item]))
            if isinstance(item, ReplyItem) and item.status == "complete" and item.text:
                self._tab.send("announce", text=item.text[:500])
            elif isinstance(item, EndItem) and item.reason.message:
                self._tab.send("announce", text=sentence(item.reason.message))

    def add_output(self, call_id: str, text: str) -> None:
        if item := self._running.get(call_id):
            self._tab.send("text", id=f"output-{item.seq}", text=printable(text), limit=50_000)

    def _first_window(self) -> Window:
        session, state, at = self._session, self._tab.state, self._tab.query.get("at", "")
        if at.isdecimal() and state.get("conversation/visited") != at:
            state["conversation/visited"], self._hit = at, int(at)
            later = islice(session.journal.read([STEP_START.name], self._hit), _STEPS_AFTER_A_HIT, None)
            self._end = next((event.seq for event in later), None)
        start = state.pop(_START, "")
        back_to = int(start) if start.isdecimal() else self._hit
        if back_to is None:
            return window(session)
        return window(session, self._end, back_to=back_to, size=_MAX_RESTORED)

    def _grow(self, item: Item, chunk: Chunk | None) -> bool:
        """Add a chunk to a reply that the page already shows."""
        if not chunk or not isinstance(item, ReplyItem) or self._streamed != (item.seq, item.attempt):
            return False
        if chunk.kind == "reasoning":
            self._tab.send("text", id=f"reasoning-{item.seq}", text=chunk.text)
            return item.reasoning != chunk.text
        if not self._stream.length:
            return False
        settled, open_block = self._fed(chunk.text)
        self._tab.send("grow", id=f"open-{item.seq}", settled=settled, open=open_block)
        return True

    def _fed(self, text: str) -> tuple[Markup, Markup]:
        settled, open_block = self._stream.feed(text)
        return with_copy_buttons(self._tab, settled), with_copy_buttons(self._tab, open_block)

    def _html(self, items: list[Item], *, live: bool = True) -> str:
        prose = {item.seq: self._prose(item) for item in items if live and isinstance(item, ReplyItem)}
        for item in items:
            if isinstance(item, CallItem) and item.result:
                self._running.pop(item.call.id, None)
            elif isinstance(item, CallItem):
                self._running[item.call.id] = item
        children = {child.call_id: child for child in self._session.view(Children).by_id.values()}
        output = self._tab.agent.cache.get("web/output", {}) if self._tab.agent else {}
        return self._tab.render("items.html", items=items, prose=prose, children=children, output=output)

    def _prose(self, item: ReplyItem) -> tuple[Markup, Markup] | str | None:
        """A streaming reply's two parts; "kept" if the page has all of a finished one; else it is drawn whole."""
        if item.status == "streaming":
            self._stream, self._streamed = MarkdownStream(), (item.seq, item.attempt)
            return self._fed(item.text)
        is_whole = self._streamed == (item.seq, item.attempt) and 0 < self._stream.length == len(item.text)
        return "kept" if is_whole and self._stream.exact else None
