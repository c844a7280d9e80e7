"""Booting a profile: the same way for the command line, for tests and for programs that embed dsh."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from cordis import ConfigError, Context, describe
from cordis.errors import log
from cordis.loader import ROW_CHANGED, Loader, Mount, Row, RowChange
from cordis.loader.expressions import Environment
from dsh.launch import HOST, READY, Host, UsageError
from dsh.launch.profiles import Profiles

#: A row that takes longer than this to start, or to stop, is named and left behind.
PATIENCE_SECONDS = 20


@asynccontextmanager
async def boot(host: Host, rows: list[Row]) -> AsyncIterator[Context]:
    """Mount the rows, give the root context, and unload everything afterwards.

    Raises `UsageError` for a mistake in configuration, or if a required row is not running. Other rows that fail or
    wait are logged as warnings.
    """
    root = Context()
    root.provide(HOST, host)
    variables = {"env": Environment(host.env), "platform": sys.platform, "home": str(host.home), "cwd": str(host.cwd)}
    loader = Loader(root, variables)
    root.on(ROW_CHANGED, lambda change: _write_down(host, change))
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await loader.load(rows)
        _report(list(loader.mounts.values()))
        try:
            await root.parallel(READY, host)
        except ExceptionGroup as errors:
            raise UsageError(describe(errors)) from errors
        yield root
    finally:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await root.fiber.dispose()
        except TimeoutError:
            log.warning("these plugins did not stop: %s", ", ".join(fiber.name for fiber in root.fiber.children))


def built_in_only(rows: list[Row]) -> list[Row]:
    """The rows, with every plugin that is not part of dsh disabled."""

    def visit(row: Row) -> Row:
        if row.group:
            return replace(row, config=built_in_only(row.children))
        return row if row.name.startswith("dsh.") else replace(row, disabled=True)

    return [visit(row) for row in rows]


def _report(mounts: list[Mount]) -> None:
    troubled = [mount for mount in mounts if mount.problem]
    for mount in troubled:
        log.debug("row %s", mount.planned.name, exc_info=mount.error)
    if mistakes := [str(mount.error) for mount in troubled if isinstance(mount.error, ConfigError)]:
        raise UsageError("\n".join(mistakes))
    # Causes first: a row that waits is usually waiting for one that failed.
    troubled.sort(key=lambda mount: mount.error is None)
    if required := [mount.planned.name for mount in troubled if mount.planned.required]:
        problems = "".join(f"\n  {mount.problem}" for mount in troubled)
        raise UsageError(f"cannot start without {', '.join(required)}:{problems}\nSee the rows with --dump-config.")
    for mount in troubled:
        log.warning("%s", mount.problem)


def _write_down(host: Host, change: RowChange) -> None:
    """Record a plugin's change to its own row in the last layer that has a say, but never in a bundle."""
    from cordis.loader.editing import record

    document = change.row.origins.get(change.field, change.row.origin).document
    is_patch = isinstance(document.value, list)
    path: Path = document.path if is_patch else Profiles(host.home).patch_file(host.profile)
    record(path, change)
