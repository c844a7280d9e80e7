"""One session of an embedded dsh, and what comes of a prompt."""

import asyncio
import copy
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, aclosing
from typing import Any, Generic, TypeVar, overload

import msgspec

from cordis import Context, CordisError
from dsh.core.agent import Agent, finished
from dsh.core.agent.opening import last_answer
from dsh.core.session import SESSION_EVENT, Logged
from dsh.core.session.events import ASSISTANT_CHUNK, Chunk, EndReason
from dsh.core.ui.transcript import CallItem, Item, Transcript
from dsh.features.structured import Expectation, Shape

T = TypeVar("T")


class Result(msgspec.Struct, Generic[T], frozen=True):
    text: str
    #: What `output` asked for; otherwise the text.
    value: T
    session_id: str
    #: The calls that were denied. The model may have finished politely without them.
    denied: list[CallItem]


class RunError(CordisError):
    """The turn failed or was stopped. The session can be carried on."""

    def __init__(self, reason: EndReason, session_id: str) -> None:
        super().__init__(reason.explanation)
        self.reason = reason
        self.session_id = session_id


#: A piece of streaming text; a transcript item, as it is at that moment; and, last, the result.
Update = Chunk | Item | Result[Any]


class Conversation:
    """Prompts run one after another. `agent` can steer or cancel the current one."""

    def __init__(self, ctx: Context, agent: Agent) -> None:
        self.agent = agent
        self.id = agent.id
        self._ctx = ctx
        self._lock = asyncio.Lock()

    @overload
    async def run(self, prompt: str, *, output: None = None) -> Result[str]: ...
    @overload
    async def run(self, prompt: str, *, output: type[T]) -> Result[T]: ...
    async def run(self, prompt: str, *, output: type[Any] | None = None) -> Result[Any]:
        """Raises `RunError` unless the turn completes. Cancelling stops the turn."""
        async with aclosing(self.stream(prompt, output=output)) as updates:
            async for update in updates:
                if isinstance(update, Result):
                    result = update
        return result

    async def stream(self, prompt: str, *, output: type[Any] | None = None) -> AsyncGenerator[Update, None]:
        """Like `run`, with each update as it happens. Closing it early stops the turn."""
        queue = asyncio.Queue[Update | None]()

        def on_end(turn: asyncio.Task[Result[Any]]) -> None:
            queue.put_nowait(None)
            if not turn.cancelled():
                turn.exception()  # The caller may have stopped reading, and then wants no warning of it.

        # In a task of its own, so that a stream that is left half read does not hold up the next prompt.
        turn = asyncio.create_task(self._turn(prompt, output, queue.put_nowait))
        turn.add_done_callback(on_end)
        try:
            while update := await queue.get():
                yield update
        finally:
            if turn.cancel():
                await asyncio.wait([turn])
        yield turn.result()

    async def _turn(self, prompt: str, output: type[Any] | None, tell: Callable[[Update], None]) -> Result[Any]:
        agent, transcript, denied = self.agent, Transcript(), []

        def on_event(logged: Logged) -> None:
            item = transcript.apply(logged.event)
            if update := ASSISTANT_CHUNK.match(logged.event) or copy.copy(item):
                tell(update)
            if isinstance(item, CallItem) and item.result and item.result.code in ("DENIED", "SANDBOX_DENIED"):
                denied.append(item)

        async with self._lock:
            with ExitStack() as stack:
                expected = Expectation(self._ctx, agent, Shape.of_type(output)) if output else None
                if expected:
                    stack.callback(expected.close)
                stack.callback(agent.ctx.on(SESSION_EVENT, on_event))
                since = agent.session.next_seq
                agent.followup(prompt)
                ending = asyncio.ensure_future(finished(agent))
                try:
                    await asyncio.wait([ending])
                finally:
                    if not ending.done():
                        agent.cancel()
                    reason = await ending
        if reason and reason.kind != "completed":
            raise RunError(reason, agent.id)
        if expected and expected.value is msgspec.UNSET:
            raise RunError(EndReason("error", "no-result", "the model did not hand in a valid result."), agent.id)
        text = last_answer(agent.session, since)
        return Result(text, expected.value if expected else text, agent.id, denied)

    async def close(self) -> None:
        await self.agent.dispose()
