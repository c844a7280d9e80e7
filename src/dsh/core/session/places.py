"""Finds the turn, the prompt or the end that belongs to an event, for going back to it."""

from itertools import takewhile

from cordis import CordisError
from dsh.core.llm import HUMAN
from dsh.core.session import Event, Session
from dsh.core.session.events import ASSISTANT_MESSAGE, STEP_END, STEP_START, TURN_END, TURN_START, USER_MESSAGE


def turn_at(session: Session, seq: int) -> int:
    return TURN_START.read(_turn_start(session, seq)).turn


def prompt_at(session: Session, seq: int) -> Event:
    """The person's last message at or before `seq`."""
    for event in reversed(_through(session, USER_MESSAGE.name, seq)):
        said = USER_MESSAGE.read(event)
        if said.message.source == HUMAN and not said.replaces:
            return event
    raise CordisError("no message of yours comes before this one.")


def steered(session: Session, prompt: Event) -> bool:
    """Whether the model had already spoken in that prompt's turn."""
    replies = session.journal.read([ASSISTANT_MESSAGE.name], _turn_start(session, prompt.seq).seq)
    return next(replies, prompt).seq < prompt.seq


def end_of_message(session: Session, seq: int) -> int:
    """A reply includes the results of its calls, and the end of its turn if it was the last."""
    ends = session.journal.read([USER_MESSAGE.name, STEP_END.name], seq)
    end = next((event.seq for event in ends), session.next_seq - 1)
    after = next(session.journal.read([STEP_START.name, TURN_END.name], end), None)
    return after.seq if after and after.type == TURN_END.name and end != seq else end


def _turn_start(session: Session, seq: int) -> Event:
    if not (starts := _through(session, TURN_START.name, seq)):
        raise CordisError("that is not part of a turn.")
    return starts[-1]


def _through(session: Session, kind: str, seq: int) -> list[Event]:
    return list(takewhile(lambda event: event.seq <= seq, session.journal.read([kind])))
