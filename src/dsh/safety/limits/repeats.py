"""Warns a model that goes round in circles, and stops it if it keeps on."""

import asyncio
from typing import Annotated

import msgspec

from cordis import Context, Next, Options
from dsh.core.agent import PRE_STEP, REQUEST_ERROR, Entering, Failure, Proposal, Reject
from dsh.core.llm import (
    HUMAN,
    LLM_STREAM,
    AssistantMessage,
    DeltaKind,
    Message,
    ModelError,
    Reply,
    Request,
    Source,
    Text,
    ToolMessage,
    UserMessage,
)
from dsh.core.session.events import USER_MESSAGE, UserSaid
from dsh.safety.limits import LIMIT

_SOURCE = Source("plugin", "repeat-guard")
_LONGEST_CYCLE = 5
_CARRY_ON = "To carry on, send a message that points it another way (with dsh headless, add --continue)."
_SAME_CALLS = (
    "You have made the same calls {rounds} times with the same results. Change your approach, or tell the user what "
    "blocks you. If you are waiting for something, wait longer in one call. If you keep repeating, you are stopped."
)
_SAME_WORDS = "Your reply repeated one phrase without end, and was discarded. Answer again without repeating yourself."


class Config(Options):
    #: How often the same calls, or a cycle of up to five steps, may give the same results.
    warn_after: Annotated[int, msgspec.Meta(ge=2)] = 4
    stop_after: Annotated[int, msgspec.Meta(ge=2)] = 8
    #: A reply is cut off once this many characters in a row repeat one phrase, which is up to an eighth as long.
    max_repeated_text: Annotated[int, msgspec.Meta(ge=1000)] = 16_000


class _Cycles:
    def __init__(self) -> None:
        self._recent: list[int] = []
        #: For each length of cycle, how many steps in a row equalled the step that many before.
        self._streaks = [0] * _LONGEST_CYCLE
        self.warned = False

    def add(self, step: int) -> int:
        """How many rounds of one cycle this step ends."""
        rounds = 1
        for index, earlier in enumerate(self._recent):
            self._streaks[index] = self._streaks[index] + 1 if earlier == step else 0
            rounds = max(rounds, self._streaks[index] // (index + 1) + 1)
        self._recent = [step, *self._recent[: _LONGEST_CYCLE - 1]]
        return rounds


def _last_step(history: list[Message]) -> int:
    """A hash of the latest calls and their results; or of the reply, if it made none."""
    parts: list[object] = []
    for message in reversed(history):
        if isinstance(message, ToolMessage):
            parts += message.content
        elif isinstance(message, AssistantMessage):
            calls = [(call.name, call.arguments) for call in message.calls]
            parts += calls or [block.text for block in message.content if isinstance(block, Text)]
            break
    return hash(tuple(parts))


def _is_one_phrase(text: str) -> bool:
    longest = len(text) // 8
    period = text.find(text[:longest], 1, 2 * longest)
    return period > 0 and text[period:] == text[:-period]


def apply(ctx: Context, config: Config) -> None:
    async def watch_calls(proposal: Proposal, next: Next[Entering]) -> Entering:
        agent = proposal.step.agent
        cycles = agent.cache.get(__name__)
        if not cycles or proposal.step.number == 1 or any(message.source == HUMAN for message in proposal.messages):
            agent.cache[__name__] = _Cycles()
            return await next()
        rounds = cycles.add(_last_step(agent.session.surface.messages))
        if rounds >= config.stop_after:
            problem = f"Stopped by the repeat guard: the model did the same thing {rounds} times with the same result."
            return Reject(f"{problem} {_CARRY_ON}", LIMIT, keep_input=True)
        entering = await next()
        warned, cycles.warned = cycles.warned, rounds >= config.warn_after
        if warned or not cycles.warned or isinstance(entering, Reject):
            return entering
        agent.session.notice("The model is repeating itself, and has been told so.")
        return [*entering, UserMessage([Text(_SAME_CALLS.format(rounds=rounds))], _SOURCE)]

    async def watch_text(request: Request, next: Next[Reply]) -> Reply:
        limit, pieces, unchecked = config.max_repeated_text, [""], 0

        def watch(kind: DeltaKind, text: str) -> None:
            nonlocal unchecked
            pieces.append(text)
            unchecked += len(text)
            if unchecked > limit // 4:
                pieces[:], unchecked = ["".join(pieces)[-limit:]], 0
                if len(pieces[0]) == limit and _is_one_phrase(pieces[0]):
                    raise ModelError("repeating", "the reply repeated one phrase without end")

        request.watchers.append(watch)
        return await next()

    async def after_failure(failure: Failure, next: Next[bool]) -> bool:
        if failure.error.kind != "repeating":
            return await next()
        agent = failure.step.agent
        if any(error.kind == "repeating" for error in failure.earlier):
            problem = "Stopped by the repeat guard: the model twice repeated one phrase without end."
            agent.cancel(LIMIT, keep_inbox=True, message=f"{problem} {_CARRY_ON}")
            await asyncio.sleep(0)  # The cancellation arrives here.
        agent.session.notice("The model repeated one phrase without end. Its reply is discarded, and it tries again.")
        agent.session.append(USER_MESSAGE, UserSaid(UserMessage([Text(_SAME_WORDS)], _SOURCE)))
        return True

    ctx.on(PRE_STEP, watch_calls, priority=90)
    ctx.on(LLM_STREAM, watch_text)
    ctx.on(REQUEST_ERROR, after_failure)
