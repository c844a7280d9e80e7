"""Booting a profile: the same way for the command line, for tests and for programs that embed dsh."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from cordis import ConfigError, Context, describe
from cordis.errors import log
from cordis.loader import LOADER, ROW_CHANGED, Loader, Mount, RowChange
from cordis.loader.expressions import Environment
from dsh.launch import COMPOSE, HOST, READY, STOPPING, Compose, Host, UsageError
from dsh.launch.profiles import Profiles

#: A row that takes longer than this to start, or to stop, is named and left behind.
PATIENCE_SECONDS = 20


@asynccontextmanager
async def boot(host: Host, compose: Compose) -> AsyncIterator[Context]:
    """Mount the rows, give the root context, and unload everything afterwards.

    Raises `UsageError` for a mistake in configuration, or if a required row is not running. Other rows that fail or
    wait are logged as warnings.
    """

    def write_changes_down(root: Context) -> None:
        root.on(ROW_CHANGED, lambda change: _write_down(host, change))

    async with mounted(host, compose, write_changes_down) as root:
        _report(list(root[LOADER].mounts.values()))
        if refusal := await announce_ready(root):
            raise UsageError(refusal)
        yield root


@asynccontextmanager
async def mounted(
    host: Host, compose: Compose, prepare: Callable[[Context], object] = lambda root: None
) -> AsyncIterator[Context]:
    """Whatever of the rows can start, however broken the rest are. `prepare` gets the root before any does."""
    rows = compose().rows
    root = Context()
    root.provide(HOST, host)
    root.provide(COMPOSE, compose)
    variables = {"env": Environment(host.env), "platform": sys.platform, "home": str(host.home), "cwd": str(host.cwd)}
    loader = Loader(root, variables)
    prepare(root)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                await loader.load(rows)
        yield root
    finally:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                try:
                    await root.parallel(STOPPING, host)
                finally:
                    await root.fiber.dispose()
        except TimeoutError:
            log.warning("these plugins did not stop: %s", ", ".join(fiber.name for fiber in root.fiber.children))


async def announce_ready(root: Context) -> str | None:
    """Why a plugin stops the launch, if one does."""
    try:
        await root.parallel(READY, root[HOST])
    except ExceptionGroup as errors:
        log.debug("the launch was stopped", exc_info=errors)
        return describe(errors)
    return None


def _report(mounts: list[Mount]) -> None:
    troubled = [mount for mount in mounts if mount.problem]
    for mount in troubled:
        log.debug("row %s", mount.planned.name, exc_info=mount.error)
    if mistakes := [str(mount.error) for mount in troubled if isinstance(mount.error, ConfigError)]:
        raise UsageError("\n".join(mistakes))
    # Causes first: a row that waits is usually waiting for one that failed.
    troubled.sort(key=lambda mount: mount.error is None)
    if any(mount.error and mount.planned.required for mount in troubled):
        troubled = [mount for mount in troubled if mount.error]
    if required := [mount.planned.name for mount in troubled if mount.planned.required]:
        problems = "".join(f"\n  {mount.problem}" for mount in troubled)
        raise UsageError(f"cannot start without {', '.join(required)}:{problems}\n`dsh doctor` says how to mend it.")
    for mount in troubled:
        log.warning("%s", mount.problem)


def _write_down(host: Host, change: RowChange) -> None:
    """Record a plugin's change to its own row in the last layer that has a say, but never in a bundle."""
    from cordis.loader.editing import record

    document = change.row.origins.get(change.field, change.row.origin).document
    is_patch = isinstance(document.value, list)
    path: Path = document.path if is_patch else Profiles(host.home).patch_file(host.profile)
    record(path, change)
