"""How many tokens a session's next request holds, at the cost of looking only at what is new."""

import asyncio
from collections.abc import Iterable

from dsh.core.agent import Agent
from dsh.core.data import encode
from dsh.core.llm import AssistantMessage, Header, Image, Message, ToolCall
from dsh.core.llm.requests import BYTES_PER_TOKEN, TOKENS_PER_IMAGE
from dsh.core.session import Session
from dsh.core.session.events import ASSISTANT_MESSAGE

_TOKENS_PER_BLOCK = 16


def estimate(messages: Iterable[Message]) -> int:
    tokens = 0
    for message in messages:
        for block in message.content:
            if isinstance(block, Image):
                tokens += TOKENS_PER_IMAGE
            else:
                text = block.arguments if isinstance(block, ToolCall) else block.text
                size = len(text) if text.isascii() else len(text.encode(errors="replace"))
                tokens += size // BYTES_PER_TOKEN + _TOKENS_PER_BLOCK
    return tokens


class Meter:
    """One agent's fill, and what compaction remembers between its steps."""

    def __init__(self, session: Session) -> None:
        self.lock = asyncio.Lock()
        #: After an attempt that did not make room, the fill at which another is worth it.
        self.retry_at = 0
        #: Images have come since their budget was last checked.
        self.new_images = False
        self._session = session
        #: How many messages have been looked at, and the estimate of their tokens.
        self._seen = self._history = 0
        self._replacements = 0
        self._header: Header | None = None
        self._header_tokens = 0
        #: The provider's last count, and our estimate of that same request.
        self._counted = self._estimated = 1

    @classmethod
    def of(cls, agent: Agent) -> "Meter":
        meter = agent.cache.get("compaction")
        if not isinstance(meter, cls):
            meter = agent.cache["compaction"] = cls(agent.session)
        return meter

    @property
    def scale(self) -> float:
        """Counted tokens for each estimated one."""
        return self._counted / self._estimated

    def tokens(self, header: Header | None) -> int:
        if header and header != self._header:
            self._header = header
            self._header_tokens = len(encode(header)) // BYTES_PER_TOKEN
        self._catch_up()
        estimated = self._header_tokens + self._history
        if estimated < self._estimated:
            return round(estimated * self.scale)
        return self._counted + estimated - self._estimated

    def _catch_up(self) -> None:
        surface = self._session.surface
        if self._replacements != surface.replacements:
            self._replacements, self._seen, self._history = surface.replacements, 0, 0
        last_reply = self._session.last_seq(ASSISTANT_MESSAGE)
        start, self._seen = self._seen, len(surface.seqs)
        replaced_since_reply = False
        for seq, message in zip(surface.seqs[start:], surface.messages[start:], strict=True):
            if seq == last_reply and not replaced_since_reply:
                self._take_count()
            replaced_since_reply |= seq > last_reply
            self._history += estimate([message])
            if not isinstance(message, AssistantMessage) and Image in map(type, message.content):
                self.new_images = True

    def _take_count(self) -> None:
        said = self._session.last(ASSISTANT_MESSAGE)
        if said and said.usage and said.usage.prompt:
            self._counted, self._estimated = said.usage.prompt, max(self._header_tokens + self._history, 1)
