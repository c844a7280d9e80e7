"""What a session's log says of its turns and checkpoints."""

import msgspec

from dsh.core.llm import HUMAN, text_of
from dsh.core.session import Session
from dsh.core.session.events import TURN_START, USER_MESSAGE
from dsh.features.checkpoints import CHECKPOINT_CLOSED, CHECKPOINT_OPENED, CheckpointError, Closed, Opened, TurnSummary


class Span(msgspec.Struct):
    """A time in which files changed: a turn, or a restore."""

    seq: int
    opened: Opened
    closed: Closed | None = None

    @property
    def changed(self) -> bool:
        return not self.closed or self.closed.after.tree != self.opened.before.tree


def spans(session: Session) -> list[Span]:
    found: list[Span] = []
    for event in session.journal.read([CHECKPOINT_OPENED.name, CHECKPOINT_CLOSED.name]):
        if opened := CHECKPOINT_OPENED.match(event):
            found.append(Span(event.seq, opened))
        elif found and not found[-1].closed:
            found[-1].closed = CHECKPOINT_CLOSED.read(event)
    return found


def standing_restores(all_spans: list[Span]) -> list[Span]:
    """Those that no redo has taken back, oldest first."""
    standing: list[Span] = []
    for span in all_spans:
        if span.opened.cause == "restore":
            standing.append(span)
        elif span.opened.cause == "redo":
            del standing[-1:]
    return standing


def turns(session: Session) -> list[TurnSummary]:
    starts: dict[int, int] = {}
    prompts: dict[int, str] = {}
    number = 0
    for event in session.journal.read([TURN_START.name, USER_MESSAGE.name]):
        if start := TURN_START.match(event):
            number = start.turn
            starts[number] = event.seq
        elif number not in prompts:
            said = USER_MESSAGE.read(event)
            if not said.replaces and said.message.source == HUMAN:
                prompts[number] = text_of(said.message.content)
    all_spans = spans(session)
    changed = {span.opened.turn for span in all_spans if span.changed}
    undone = {turn for span in standing_restores(all_spans) for turn in span.opened.undoes}
    return [TurnSummary(n, prompts.get(n, ""), seq, n in changed, n in undone) for n, seq in starts.items()]


def find_turn(summaries: list[TurnSummary], turn: int) -> TurnSummary:
    for summary in summaries:
        if summary.turn == turn:
            return summary
    raise CheckpointError(f"this session has no turn {turn}. /rewind lists its turns.")
