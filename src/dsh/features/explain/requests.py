"""What the model saw at a step, and why a request missed the provider's prefix cache."""

from collections.abc import Iterator

import msgspec

from dsh.core.llm import Header, Usage
from dsh.core.session import Session, SessionError, Surface
from dsh.core.session.events import (
    ASSISTANT_MESSAGE,
    REQUEST_HEADER,
    STEP_END,
    STEP_START,
    TURN_END,
    Span,
    StepMark,
)
from dsh.core.ui import counted
from dsh.features.explain import Cause, RequestStory, Seen

#: The shortest time for which providers keep a prefix.
_CACHE_LIFE_MS = 5 * 60 * 1000
#: Providers cache whole blocks, so the last few tokens of a prefix are always paid for again.
_SLACK_TOKENS = 256


class _Replacing(msgspec.Struct):
    replaces: Span | None = None


def seen_at(session: Session, turn: int, step: int) -> Seen:
    """Raises `SessionError` if that step sent no request."""
    surface, header, is_reached = Surface(), None, False
    for event in session.journal.read(
        [*Surface.types, STEP_START.name, STEP_END.name, TURN_END.name, REQUEST_HEADER.name]
    ):
        if is_reached and event.type in (ASSISTANT_MESSAGE.name, STEP_END.name, TURN_END.name):
            break
        if event.type in Surface.types:
            surface.apply(event)
        header = REQUEST_HEADER.match(event) or header
        is_reached = is_reached or STEP_START.match(event) == StepMark(turn, step)
    if not is_reached or not header:
        raise SessionError(f"session {session.id} has no request at step {step} of turn {turn}.")
    return Seen(header, surface.messages)


def explain_requests(session: Session) -> list[RequestStory]:
    """One for each reply."""
    stories: list[RequestStory] = []
    header = sent = None
    mark, began, replied = StepMark(0, 0), 0, 0
    replaced: list[Span] = []
    for event in session.journal.read([*Surface.types, STEP_START.name, REQUEST_HEADER.name]):
        if event.type == REQUEST_HEADER.name:
            header = REQUEST_HEADER.read(event)
        elif event.type == STEP_START.name:
            mark, began = STEP_START.read(event), event.time
        elif span := msgspec.json.decode(event.data, type=_Replacing).replaces:
            replaced.append(span)
        elif said := ASSISTANT_MESSAGE.match(event):
            missed, causes = None, [Cause("first", "It is the session's first request.")]
            if stories:
                missed = _missed(stories[-1].usage, said.usage)
                causes = [*_header_changes(sent, header), *_history_changes(replaced)]
                if missed and began - replied > _CACHE_LIFE_MS:
                    minutes = (began - replied) // 60_000
                    causes.append(Cause("pause", f"It came after a pause of {minutes} minutes, and caches expire."))
                if missed and not causes:
                    text = "Nothing in the prefix changed. The provider dropped it, or does not cache or report it."
                    causes.append(Cause("unknown", text))
            model = header.model if header else None
            stories.append(RequestStory(mark.turn, mark.step, event.seq, model, said.usage, missed, causes))
            sent, replied, replaced = header, event.time, []
    return stories


def _missed(before: Usage | None, now: Usage | None) -> bool | None:
    if not before or not now:
        return None
    return now.cache_read < min(before.prompt - _SLACK_TOKENS, now.prompt) * 0.9


def _header_changes(old: Header | None, new: Header | None) -> Iterator[Cause]:
    if not old or not new or old is new:
        return
    if str(old.model) != str(new.model):
        yield Cause("model", f"The model changed from {old.model} to {new.model}.")
    elif old.model.effort != new.model.effort:
        efforts = [header.model.effort or "the default" for header in (old, new)]
        yield Cause("options", f"The reasoning effort changed from {efforts[0]} to {efforts[1]}.")
    if old.system != new.system:
        pairs = enumerate(zip(old.system, new.system, strict=False))
        same = old.system[: next((index for index, (a, b) in pairs if a != b), len(new.system))]
        start, line = same.rfind("\n") + 1, same.count("\n") + 1
        was, now = (text[start:].strip().partition("\n")[0] for text in (old.system, new.system))
        if was == now:
            was, now = (text[len(same) :].strip().partition("\n")[0] for text in (old.system, new.system))
        yield Cause("system", f"The system prompt changed after line {line - 1}: {was[:100]!r} became {now[:100]!r}.")
    if old.tools != new.tools:
        before, after = ({tool.name: tool for tool in header.tools} for header in (old, new))
        groups = {
            "added": [name for name in after if name not in before],
            "removed": [name for name in before if name not in after],
            "redefined": [name for name in after if before.get(name, after[name]) != after[name]],
        }
        what = "; ".join(f"{', '.join(names)} {verb}" for verb, names in groups.items() if names)
        yield Cause("tools", f"The tools changed: {what or 'their order'}.")


def _history_changes(replaced: list[Span]) -> Iterator[Cause]:
    if any(span.first != span.last for span in replaced):
        yield Cause("compaction", "Compaction replaced the oldest messages with a summary.")
    if shortened := sum(span.first == span.last for span in replaced):
        yield Cause("pruning", f"Pruning shortened {counted(shortened, 'earlier message')}.")
