"""A fiber: one mounted plugin, and the state machine that loads and unloads it."""

from __future__ import annotations

import asyncio
import enum
from collections.abc import Callable, Generator, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from cordis.config import Deferred
from cordis.effects import Effect, Underway
from cordis.errors import ConfigError, CordisError, describe, log
from cordis.events import Bail, Emit
from cordis.plugin import Plugin
from cordis.services import Provision, names

if TYPE_CHECKING:
    from cordis.context import Context


class State(enum.Enum):
    PENDING = "pending"
    LOADING = "loading"
    ACTIVE = "active"
    UNLOADING = "unloading"
    FAILED = "failed"
    DISPOSED = "disposed"


#: A fiber's state has changed.
FIBER_STATE: Emit[Fiber] = Emit("fiber/state")
#: A fiber was given a new config.
FIBER_UPDATED: Emit[Fiber] = Emit("fiber/updated")
#: A running plugin is offered its new config. Its own listener returns True to take it without a restart.
CONFIG_UPDATE: Bail[Any, bool] = Bail("fiber/config-update")

#: The restart count, then the id of each injected provision. A loaded fiber reloads when this changes.
Epoch = tuple[int, ...]

#: The fiber whose loading or unloading the running code is part of. It only serves to avoid deadlock.
in_transition: ContextVar[Fiber | None] = ContextVar("in_transition", default=None)


