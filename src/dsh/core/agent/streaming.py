"""A reply's deltas, gathered into a few chunks for the log."""

import asyncio
from contextlib import suppress

from dsh.core.llm import DeltaKind, Reasoning, Text, ToolCall
from dsh.core.session import Session, SessionError
from dsh.core.session.events import ASSISTANT_CHUNK, Chunk

#: Short enough to look continuous.
CHUNK_SECONDS = 0.05


class ChunkWriter:
    def __init__(self, session: Session, attempt: int) -> None:
        self._session = session
        self._attempt = attempt
        self._kind: DeltaKind = "text"
        self._pending: list[str] = []
        self._logged: dict[DeltaKind, list[str]] = {"reasoning": [], "text": []}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, kind: DeltaKind, text: str) -> None:
        if kind != self._kind:
            self.flush()
            self._kind = kind
        self._pending.append(text)
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(CHUNK_SECONDS, self._flush_on_time)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if text := "".join(self._pending):
            self._session.append(ASSISTANT_CHUNK, Chunk(self._kind, text, self._attempt))
            self._logged[self._kind].append(text)
        self._pending.clear()

    def received(self) -> list[Text | Reasoning | ToolCall]:
        """All that has been logged, as a message's content."""
        blocks = Reasoning("".join(self._logged["reasoning"])), Text("".join(self._logged["text"]))
        return [block for block in blocks if block.text.strip()]

    def _flush_on_time(self) -> None:
        with suppress(SessionError):  # The last flush meets the same error, and has a caller to tell.
            self.flush()
