"""An agent's inbox: two lanes of waiting input, kept in the log so that they survive a restart."""

from collections.abc import Iterable
from typing import Literal

from dsh.core.data import Data
from dsh.core.llm import UserMessage
from dsh.core.session import Event, EventType, Session
from dsh.core.session.events import USER_MESSAGE

Lane = Literal["next-turn", "next-step"]


class Splice(Data):
    """Messages leave the inbox through `removed`, or by entering the history under the same id."""

    lane: Lane | None = None
    inserted: list[UserMessage] = []
    removed: list[str] = []


INBOX_SPLICED = EventType("agent/inbox/spliced", Splice)


class _Lanes:
    types = {INBOX_SPLICED.name, USER_MESSAGE.name}

    def __init__(self) -> None:
        self.waiting: dict[str, tuple[Lane, UserMessage]] = {}

    def apply(self, event: Event) -> None:
        if splice := INBOX_SPLICED.match(event):
            for message_id in splice.removed:
                self.waiting.pop(message_id, None)
            self.waiting.update((message.id, (splice.lane or "next-turn", message)) for message in splice.inserted)
        elif self.waiting:
            self.waiting.pop(USER_MESSAGE.read(event).message.id, None)


class Inbox:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._waiting = session.view(_Lanes).waiting

    def waiting(self, lane: Lane | None = None) -> list[UserMessage]:
        """Oldest first."""
        return [message for its_lane, message in self._waiting.values() if lane in (None, its_lane)]

    def put(self, lane: Lane, message: UserMessage) -> None:
        """Add a message, or edit in place the one that has its id."""
        self._session.append(INBOX_SPLICED, Splice(lane, inserted=[message]))

    def remove(self, messages: Iterable[UserMessage]) -> None:
        if removed := [message.id for message in messages if message.id in self._waiting]:
            self._session.append(INBOX_SPLICED, Splice(removed=removed))
