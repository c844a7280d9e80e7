"""`python -m cordis cordis.yml`: run a list of plugin rows until they have nothing left to do, or a signal comes."""

import argparse
import asyncio
import logging
import os
import signal
import sys
from pathlib import Path

from cordis import Context, CordisError
from cordis.loader import ROW_CHANGED, Document, Loader, read_rows
from cordis.loader.editing import record
from cordis.loader.expressions import Environment

#: Effects with these labels do nothing unless something else is running.
_PASSIVE = ("listener ", "service ", "plugin ", "the body of ")


def _is_busy(ctx: Context) -> bool:
    fibers = [ctx.fiber]
    for fiber in fibers:
        fibers.extend(fiber.children)
    return bool(ctx.transitions) or any(
        not effect.label.startswith(_PASSIVE) for fiber in fibers for effect in fiber.effects
    )


async def _run(path: Path) -> int:
    document = Document.read(path)
    root = Context()
    variables = {"env": Environment(os.environ), "platform": sys.platform, "home": str(Path.home()), "cwd": os.getcwd()}
    loader = Loader(root, variables)
    root.on(ROW_CHANGED, lambda change: record(path, change))
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.append, number)
    try:
        await loader.load(read_rows(document.value, document.at()))
        for mount in loader.mounts.values():
            if mount.problem:
                print(f"cordis: {mount.problem}", file=sys.stderr)
        if any(mount.problem and mount.planned.required for mount in loader.mounts.values()):
            return 1
        while _is_busy(root) and not signals:
            await asyncio.sleep(0.05)
        if signals:
            return 128 + signals[0]
        return 1 if any(mount.error for mount in loader.mounts.values()) else 0
    finally:
        await root.fiber.dispose()


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cordis", description="Run a list of plugin rows.")
    parser.add_argument("file", nargs="?", type=Path, default=Path("cordis.yml"), help="default: %(default)s")
    logging.basicConfig(format="cordis: %(message)s")
    try:
        return asyncio.run(_run(parser.parse_args().file.absolute()))
    except CordisError as error:
        print(f"cordis: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
