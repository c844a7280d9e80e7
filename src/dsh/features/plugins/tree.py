"""A kernel's rows, services and listeners, as plain data."""

import importlib
from contextlib import suppress
from types import ModuleType
from typing import Any

import msgspec

from cordis import Context, Fiber, Plugin, describe
from cordis.errors import nearest
from cordis.loader import LOADER, Mount, Row, walk
from cordis.loader.expressions import Expression
from dsh.core.data import Json
from dsh.features.plugins import EventInfo, ListenerInfo, Node, RowInfo, Tree, Wait
from dsh.launch.profiles import is_built_in


def snapshot(ctx: Context) -> Tree:
    """`ctx` is the root, or injects the loader."""
    loader = ctx[LOADER]
    mounts = {mount.planned.row.id or id(mount.planned.row): mount for mount in loader.mounts.values()}
    rows = [_row(row, mounts.get(row.id or id(row))) for row in walk(loader.rows) if not row.group]
    services = {provision.name: _name(provision.ctx.fiber) for provision in ctx.services}
    return Tree(rows, dict(sorted(services.items())), [_event(ctx, name) for name in ctx.bus.events()])


def node(fiber: Fiber) -> Node:
    missing = fiber.missing
    there = [provision.name for provision in fiber.ctx.services if provision.name not in missing] if missing else []
    return Node(
        fiber.name,
        fiber.state.value,
        describe(fiber.error) if fiber.error else "",
        [Wait(name, nearest(name, there)) for name in missing],
        [provision.name for provision in fiber.provided],
        list(fiber.inject),
        [effect.label for effect in fiber.effects if not effect.label.startswith(("the body of ", "plugin "))],
        [node(child) for child in fiber.children],
    )


def _row(row: Row, mount: Mount | None) -> RowInfo:
    name, module = row.id or row.name, mount.module if mount else _harmless_import(row)
    if mount and mount.fiber:
        plugin = node(mount.fiber)
    else:
        plugin = Node(name, "failed", describe(mount.error)) if mount and mount.error else Node(name, "disabled")
    declared = mount.plugin if mount else Plugin.of(module) if module else None
    return RowInfo(
        row.id,
        row.name,
        row.origin.label,
        mount.planned.required if mount else row.required,
        is_built_in(row),
        plugin,
        summary=((module and module.__doc__) or "").strip().partition("\n")[0],
        problem=(mount and mount.problem) or "",
        config=_as_written(row.config),
        config_schema=_schema(declared.config) if isinstance(declared, Plugin) and declared.config else None,
    )


def _harmless_import(row: Row) -> ModuleType | None:
    """A disabled row's module, if it is our own. No code of anybody else's disabled row runs."""
    with suppress(ImportError):
        if is_built_in(row) and hasattr(module := importlib.import_module(row.name), "apply"):
            return module
    return None


def _schema(config: type[Any]) -> Json | None:
    with suppress(TypeError):  # A type that JSON cannot describe.
        return msgspec.json.schema(config)
    return None


def _as_written(config: object) -> Any:
    if isinstance(config, dict):
        return {key: _as_written(value) for key, value in config.items()}
    if isinstance(config, list):
        return list(map(_as_written, config))
    return {"!expr": config.source} if isinstance(config, Expression) else config


def _event(ctx: Context, name: str) -> EventInfo:
    listeners = ctx.bus.listeners(name)
    shown = [
        ListenerInfo(_name(each.ctx.fiber), each.priority, None if each.ctx.scope is None else str(each.ctx.scope))
        for each in listeners
    ]
    return EventInfo(name, type(listeners[0].event).__name__.lower(), shown)


def _name(fiber: Fiber) -> str:
    return fiber.name if fiber.parent else "launcher"
