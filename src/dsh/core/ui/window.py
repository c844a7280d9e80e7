"""A stretch of a transcript, read backwards from any point, so that its cost does not depend on the log's length."""

from collections.abc import Iterator
from itertools import islice

import msgspec

from dsh.core.session import Event, Session
from dsh.core.session.events import ASSISTANT_CHUNK, ASSISTANT_MESSAGE, STEP_START, TURN_START
from dsh.core.ui.transcript import Item, Transcript


class Window(msgspec.Struct):
    #: The `seq` of its first event. Pass it as `before` for the window that precedes this one.
    start: int
    items: list[Item]
    #: Of a window at the end of the log, this carries on with the events that follow.
    transcript: Transcript


def window(
    session: Session, before: int | None = None, *, steps: int = 30, size: int = 150_000, back_to: int | None = None
) -> Window:
    """Whole steps: as many as given, or enough to include `back_to`; but fewer once they hold `size` bytes."""
    start = session.next_seq if before is None else min(before, session.next_seq)
    kept: list[Event] = []
    is_finished = False
    for event in backwards(session, start):
        start = event.seq
        is_finished = is_finished or event.type == ASSISTANT_MESSAGE.name
        if not (is_finished and event.type == ASSISTANT_CHUNK.name):  # The message holds all of its chunks.
            kept.append(event)
            size -= len(event.data)
        if event.type == STEP_START.name:
            steps, is_finished = steps - 1, False
        is_enough = steps <= 0 and (back_to is None or start <= back_to)
        if (is_enough or size <= 0) and _is_a_beginning(event):
            break
    transcript = Transcript()
    items = {id(item): item for event in reversed(kept) if (item := transcript.apply(event))}
    return Window(start, list(items.values()), transcript)


def backwards(session: Session, before: int, batch: int = 64) -> Iterator[Event]:
    """The events before a `seq`, latest first."""
    for end in range(before, 0, -batch):
        yield from reversed(list(islice(session.events(max(end - batch, 0)), min(end, batch))))


def _is_a_beginning(event: Event) -> bool:
    step = STEP_START.match(event)
    return step.step > 1 if step else event.type == TURN_START.name