class Fiber:
    """Await it to wait out its transitions; that raises the error that it failed with."""

    def __init__(self, ctx: Context, parent: Fiber | None, plugin: Plugin, config: object) -> None:
        self.ctx = ctx
        self.parent = parent
        self.plugin = plugin
        self.name = plugin.name
        self.inject = names(plugin.inject)
        self.raw_config = config
        self.config: object = None
        self.state = State.PENDING if parent else State.ACTIVE
        self.error: BaseException | None = None
        self.disposing = False
        self.children: dict[Fiber, Effect] = {}
        self.provided: list[Provision] = []
        #: The injected services that it started with, by name.
        self.held: dict[str, Provision] = {}
        #: Set by a loader; orders this plugin's listeners, and its children's, among those of equal priority.
        self.row_position: int | None = None
        self._effects: dict[Effect, None] = {}
        self._restarts = 0
        self._epoch: Epoch | None = None if parent else (0,)
        self._transition: asyncio.Task[None] | None = None
        if parent:
            parent.children[self] = parent.effect(lambda: self._close, f"plugin {self.name}")
            ctx.services.follow(self)

    def __repr__(self) -> str:
        return f"<Fiber {self.name} {self.state.value}>"

    def __await__(self) -> Generator[Any, None, Fiber]:
        yield from self._settled().__await__()
        if self.error:
            raise self.error
        return self

    @property
    def active(self) -> bool:
        return self.state is State.ACTIVE

    @property
    def position(self) -> int:
        return next((fiber.row_position for fiber in self.lineage() if fiber.row_position is not None), 0)

    @property
    def effects(self) -> list[Effect]:
        return [effect for effect in self._effects if not effect.undone]

    @property
    def missing(self) -> list[str]:
        """The injected services that nothing provides at the moment."""
        return [name for name in self.inject if not self._provision(name)]

    def lineage(self) -> Iterator[Fiber]:
        """This fiber, then its ancestors."""
        fiber: Fiber | None = self
        while fiber:
            yield fiber
            fiber = fiber.parent

    def effect(self, setup: Callable[[], object], label: str) -> Effect:
        if self.state not in (State.LOADING, State.ACTIVE):
            raise CordisError(f"plugin {self.name} is {self.state.value} and cannot register {label}")
        effect = Effect(self, label)
        self._effects[effect] = None
        effect.start(setup)
        return effect

    def release(self, effect: Effect) -> None:
        self._effects.pop(effect, None)

    def update(self, config: object) -> Underway:
        """Restart with a new config; this also retries a failed plugin. A running one refuses an invalid config."""
        if self.disposing:
            raise CordisError(f"plugin {self.name} is disposed and cannot be updated")
        taken_live = False
        if self.active:
            checked = self._validate(config)
            taken_live = bool(self.ctx.bail(CONFIG_UPDATE, checked, where=lambda ctx: ctx.fiber is self))
            if taken_live:
                self.config = checked
        self.raw_config = config
        self.ctx.notify(FIBER_UPDATED, self)
        return Underway(self._settled) if taken_live else self.restart()

    def restart(self) -> Underway:
        self._restarts += 1
        self.error = None
        self.refresh()
        return Underway(self._settled)

    def dispose(self) -> Underway:
        """Unload for good, descendants included. The root is only emptied, and stays usable."""
        if not self.parent:
            return self.restart()
        self.disposing = True
        self.refresh()
        return Underway(self._settled)

    def refresh(self) -> None:
        """Begin a transition, unless one is running or the fiber is as it should be."""
        if not self._transition and (self._epoch != self._wanted() or self.state is not self._resting_state()):
            self._transition = asyncio.create_task(self._run_transitions(), name=f"transition of {self.name}")
            self.ctx.transitions.add(self._transition)
            self._transition.add_done_callback(self.ctx.transitions.discard)

    def _provision(self, name: str) -> Provision | None:
        return self.ctx.services.active(self.ctx.realm.slot(name))

    def _wanted(self) -> Epoch | None:
        """The epoch that it should be loaded in; `None` if it should not be loaded."""
        if self.disposing or self.error:
            return None
        epoch = [self._restarts]
        for name in self.inject:
            if not (provision := self._provision(name)):
                return None
            epoch.append(provision.id)
        return tuple(epoch)

    def _resting_state(self) -> State:
        if self._epoch:
            return State.ACTIVE
        if self.disposing:
            return State.DISPOSED
        return State.FAILED if self.error else State.PENDING

    async def _run_transitions(self) -> None:
        in_transition.set(self)
        while True:
            wanted = self._wanted()
            if self._epoch and self._epoch != wanted:
                await self._unload()
            elif wanted and not self._epoch:
                await self._load(wanted)
            elif self.state is not self._resting_state():
                self._enter(self._resting_state())
            else:
                break
        self._transition = None

    async def _load(self, epoch: Epoch) -> None:
        self._epoch = epoch
        self.held = {name: provision for name in self.inject if (provision := self._provision(name))}
        for provision in self.held.values():
            provision.users.add(self)
        self._enter(State.LOADING)
        if self.disposing:
            return
        body = Effect(self, f"the body of {self.name}")
        try:
            self.config = self._validate(self.raw_config)
            if rest := body.collect(self.plugin.run(self.ctx, self.config)):
                await rest
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            log.error("plugin %s failed: %s", self.name, describe(error), exc_info=error, extra={"fiber": self})
            if self._restarts == epoch[0]:  # A config that arrived meanwhile deserves its own try.
                self.error = error
        self._effects[body] = None

    async def _unload(self) -> None:
        self._enter(State.UNLOADING)
        for provision in list(self.provided):
            await provision.unused()
        if cleanups := [task for effect in reversed(list(self._effects)) if (task := effect.undo())]:
            await asyncio.wait(cleanups)
        for provision in self.held.values():
            provision.release(self)
        self.held = {}
        self._epoch = None

    def _enter(self, state: State) -> None:
        was_active, self.state = self.active, state
        if state is State.DISPOSED and self.parent:
            self.ctx.services.unfollow(self)
            self.parent.children.pop(self).forget()
        if was_active or self.active:
            for provision in self.provided:
                self.ctx.services.announce(provision.name)
        self.ctx.notify(FIBER_STATE, self)

    def _validate(self, raw: object) -> object:
        if not isinstance(raw, Deferred):
            return self.plugin.validate(raw)
        try:
            return self.plugin.validate(raw.resolve(self.ctx))
        except ConfigError as error:
            raise raw.explain(error) from None

    def _close(self) -> object:
        self.dispose()
        return asyncio.wait([self._transition]) if self._transition else None

    async def _settled(self) -> None:
        waiter = in_transition.get()
        if waiter and waiter._transition and waiter._holds_up(self):
            return
        while self._transition:
            await asyncio.wait([self._transition])

    def _holds_up(self, other: Fiber) -> bool:
        """Whether `other` may have to wait for this fiber: it is this one, an ancestor or a provider, at any remove."""
        seen: set[Fiber] = set()
        pending = [self]
        while pending:
            if (fiber := pending.pop()) not in seen:
                seen.add(fiber)
                pending.extend(provision.ctx.fiber for provision in fiber.held.values())
                if fiber.parent:
                    pending.append(fiber.parent)
        return other in seen
