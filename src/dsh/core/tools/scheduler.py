"""Runs one reply's calls. Only their bodies overlap: policy and results keep the model's order."""

import asyncio
from collections import deque
from collections.abc import Iterator

import msgspec

from cordis.errors import log
from dsh.core.tools import Result
from dsh.core.tools.pipeline import Passage

#: How long a cancelled body may take to wind down before the turn ends without it.
GRACE_SECONDS = 10


class _Slot(msgspec.Struct):
    passage: Passage
    body: asyncio.Task[None] | None = None

    @property
    def ran_to_its_end(self) -> bool:
        return self.body is not None and self.body.done() and not self.body.cancelled()


class Scheduler:
    def __init__(self, max_parallel: int) -> None:
        self._max_parallel = max_parallel
        self._unfinished: deque[_Slot] = deque()
        self._results: list[Result] = []

    async def run(self, passages: Iterator[Passage]) -> list[Result]:
        try:
            for passage in passages:
                await self._start(passage)
            await self._finish_started()
        except asyncio.CancelledError:
            await self._abort()
            self._unfinished.extend(map(_Slot, passages))  # Those that never started need a result too.
            while self._unfinished:
                await self._finish_first()
            raise
        except BaseException:
            await self._abort()
            raise
        return self._results

    async def _start(self, passage: Passage) -> None:
        slot = _Slot(passage)
        self._unfinished.append(slot)
        await self._make_room(passage)
        await passage.admit()
        await self._make_room(passage)  # A rewrite may have made it exclusive.
        exclusive = not passage.may_overlap
        slot.body = asyncio.create_task(passage.execute())
        if exclusive:
            await self._finish_started()

    async def _make_room(self, passage: Passage) -> None:
        if not passage.may_overlap:
            await self._finish_started()
        while len(running := self._running()) >= self._max_parallel:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            while (body := self._unfinished[0].body) and body.done():
                await self._finish_ended(body)

    async def _finish_started(self) -> None:
        while self._unfinished and (body := self._unfinished[0].body):
            if not body.done():
                await asyncio.wait([body])
            await self._finish_ended(body)

    async def _finish_ended(self, body: asyncio.Task[None]) -> None:
        if body.cancelled():  # Not by us: by something that the body was waiting for.
            self._unfinished[0].passage.abort()
        await self._finish_first()

    async def _finish_first(self) -> None:
        self._results.append(await self._unfinished[0].passage.finish())
        self._unfinished.popleft()

    async def _abort(self) -> None:
        cut_off = [slot.passage for slot in self._unfinished if not slot.ran_to_its_end]
        if running := self._running():
            for body in running:
                body.cancel()
            _, stubborn = await asyncio.wait(running, timeout=GRACE_SECONDS)
            if stubborn:
                log.warning("a tool ignored the request to stop, and is still running.")
        for passage in cut_off:
            passage.abort()

    def _running(self) -> list[asyncio.Task[None]]:
        return [slot.body for slot in self._unfinished if slot.body and not slot.body.done()]
