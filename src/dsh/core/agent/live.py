"""An agent at work: it wakes for input, runs one turn at a time, and closes each in the log."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from cordis import Context, CordisError, describe
from cordis.errors import log
from dsh.core.agent import AGENT_CANCELLED, AGENT_STATUS, TURN_ENDING, Inbox, Input, Lane, Loop, Status, Turn
from dsh.core.llm import HUMAN, ModelError, Source, UserMessage, as_content
from dsh.core.session import Session, SessionError
from dsh.core.session.closing import close_step, close_turn
from dsh.core.session.events import TURN_START, EndReason, TurnStart


class LiveAgent:
    def __init__(
        self, ctx: Context, session: Session, find_loop: Callable[[], Loop | None], release: Callable[[], None]
    ) -> None:
        self.id = session.id
        self.ctx = ctx
        self.session = session
        self.inbox = Inbox(session)
        self.cache: dict[str, Any] = {}
        #: The loop that runs the current turn.
        self.loop: Loop | None = None
        self._find_loop = find_loop
        self._release = release
        #: The messages that are owed a turn. Others wait for one to come along.
        self._waking: set[str] = set()
        #: Runs turn after turn. A cancel stops only `_steps`, so that the worker can still close the turn.
        self._worker: asyncio.Task[None] | None = None
        self._steps: asyncio.Future[EndReason] | None = None
        self._aborted: EndReason | None = None
        self._last_end: EndReason | None = None
        self._disposal: asyncio.Task[None] | None = None

    def __repr__(self) -> str:
        return f"<Agent {self.id} {self.status}>"

    @property
    def status(self) -> Status:
        return "running" if self._worker else "idle"

    def followup(self, content: Input, source: Source = HUMAN) -> str:
        return self._receive("next-turn", content, source, wake=True)

    def steer(self, content: Input, source: Source = HUMAN) -> str:
        return self._receive("next-step", content, source, wake=True)

    def inject(self, content: Input, source: Source) -> str:
        return self._receive("next-step", content, source, wake=False)

    def wake(self) -> None:
        self._waking.update(message.id for message in self.inbox.waiting())
        self.start_if_owed()

    def cancel(self, cause: str = "user", *, keep_inbox: bool = False, message: str = "") -> None:
        self._waking.clear()
        self.abort_turn(cause, message)
        self.ctx.notify(AGENT_CANCELLED, self)
        if not keep_inbox:
            self.inbox.remove(self.inbox.waiting())

    async def idle(self) -> EndReason | None:
        while self._worker:
            await asyncio.wait([self._worker])
        return self._last_end

    async def dispose(self) -> None:
        self._disposal = self._disposal or asyncio.create_task(self._dispose())
        await asyncio.shield(self._disposal)

    def abort_turn(self, cause: str, message: str = "") -> Awaitable[object] | None:
        """Cancel the steps, once only, so that they can wind down. The result can be awaited to see them end."""
        if self._steps and not self._aborted:
            self._aborted = EndReason("aborted", cause, message)
            self._steps.cancel()
        return self._steps

    def start_if_owed(self) -> None:
        if not self._worker and self._owes_a_turn():
            self._worker = self.ctx.spawn(self._work(), "turns")
            self.ctx.notify(AGENT_STATUS, self)

    def _receive(self, lane: Lane, content: Input, source: Source, *, wake: bool) -> str:
        if self._disposal:
            raise CordisError(f"agent {self.id} has been closed.")
        message = UserMessage(as_content(content), source)
        self.inbox.put(lane, message)
        if wake:
            self._waking.add(message.id)
            self.start_if_owed()
            if not self._find_loop():
                log.warning("no plugin provides a loop, so the message waits in the inbox until one does.")
        return message.id

    def _owes_a_turn(self) -> bool:
        self._waking &= {message.id for message in self.inbox.waiting()}
        return bool(self._waking and not self._disposal and self._find_loop())

    async def _work(self) -> None:
        try:
            while self._owes_a_turn() and (loop := self._find_loop()):
                waiting = {message.id for message in self.inbox.waiting()}
                self._last_end = await self._turn(loop)
                stuck = waiting <= {message.id for message in self.inbox.waiting()}
                if stuck and self._last_end.kind != "aborted":
                    self._waking -= waiting  # They stay in the inbox, but would only fail again now.
        finally:
            self._worker = None
            self.ctx.notify(AGENT_STATUS, self)

    async def _turn(self, loop: Loop) -> EndReason:
        session = self.session
        try:
            close_turn(session)  # The last turn stayed open if the disk was full.
            turn = Turn(self, session.turn_number + 1)
            reason = await self._run_steps(loop, turn)
            close_step(session)
            try:
                await self.ctx.parallel(TURN_ENDING, turn)
            except ExceptionGroup as errors:
                log.error("at the end of a turn: %s", describe(errors), exc_info=errors)
            close_turn(session, reason)
            await session.sync()
        except SessionError as error:
            self._waking.clear()
            return EndReason("error", "storage", str(error))
        return reason

    async def _run_steps(self, loop: Loop, turn: Turn) -> EndReason:
        async def steps() -> EndReason:
            self.session.append(TURN_START, TurnStart(turn.number))
            return await loop(turn)

        self.loop, self._aborted = loop, None
        self._steps = asyncio.ensure_future(steps())
        try:
            return await self._steps
        except asyncio.CancelledError:
            return self._aborted or EndReason("aborted", "cancelled")
        except ModelError as error:
            return EndReason("error", error.kind, str(error))
        except Exception as error:
            log.debug("a turn failed", exc_info=error)
            return EndReason("error", "storage" if isinstance(error, SessionError) else "plugin", describe(error))
        finally:
            self.loop = self._steps = None

    async def _dispose(self) -> None:
        self.cancel("closed", keep_inbox=True)
        await self.idle()
        await self.ctx.fiber.dispose()
        self._release()
