"""The `dsh` command. This module imports next to nothing, so that `main` can prepare for the rest."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from typing import NoReturn


def main() -> NoReturn:
    # Starting up makes no garbage worth collecting; `run_app` turns the collector on again.
    gc.disable()
    sys.meta_path.insert(0, _OwnModules)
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


class _OwnModules:
    """Our modules lie where their names say. Searching for each of them would take a tenth of their import."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if path and name.startswith(("dsh.", "cordis.")):
            stem = f"{path[0]}{os.sep}{name.rpartition('.')[2]}"
            for file in (f"{stem}.py", f"{stem}{os.sep}__init__.py"):
                if os.access(file, os.F_OK):
                    return spec_from_file_location(name, file, loader=SourceFileLoader(name, file))
        return None


def _open_closed_streams() -> None:
    """A stream that was closed, as by `<&-`, is `None`; and the next file to be opened would get its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
