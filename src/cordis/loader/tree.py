"""The running rows, and how they are brought in line with a new list."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from types import ModuleType

import msgspec
from msgspec.structs import replace

from cordis.context import Context
from cordis.errors import ConfigError, CordisError, describe, did_you_mean, log
from cordis.events import Emit
from cordis.fiber import FIBER_STATE, FIBER_UPDATED, Fiber, State
from cordis.loader.modules import load_plugin
from cordis.loader.plan import Planned, RowConfig, plan
from cordis.loader.rows import Row
from cordis.loader.sources import Sources
from cordis.plugin import Plugin
from cordis.services import Key, Realm


class Mount(msgspec.Struct, eq=False):
    """An enabled row. It has a fiber unless its plugin could not be imported."""

    planned: Planned
    plugin: Plugin | BaseException
    module: ModuleType | None = None
    fiber: Fiber | None = None

    @property
    def error(self) -> BaseException | None:
        if isinstance(self.plugin, BaseException):
            return self.plugin
        return self.fiber.error if self.fiber else None

    @property
    def problem(self) -> str | None:
        """Why the row is not running, if it is not."""
        if self.fiber and self.fiber.active:
            return None
        row = self.planned.row
        subject = f"row '{self.planned.name}' ({row.origin.label})"
        if isinstance(self.error, ConfigError):
            return str(self.error)
        if self.error:
            return f"{subject} failed: {describe(self.error)}"
        if self.fiber and (missing := self.fiber.missing):
            provided = [provision.name for provision in self.fiber.ctx.services if provision.name not in missing]
            hint = did_you_mean(missing[0], provided)
            return f"{subject} is waiting for the service {', '.join(map(repr, missing))}.{hint}"
        return f"{subject} has not finished starting."


class RowChange(msgspec.Struct, frozen=True):
    row: Row
    field: str
    value: object


#: A plugin changed its own config, or disposed of itself. Whoever owns the file writes that down.
ROW_CHANGED: Emit[RowChange] = Emit("loader/row-changed")


class Loader:
    """Mounts rows as children of `ctx`. `variables` are the names that expressions can use."""

    def __init__(self, ctx: Context, variables: Mapping[str, object]) -> None:
        self.rows: list[Row] = []
        self.mounts: dict[str, Mount] = {}
        self.sources = Sources()
        self._ctx = ctx
        self._variables = variables
        self._by_fiber: dict[Fiber, Mount] = {}
        self._lock = asyncio.Lock()
        ctx.defer(self.sources.close, "plugin files")
        ctx.provide(LOADER, self)
        ctx.on(FIBER_STATE, self._on_state)
        ctx.on(FIBER_UPDATED, self._on_update)

    async def load(self, rows: list[Row]) -> None:
        """Start whatever can start. See each mount's `problem` for the rest."""
        async with self._changing():
            wanted = self._prepare(rows)
            self.rows = rows
            await self._reconcile(wanted)

    async def reload(self, rows: list[Row]) -> None:
        """Change to `rows`, and to plugin files as they are now, touching only what differs.

        If a row then fails, the previous rows and code are restored, and this raises.
        """
        async with self._changing():
            previous = {key: replace(mount, fiber=None) for key, mount in self.mounts.items()}
            known_errors = [mount.error for mount in self.mounts.values()]
            touched = False
            try:
                with self.sources.renewing():
                    wanted = self._prepare(rows)
                    _raise_new_failure(wanted, known_errors)
                    touched = True
                    await self._reconcile(wanted)
                    _raise_new_failure(self.mounts, known_errors)
            except CordisError:
                if touched:
                    await self._reconcile(previous)
                raise
            self.rows = rows

    @asynccontextmanager
    async def _changing(self) -> AsyncIterator[None]:
        """One change at a time. A row that fails meanwhile is reported to the caller, so it is not logged too."""

        def is_not_about_a_row(record: logging.LogRecord) -> bool:
            return getattr(record, "fiber", None) not in self._by_fiber

        async with self._lock:
            log.addFilter(is_not_about_a_row)
            try:
                yield
            finally:
                log.removeFilter(is_not_about_a_row)

    def _prepare(self, rows: list[Row]) -> dict[str, Mount]:
        """Import all that is new, before anything is unloaded."""
        return {planned.key: self._imported(planned) for planned in plan(rows, self._variables)}

    def _imported(self, planned: Planned) -> Mount:
        old = self.mounts.get(planned.key)
        if old and (old.planned.module, old.planned.inject) != (planned.module, planned.inject):
            old = None
        if old and old.module and sys.modules.get(old.module.__name__) is old.module:
            return Mount(planned, old.plugin, old.module)
        try:
            module, plugin = load_plugin(planned.module, self.sources)
        except (Exception, SystemExit) as error:
            if old and old.error and not old.module and describe(old.error) == describe(error):
                return Mount(planned, old.plugin)  # The same failure as before is no reason to refuse a reload.
            return Mount(planned, error)
        return Mount(planned, replace(plugin, name=planned.name, inject=[*plugin.inject, *planned.inject]), module)

    async def _reconcile(self, wanted: dict[str, Mount]) -> None:
        # Departures come first, or a provider's successor would find its slot taken.
        for key, mount in list(self.mounts.items()):
            if key not in wanted or wanted[key].plugin is not mount.plugin:
                del self.mounts[key]
                if mount.fiber:
                    del self._by_fiber[mount.fiber]
                    mount.fiber.dispose()
        await self._ctx.settle()

        reconfigured = [
            old for key, old in self.mounts.items() if old.planned.row.config != wanted[key].planned.row.config
        ]
        self.mounts = {key: self.mounts.get(key, new) for key, new in wanted.items()}
        for position, (key, mount) in enumerate(self.mounts.items()):
            mount.planned = wanted[key].planned
            self._place(mount, position)
        self._ctx.bus.positions_changed()
        self._ctx.services.realms_changed()
        for mount in reconfigured:
            if mount.fiber:
                mount.fiber.update(RowConfig(mount.planned.row, self._variables))
        await self._ctx.settle()

    def _place(self, mount: Mount, position: int) -> None:
        if isinstance(mount.plugin, BaseException):
            return
        if not mount.fiber:
            ctx = self._ctx.within(Realm(self._ctx.realm))
            mount.fiber = ctx.plugin(mount.plugin, RowConfig(mount.planned.row, self._variables))
            self._by_fiber[mount.fiber] = mount
        mount.fiber.row_position = position
        mount.fiber.ctx.realm.labels = mount.planned.labels
        mount.fiber.ctx.realm.intercepts = mount.planned.intercepts

    def _on_update(self, fiber: Fiber) -> None:
        if (mount := self._by_fiber.get(fiber)) and not isinstance(fiber.raw_config, RowConfig):
            row = replace(mount.planned.row, config=msgspec.to_builtins(fiber.raw_config))
            mount.planned = replace(mount.planned, row=row)
            self._ctx.notify(ROW_CHANGED, RowChange(row, "config", row.config))

    def _on_state(self, fiber: Fiber) -> None:
        if fiber.state is State.DISPOSED and (mount := self._by_fiber.pop(fiber, None)):
            del self.mounts[mount.planned.key]
            if self._ctx.fiber.active:
                self._ctx.notify(ROW_CHANGED, RowChange(mount.planned.row, "disabled", True))


LOADER = Key[Loader]("loader")


def _raise_new_failure(mounts: dict[str, Mount], known: list[BaseException | None]) -> None:
    for mount in mounts.values():
        if mount.error and mount.error not in known:
            raise CordisError(f"{mount.problem}\nThe previous rows stay in effect.") from mount.error
