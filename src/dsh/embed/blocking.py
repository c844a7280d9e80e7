"""The synchronous form. dsh has an event loop in a thread of its own, so this works in a notebook too."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any, Protocol, TypeVar, overload

from cordis import CordisError
from dsh.embed.conversation import Result, Update
from dsh.embed.harness import Harness

T = TypeVar("T")


class _Prompted(Protocol):
    async def run(self, prompt: str, *, output: Any = None) -> Result[Any]: ...

    def stream(self, prompt: str, *, output: Any = None) -> AsyncGenerator[Update, None]: ...


class Blocking:
    """`run` and `stream`, without `await`. Ctrl-C stops the turn."""

    def __init__(self, loop: asyncio.AbstractEventLoop, target: _Prompted, session_id: str = "") -> None:
        self.id = session_id
        self._loop = loop
        self._target = target

    @overload
    def run(self, prompt: str, *, output: None = None) -> Result[str]: ...
    @overload
    def run(self, prompt: str, *, output: type[T]) -> Result[T]: ...
    def run(self, prompt: str, *, output: type[Any] | None = None) -> Result[Any]:
        return self._wait(lambda: self._target.run(prompt, output=output))

    def stream(self, prompt: str, *, output: type[Any] | None = None) -> Iterator[Update]:
        updates = self._target.stream(prompt, output=output)
        try:
            while update := self._wait(lambda: anext(updates, None)):
                yield update
        except GeneratorExit:
            if self._loop.is_running():
                self._wait(updates.aclose)
            raise

    def _wait(self, start: Callable[[], Awaitable[T]]) -> T:
        async def work() -> T:
            return await start()

        if self._loop.is_closed():
            raise CordisError("the harness is closed. Use it inside its `with` block.")
        future = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()


class BlockingHarness(Blocking):
    def __init__(self, harness: Harness) -> None:
        super().__init__(asyncio.new_event_loop(), harness)
        self._harness = harness
        self._thread = threading.Thread(target=self._loop.run_forever, name="dsh", daemon=True)
        self._thread.start()
        try:
            self._wait(harness.__aenter__)
        except BaseException:
            self.close()
            raise

    def conversation(self, session_id: str | None = None, *, cwd: str | Path | None = None) -> Blocking:
        conversation = self._wait(lambda: self._harness.conversation(session_id, cwd=cwd))
        return Blocking(self._loop, conversation, conversation.id)

    def close(self) -> None:
        self._wait(self._harness.__aexit__)
        self._wait(self._loop.shutdown_asyncgens)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
