"""Session logs written directly, since the scripted model would take minutes over so long a history."""

import json
import os
import time
from collections.abc import Iterator

from msgspec import Raw

from dsh.core.data import encode
from dsh.core.llm import HUMAN, AssistantMessage, Text, ToolCall, ToolMessage, Usage, UserMessage
from dsh.core.session import events as log
from dsh.core.session.journal import write_log
from dsh.core.ui import CallView
from suite import corpus
from suite.rig import Rig

_STEPS_IN_A_TURN = 25


def write(rig: Rig, steps: int, result_lines: int = 10) -> str:
    """Gives the session's id."""
    session_id, now = os.urandom(8).hex(), int(time.time() * 1000)
    events = (
        log.Event(seq, now, kind.name, Raw(encode(data)))
        for seq, (kind, data) in enumerate(_events(steps, result_lines))
    )
    header = log.SessionHeader(log.FORMAT_VERSION, session_id, now, str(rig.workspace))
    (rig.home / "sessions").mkdir(exist_ok=True)
    write_log(rig.home / "sessions" / f"{session_id}.jsonl", header, events)
    return session_id


def _events(steps: int, result_lines: int) -> Iterator[tuple[log.EventType, object]]:
    for turn, done in enumerate(range(0, steps, _STEPS_IN_A_TURN), 1):
        yield log.TURN_START, log.TurnStart(turn)
        yield log.USER_MESSAGE, log.UserSaid(UserMessage([Text(corpus.prose())], HUMAN))
        for step in range(1, min(_STEPS_IN_A_TURN, steps - done) + 1):
            text, path = corpus.prose()[:60], f"file{done + step}.py"
            call = ToolCall(f"old{done + step}", "read", json.dumps({"file_path": path}))
            reply = AssistantMessage([Text(text), call], "deepseek-official", "deepseek-flash")
            yield log.STEP_START, log.StepMark(turn, step)
            yield log.ASSISTANT_CHUNK, log.Chunk("text", text)
            yield log.ASSISTANT_MESSAGE, log.AssistantSaid(reply, Usage(900, 40))
            yield log.TOOL_CALL, log.CallBegan(call.id, call.name, CallView(path, "read"))
            yield log.TOOL_RESULT, log.ToolAnswered(ToolMessage(call.id, [Text(corpus.code(result_lines))]))
            yield log.STEP_END, log.StepMark(turn, step)
        yield log.TURN_END, log.TurnEnd(turn, log.EndReason("completed"))
