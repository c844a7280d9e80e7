"""The `dsh` command. This module imports next to nothing, so that `main` can prepare for the rest."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn


def main() -> NoReturn:
    # Starting up makes no garbage worth collecting; `run_app` turns the collector on again.
    gc.disable()
    _open_closed_streams()
    try:
        from dsh.launch.command import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    # Every plugin has unloaded. Tearing down the interpreter would cost time, and wait for any stuck thread.
    os._exit(status)


def _open_closed_streams() -> None:
    """A stream that was closed, as by `<&-`, is `None`; and the next file to be opened would get its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
