"""The context: all that a plugin sees of the kernel."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from cordis import dispatch
from cordis.dispatch import Bus, Listener
from cordis.effects import Disposer, Effect
from cordis.errors import CordisError, describe, log
from cordis.events import Bail, Emit, Event, L, Next, P, Parallel, R, Serial, Waterfall
from cordis.fiber import Fiber, in_transition
from cordis.plugin import Plugin
from cordis.services import Key, Provision, Realm, Services

T = TypeVar("T")

#: Picks listeners by the context that registered them.
Filter = Callable[["Context"], bool]


class Context:
    """`Context()` makes a kernel. Whatever is registered through a context is undone when its plugin unloads."""

    def __init__(self) -> None:
        self.services = Services()
        self.bus = Bus()
        self.transitions: set[asyncio.Task[None]] = set()
        self.realm = Realm()
        #: What this context's registrations are limited to; `None` is everything. See `scoped`.
        self.scope: Hashable = None
        self.fiber = Fiber(self, None, Plugin(lambda _: None, "root"), None)

    # Plugins and effects

    def plugin(self, source: object, config: object = None) -> Fiber:
        """Mount a child plugin. Its body runs later, once all that it injects is provided."""
        ctx = self._derive()
        ctx.fiber = Fiber(ctx, self.fiber, Plugin.of(source), config)
        ctx.fiber.refresh()
        return ctx.fiber

    def inject(self, keys: Iterable[Key[Any]], body: Callable[[Context], object]) -> Fiber:
        """Run `body` whenever `keys` are provided, as a child, without making this plugin depend on them."""
        return self.plugin(Plugin(body, self.fiber.name, list(keys)))

    def effect(self, setup: Callable[[], object], label: str = "effect") -> Effect:
        """Run `setup` now. It returns a disposer, yields several, or neither; it may be async."""
        return self.fiber.effect(setup, label)

    def defer(self, disposer: Disposer, label: str = "cleanup") -> Effect:
        """Call `disposer` when this plugin unloads."""
        return self.fiber.effect(lambda: disposer, label)

    def adopt(self, effect: Effect) -> Effect:
        """Have another context's effect, such as an agent's, undone when either of the two unloads."""
        effect.adoptions += (self.defer(effect, effect.label),)
        return effect

    def spawn(self, work: Coroutine[Any, Any, T], label: str = "task") -> asyncio.Task[T]:
        """Run `work` in a task that is cancelled and awaited on unload. A failure is logged."""

        def stop() -> object:
            if not task.cancelling():  # A second cancellation would cut its clean-up short.
                task.cancel()
            return asyncio.wait([task])

        def ended(_: object) -> None:
            effect.forget()
            if not task.cancelled() and (error := task.exception()):
                log.error("%s of plugin %s failed: %s", label, self.fiber.name, describe(error), exc_info=error)

        try:
            effect = self.defer(stop, label)
        except CordisError:
            work.close()
            raise
        variables = contextvars.copy_context()
        variables.run(in_transition.set, None)
        task = asyncio.create_task(work, name=f"{label} of {self.fiber.name}", context=variables)
        task.add_done_callback(ended)
        return task

    async def settle(self) -> None:
        """Wait until no plugin is loading or unloading. Not for use in a plugin's body, which is itself loading."""
        while self.transitions:
            await asyncio.wait(list(self.transitions))

    # Services

    def provide(self, key: Key[T], service: T) -> Effect:
        """Offer a service. Raises if another plugin provides it in this realm."""
        provision = Provision(self, key.name, service)

        def withdraw() -> object:
            self.services.remove(provision)
            return provision.unused() if provision.users else None

        def setup() -> Disposer:
            self.services.add(provision)
            return withdraw

        return self.effect(setup, f"service {key.name}")

    def __getitem__(self, key: Key[T]) -> T:
        """A service that this plugin or an ancestor injects or provides. The root may read any."""
        name = key.name
        slot = self.realm.slot(name)
        for fiber in self.fiber.lineage():
            if name in fiber.held and fiber.ctx.realm.slot(name) == slot:
                return cast(T, fiber.held[name].value)
            for provision in fiber.provided:
                if provision.slot == slot:
                    return cast(T, provision.value)
        if self.fiber.parent:
            raise CordisError(f"plugin {self.fiber.name} uses service '{name}' without listing it in `inject`")
        if (service := self.get(key)) is None:
            raise CordisError(f"no plugin provides service '{name}'")
        return service

    def get(self, key: Key[T]) -> T | None:
        """The service if it is there right now. This plugin is not reloaded when that changes."""
        provision = self.services.active(self.realm.slot(key.name))
        return cast(T, provision.value) if provision else None

    # Derived contexts: the same plugin, with another view

    def isolate(self, key: Key[Any], label: Hashable = None) -> Context:
        """A context with a slot of its own for `key`. Contexts with an equal label share theirs."""
        return self.within(Realm(self.realm, labels={key.name: object() if label is None else label}))

    def intercept(self, key: Key[Any], settings: Mapping[str, object]) -> Context:
        """A context that carries settings for a service, which reads them with `owner.intercepted(key)`."""
        return self.within(Realm(self.realm, intercepts={key.name: settings}))

    def within(self, realm: Realm) -> Context:
        ctx = self._derive()
        ctx.realm = realm
        return ctx

    def intercepted(self, key: Key[Any]) -> dict[str, object]:
        return self.realm.settings(key.name)

    def scoped(self, scope: Hashable) -> Context:
        """A context whose listeners and registry entries count only for what happens in `scope`."""
        ctx = self._derive()
        ctx.scope = scope
        return ctx

    def same_realm(self, key: Key[Any]) -> Filter:
        """A `where` filter with which a service keeps its events to the plugins that see this instance of it."""
        slot = self.realm.slot(key.name)
        return lambda other: other.realm.slot(key.name) == slot

    def _derive(self) -> Context:
        ctx = object.__new__(Context)
        ctx.__dict__.update(self.__dict__)
        return ctx

    # Events

    def on(
        self, event: Event[L], listener: L, *, priority: int = 0, prepend: bool = False, everywhere: bool = False
    ) -> Effect:
        """Listen. Higher priorities run first, then earlier rows. `everywhere` ignores scopes and filters."""
        entry = Listener(self, event, listener, priority, prepend, everywhere)
        return self.effect(lambda: self.bus.add(entry), f"listener {event.name}")

    def once(self, event: Event[L], listener: L, *, priority: int = 0) -> Effect:
        """Listen to the next dispatch only."""

        def first_time(payload: object, *rest: Next[object]) -> object:
            if effect.undone:  # Two dispatches took their snapshot before either ran.
                return rest[0]() if rest else None
            effect.undo()
            return listener(payload, *rest)

        effect = self.on(event, cast(L, first_time), priority=priority)
        return effect

    def emit(self, event: Emit[P], payload: P, *, where: Filter | None = None) -> None:
        """The first exception stops the dispatch and is raised."""
        for listener in self._audience(event, where):
            listener.call(payload)

    def notify(self, event: Emit[P], payload: P, *, where: Filter | None = None) -> None:
        """`emit` for observers: one that fails is logged and affects nobody."""
        dispatch.notify(self._audience(event, where), payload)

    async def parallel(self, event: Parallel[P], payload: P, *, where: Filter | None = None) -> None:
        """Waits for every listener, then raises all failures as one group."""
        await dispatch.parallel(self._audience(event, where), payload)

    async def serial(self, event: Serial[P, R], payload: P, *, where: Filter | None = None) -> R | None:
        return cast("R | None", await dispatch.serial(self._audience(event, where), payload))

    def bail(self, event: Bail[P, R], payload: P, *, where: Filter | None = None) -> R | None:
        return cast("R | None", dispatch.bail(self._audience(event, where), payload))

    async def waterfall(
        self,
        event: Waterfall[P, R],
        payload: P,
        default: R | Next[R],
        *,
        where: Filter | None = None,
        decided: Callable[[Fiber], object] | None = None,
    ) -> R:
        """`default` is the innermost result, or an async function that makes it.

        `decided` is told of each plugin that answered with something other than what `next()` gave, innermost first.
        """

        async def constant() -> object:
            return default

        innermost = default if callable(default) else constant
        return cast(R, await dispatch.waterfall(self._audience(event, where), payload, innermost, decided))

    def _audience(self, event: Event[Any], where: Filter | None) -> Sequence[Listener]:
        scopes = (None, self.scope)
        return [
            listener
            for listener in self.bus.listeners(event.name)
            if listener.everywhere or (listener.ctx.scope in scopes and (where is None or where(listener.ctx)))
        ]
