"""What only a dsh with a process of its own does: it sets up the output, the signals and the garbage collector."""

import asyncio
import gc
import importlib
import io
import logging
import os
import signal
import sys
import threading

from cordis.errors import log
from dsh.core.ui import printable
from dsh.launch import APP, Compose, Host, UsageError
from dsh.launch.boot import boot


async def run_app(host: Host, compose: Compose) -> int:
    """Boot the profile, run its app, and give the exit status."""
    signals = _cancel_on_signal()
    try:
        async with boot(host, compose) as root:
            if not (app := root.get(APP)):
                raise UsageError(f"the profile '{host.profile}' has no row that provides an app. See: dsh --help")
            _tune_memory()
            status = await app()
    except asyncio.CancelledError:
        if not signals:
            raise
    return 128 + signals[0] if signals else status


def _tune_memory() -> None:
    gc.freeze()
    gc.set_threshold(10_000)  # Nearly all of a step's objects are freed without the collector.
    gc.enable()
    # glibc maps and unmaps each of asyncio's 256 kB read buffers, until it has seen a larger block freed.
    bytes(1 << 20)


def _cancel_on_signal() -> list[int]:
    """The first signal cancels this task, so that everything unloads, and is added to the list. A second one exits."""
    received: list[int] = []

    def count(number: int, frame: object) -> None:
        if received:
            os._exit(128 + number)
        received.append(number)

    if (task := asyncio.current_task()) and os.name == "posix":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) is signal.SIG_IGN
            if not under_nohup:
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
                signal.signal(number, count)  # Unlike the loop's handler, this runs while the loop is blocked.
    return received


def preload(module: str, waits_after: str | None) -> None:
    """Import a module in a thread. See `Bundle.preload`."""
    thread = threading.Thread(target=importlib.import_module, args=[module], daemon=True)
    thread.start()
    # Two threads that both run Python only slow each other down.
    while waits_after and waits_after not in sys.modules and thread.is_alive():
        thread.join(0.002)


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record) if os.environ.get("DSH_DEBUG") else record.getMessage()
        return f"dsh: {printable(text)}"


def set_up_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain())
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.DEBUG if os.environ.get("DSH_DEBUG") else logging.WARNING)
