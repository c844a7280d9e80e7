"""One attempt at making room: shorten old tool results, and if that is not enough, summarise the oldest messages."""

import asyncio
from collections.abc import Sequence
from itertools import takewhile

from dsh.core.agent import Step
from dsh.core.llm import (
    HUMAN,
    PARENT,
    AssistantMessage,
    Content,
    Header,
    Llm,
    Message,
    ModelError,
    Text,
    ToolMessage,
    UserMessage,
)
from dsh.core.session.events import NOTICE, USER_MESSAGE, Notice, Span, UserSaid
from dsh.features.compaction import (
    AFTER_SUMMARY,
    BEFORE_SUMMARY,
    COMPACTION_END,
    COMPACTION_START,
    Began,
    Ended,
    Summarising,
    Trigger,
)
from dsh.features.compaction.config import Config
from dsh.features.compaction.meter import Meter, estimate
from dsh.features.compaction.report import breakdown, outcome
from dsh.features.compaction.rewrite import prune
from dsh.features.compaction.summary import SUMMARY, summarise
from dsh.features.skills import SKILL_CALLED

# Shares of the window.
#: The least that is worth a summary, and with it the loss of the provider's cache.
_WORTHWHILE = 0.08
#: The newest step, whose results the model has yet to see, is left alone up to this size.
_NEWEST_STEP = 0.4
#: The most that one summary request holds, with the system prompt and the tools.
_ONE_REQUEST = 0.8

_PREFACE = "The earlier part of this conversation was replaced by your own notes on it:"
_LATEST = Text("The user's latest message follows, word for word. The notes say how far you had come with it.")


