"""Closing a turn in the log, however it ended: normally, by an error, by a crash, or by a fork through it."""

from dsh.core.llm import Text, ToolMessage
from dsh.core.session.events import (
    ASSISTANT_MESSAGE,
    STEP_END,
    STEP_START,
    TOOL_CALL,
    TOOL_RESULT,
    TURN_END,
    TURN_START,
    EndReason,
    ToolAnswered,
    TurnEnd,
)
from dsh.core.session.log import Session

INTERRUPTED = EndReason("interrupted", message="dsh stopped in the middle of this turn.")
FORKED = EndReason("interrupted", message="This copy was made in the middle of the turn.")

_EXPLANATIONS = {
    "TOOL_NOT_STARTED": "Error: the turn was cut off before this call started. It did not run.",
    "TOOL_OUTCOME_UNKNOWN": (
        "Error: the turn was cut off during this call, so it may or may not have taken effect. "
        "Check what it did before you repeat it."
    ),
}


def close_step(session: Session) -> None:
    """Give each unanswered call a result, and end the step if it is open. Nothing is run."""
    if unanswered := list(session.surface.unanswered):
        begun = {call.call_id for call in session.all(TOOL_CALL, since=session.last_seq(ASSISTANT_MESSAGE))}
        for call_id in unanswered:
            code = "TOOL_OUTCOME_UNKNOWN" if call_id in begun else "TOOL_NOT_STARTED"
            session.append(TOOL_RESULT, ToolAnswered(ToolMessage(call_id, [Text(_EXPLANATIONS[code])], True), code))
    if (step := session.last(STEP_START)) and session.last_seq(STEP_START) > session.last_seq(STEP_END):
        session.append(STEP_END, step)


def close_turn(session: Session, reason: EndReason = INTERRUPTED) -> None:
    """Close whatever is open. A second call does nothing."""
    close_step(session)
    if (turn := session.last(TURN_START)) and session.last_seq(TURN_START) > session.last_seq(TURN_END):
        session.append(TURN_END, TurnEnd(turn.turn, reason))
