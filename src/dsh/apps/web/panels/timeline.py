"""A session's steps as figures, and a search through its events."""

import asyncio

import msgspec

from dsh.core.llm import Usage
from dsh.core.session import Event, Session
from dsh.core.session.events import ASSISTANT_CHUNK, ASSISTANT_MESSAGE, STEP_END, STEP_START
from dsh.core.ui.window import backwards

#: A search gives way to other work after this many events.
_SLICE = 1000


class StepFigures(msgspec.Struct):
    seq: int
    turn: int
    step: int
    began: int
    model_ms: int = 0
    tool_ms: int = 0
    usage: Usage = Usage()
    tools: list[str] = []


class Timeline:
    types = {STEP_START.name, ASSISTANT_MESSAGE.name, STEP_END.name}

    def __init__(self) -> None:
        self.steps: list[StepFigures] = []

    def apply(self, event: Event) -> None:
        if mark := STEP_START.match(event):
            self.steps.append(StepFigures(event.seq, mark.turn, mark.step, event.time))
            return
        if not self.steps:
            return
        step, said = self.steps[-1], ASSISTANT_MESSAGE.match(event)
        if event.type == STEP_END.name:
            step.tool_ms = event.time - step.began - step.model_ms if step.tools else 0
        elif said and not said.replaces:
            step.model_ms, step.usage = event.time - step.began, said.usage or Usage()
            step.tools = [call.name for call in said.message.calls]


async def matching(session: Session, text: str, before: int, limit: int) -> list[Event]:
    """The latest events that hold every word, in their type or their data. Chunks count only if asked for by name."""
    words, found = text.lower().split(), []
    for number, event in enumerate(backwards(session, before), 1):
        if event.type != ASSISTANT_CHUNK.name or ASSISTANT_CHUNK.name in words:
            line = f"{event.type} {bytes(event.data).decode().lower()}" if words else ""
            if all(word in line for word in words):
                found.append(event)
        if len(found) == limit:
            break
        if number % _SLICE == 0:
            await asyncio.sleep(0)
    return found