class Compactor:
    """Use it with the meter's lock held."""

    def __init__(self, llm: Llm, config: Config, step: Step, header: Header) -> None:
        self._llm = llm
        self._config = config
        self._step = step
        self._header = header
        self._session = step.agent.session
        self._history = self._session.surface.messages
        self._meter = Meter.of(step.agent)
        self._entering: Sequence[UserMessage] = ()
        self._pruned = self._summarised = 0

    async def ahead_of(self, entering: Sequence[UserMessage]) -> None:
        self._entering = entering
        first_time = not self._meter.retry_at
        ended = await self._attempt("auto")
        if self._too_full():
            self._meter.retry_at = self._tokens() + round(self._window * _WORTHWHILE)
            if first_time and not ended.error:
                self._session.notice(
                    f"The window is {self._tokens() / self._window:.0%} full, and the rest cannot be compacted. "
                    "/context shows what fills it; shorten that, or choose a model with a larger window."
                )

    async def after_overflow(self, error: ModelError) -> bool:
        """Whether the request is worth another try."""
        if error.window:
            model = self._header.model
            self._session.notice(
                f"{model} takes only {error.window:,} tokens. To save a refused request in each run, set "
                f"providers.{model.provider}.models.{model.model}.contextWindow in settings.yml."
            )
            if not self._too_full():  # It was the room asked for the reply that did not fit.
                return True
        ended = await self._attempt("overflow")
        if ended.pruned or ended.summarised or error.window:
            return True
        parts = ", ".join(f"{part.lower()} {share}%" for part, share in breakdown(self._session, 100).items() if share)
        self._session.notice(f"The request does not fit the window, and cannot be made shorter. It holds: {parts}.")
        return False

    async def by_hand(self, focus: str) -> Ended:
        return await self._attempt("manual", focus)

    @property
    def _window(self) -> int:
        return self._llm.describe(self._header.model).context_window

    def _tokens(self) -> int:
        return self._meter.tokens(self._header) + self._size(self._entering)

    def _size(self, messages: Sequence[Message]) -> int:
        return round(estimate(messages) * self._meter.scale)

    def _too_full(self) -> bool:
        """With a margin, or the next step would compact again."""
        return self._tokens() >= self._window * self._config.threshold * 0.9

    async def _attempt(self, trigger: Trigger, focus: str = "") -> Ended:
        session, before, problem = self._session, self._meter.tokens(self._header), ""
        session.append(COMPACTION_START, Began(trigger, before))
        try:
            await self._make_room(trigger, focus)
        except ModelError as error:
            problem = str(error)
        except asyncio.CancelledError:
            problem = "It was cancelled."
            raise
        finally:
            ended = Ended(self._meter.tokens(self._header), self._pruned, self._summarised, problem)
            session.append(COMPACTION_END, ended)
        if not self._too_full():
            self._meter.retry_at = 0
        if trigger != "manual" and (ended.pruned or ended.summarised or problem):
            session.append(NOTICE, Notice(outcome(before, ended), "warning" if problem else "info"))
        return ended

    async def _make_room(self, trigger: Trigger, focus: str) -> None:
        seen = self._newest_step()
        if self._size(self._history[seen:]) > self._window * _NEWEST_STEP:
            seen = len(self._history)
        self._pruned = prune(self._session, seen, self._config.prune_above)
        if self._pruned and trigger != "manual" and not self._too_full():
            return
        # More than one round is needed only if the history is larger than the window, as after a change of model.
        forced, agent = trigger != "auto", self._step.agent
        while count := self._how_many_to_summarise(forced):
            await agent.ctx.serial(BEFORE_SUMMARY, Summarising(agent, trigger, focus))
            notes = await self._summarise(count, focus)
            await agent.ctx.serial(AFTER_SUMMARY, Summarising(agent, trigger, focus, notes))
            if not self._too_full():
                break
            forced = False
        if trigger == "overflow" and not (self._pruned or self._summarised):
            self._pruned = prune(self._session, len(self._history), self._config.prune_above)

    def _newest_step(self) -> int:
        """Where the latest reply is, if the model has yet to see its results."""
        for index in reversed(range(len(self._history))):
            if isinstance(message := self._history[index], AssistantMessage):
                return index if message.calls else len(self._history)
        return len(self._history)

    def _how_many_to_summarise(self, forced: bool) -> int:
        """Of the oldest messages: enough to leave only the newest, and no more than fit one request; or else 0."""
        history, window = self._history, self._window
        sizes = [self._size([message]) for message in history]
        total, newest, worthwhile = sum(sizes), self._newest_step(), window * _WORTHWHILE
        keep = min(window * self._config.keep, total / 4)
        room = window * _ONE_REQUEST - (self._meter.tokens(self._header) - total)
        last = newest if sum(sizes[newest:]) <= window * _NEWEST_STEP else len(history)
        request = self._latest_request()

        count = gain = 0  # At the last place where the history can be cut.
        taken = freed = 0  # At the message in hand.
        for index, message in enumerate(history[:last]):
            taken += sizes[index]
            if gain > worthwhile and taken > room:
                break
            if message is not request and not _comes_back(message):
                freed += sizes[index]
            result_follows = index + 1 < len(history) and isinstance(history[index + 1], ToolMessage)
            if not result_follows:
                count, gain = index + 1, freed
                if gain and total - taken <= keep:
                    break
        return count if gain > (0 if forced else worthwhile) else 0

    def _latest_request(self) -> UserMessage | None:
        """The message that holds the user's latest words, unless newer ones are about to enter."""
        asker = PARENT if self._session.header.parent else HUMAN
        if any(message.source == asker for message in self._entering):
            return None
        surface = self._session.surface
        return surface.latest_from(asker) or surface.latest_from(SUMMARY)

    async def _summarise(self, count: int, focus: str) -> str:
        """Replace the first `count` messages, or as many of them as one request can hold, and give the notes."""
        limit = None
        while True:
            try:
                notes = await summarise(self._llm, self._step, self._header, count, focus, limit)
                break
            except ModelError as error:
                if error.kind not in ("overflow", "image"):
                    raise
                if not limit:
                    limit = self._config.prune_above
                elif not (count := self._boundary_before(count // 2)):
                    raise

        hidden, latest = self._history[:count], self._latest_request()
        content: list[Content] = [Text(f"{_PREFACE}\n<notes>\n{notes}\n</notes>")]
        if latest and any(message is latest for message in hidden) and (request := _request_in(latest)):
            content += [_LATEST, *request, *self._skills_called_by(latest, hidden)]
        summary = UserMessage(content, SUMMARY)
        if estimate([summary]) >= estimate(hidden):
            raise ModelError("unusable", "It was no shorter than what it would replace.")
        seqs = self._session.surface.seqs
        self._session.append(USER_MESSAGE, UserSaid(summary, Span(seqs[0], seqs[count - 1])))
        self._summarised += count
        return notes

    def _skills_called_by(self, request: UserMessage, hidden: list[Message]) -> list[Content]:
        """The words `/name` mean nothing without the instructions that came with them."""
        after = hidden[next(index for index, message in enumerate(hidden) if message is request) :]
        beside = takewhile(lambda message: isinstance(message, UserMessage), after)
        skills = [each for each in beside if isinstance(each, UserMessage) and each.source == SKILL_CALLED]
        fit = self._size(skills) <= self._window * _WORTHWHILE
        return [block for skill in skills for block in skill.content] if fit else []

    def _boundary_before(self, index: int) -> int:
        while index and isinstance(self._history[index], ToolMessage):
            index -= 1
        return index


def _comes_back(message: Message) -> bool:
    """Whether summarising it frees nothing: a fact is told again, and earlier notes give way to new ones."""
    if not isinstance(message, UserMessage):
        return False
    return message.source.kind == "fact" or (message.source == SUMMARY and not _request_in(message))


def _request_in(message: Message) -> list[Content]:
    """The user's own words, which a summary carries after its notes and their label."""
    if not isinstance(message, UserMessage):
        return []
    return message.content[2:] if message.source == SUMMARY else message.content
