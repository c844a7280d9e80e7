"""Effects: something a plugin did, together with the way to undo it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Generator
from inspect import isawaitable
from typing import TYPE_CHECKING, Any

from cordis.errors import describe, log

if TYPE_CHECKING:
    from cordis.fiber import Fiber

#: Undoes something. If it returns an awaitable, that is awaited.
Disposer = Callable[[], object]


class Underway:
    """Work that has already begun. Await it to see it finish; cancelling the wait leaves the work running."""

    __slots__ = ("_wait",)

    def __init__(self, wait: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._wait = wait

    def __await__(self) -> Generator[Any, None, None]:
        return self._wait().__await__()


class Effect:
    """Call it to undo it early. Await it to wait for an async setup, whose error is raised there."""

    __slots__ = ("_cleanup", "_disposers", "_setup", "adoptions", "label", "owner", "undone")

    def __init__(self, owner: Fiber, label: str) -> None:
        self.owner = owner
        self.label = label
        self.undone = False
        #: The effects through which other plugins can undo this one.
        self.adoptions: tuple[Effect, ...] = ()
        self._disposers: list[Disposer] = []
        self._setup: asyncio.Task[None] | None = None
        self._cleanup: asyncio.Task[None] | None = None

    def __repr__(self) -> str:
        return f"<Effect {self.label} of {self.owner.name}>"

    def __call__(self) -> Underway:
        self.undo()
        return Underway(self._finished)

    def __await__(self) -> Generator[Any, None, None]:
        if self._setup:
            yield from asyncio.shield(self._setup).__await__()

    def start(self, setup: Callable[[], object]) -> None:
        """Run `setup`. Its async part, if any, goes on in a task; a failure undoes what it had yielded."""
        try:
            rest = self.collect(setup())
        except BaseException:
            self.undo()
            raise
        if rest:
            self._setup = asyncio.create_task(rest)
            self._setup.add_done_callback(self._setup_ended)

    def collect(self, result: object) -> Coroutine[Any, Any, None] | None:
        """Keep the disposers in a setup's result. Returns the part that must be awaited, if there is one."""
        if result is None or callable(result):
            self._keep(result)
        elif isinstance(result, Generator):
            for disposer in result:
                self._keep(disposer)
        elif isinstance(result, AsyncGenerator):
            return self._collect_stages(result)
        elif isawaitable(result):
            return self._collect_later(result)
        else:
            self._keep(result)
        return None

    def undo(self) -> asyncio.Task[None] | None:
        """Run the disposers, newest first and once. Returns the task that finishes any async ones."""
        if not self.undone:
            self.undone = True
            pending: Awaitable[object] | None
            if self._setup and not self._setup.done():
                pending = asyncio.wait([self._setup])  # It may yet give disposers.
            else:
                pending = self._undo_until_async()
            if pending:
                self._cleanup = asyncio.create_task(self._undo_rest(pending))
            else:
                self.forget()
        return self._cleanup

    def forget(self) -> None:
        """Take a finished effect off its owner's list without running anything."""
        for effect in (self, *self.adoptions):
            effect.owner.release(effect)

    def _keep(self, disposer: object) -> None:
        if callable(disposer):
            self._disposers.append(disposer)
        elif disposer is not None:
            raise TypeError(f"{self.label} gave {type(disposer).__name__}; return or yield a disposer, or nothing")

    async def _collect_later(self, result: Awaitable[object]) -> None:
        self._keep(await result)

    async def _collect_stages(self, stages: AsyncGenerator[object, None]) -> None:
        try:
            async for disposer in stages:
                self._keep(disposer)
                if self.undone or self.owner.disposing:
                    break
        finally:
            await stages.aclose()

    def _setup_ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            self._report("set up", error)
            self.undo()

    def _undo_until_async(self) -> Awaitable[object] | None:
        while self._disposers:
            try:
                if isawaitable(result := self._disposers.pop()()):
                    return result
            except Exception as error:
                self._report("undo", error)
        return None

    async def _undo_rest(self, pending: Awaitable[object] | None) -> None:
        while pending:
            try:
                await pending
            except (Exception, asyncio.CancelledError) as error:
                self._report("undo", error)
            pending = self._undo_until_async()
        self.forget()

    async def _finished(self) -> None:
        if self._cleanup and self._cleanup is not asyncio.current_task():
            await asyncio.wait([self._cleanup])

    def _report(self, action: str, error: BaseException) -> None:
        log.error("plugin %s could not %s %s: %s", self.owner.name, action, self.label, describe(error), exc_info=error)
