"""The `dsh` command. This module imports next to nothing, so that `main` can prepare for the rest."""

import gc
import os
import sys
from contextlib import suppress
from typing import NoReturn


def main() -> NoReturn:
    # Starting up makes no garbage worth collecting; `run_app` turns the collector on again.
    gc.disable()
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
