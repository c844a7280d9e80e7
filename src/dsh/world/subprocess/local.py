"""Processes on this machine."""

import asyncio
import os
from collections.abc import Mapping
from functools import cached_property
from itertools import count
from pathlib import Path

import dsh
from cordis import Context, Service
from dsh.core.data import new_id
from dsh.launch import HOST
from dsh.safety.credentials import CREDENTIALS
from dsh.world.subprocess import SUBPROCESS, Command, Process
from dsh.world.subprocess.environment import split
from dsh.world.subprocess.family import MARK, Watchdog, close_own_memory
from dsh.world.subprocess.process import LocalProcess

#: A script that changes `NAME` to launch dsh keeps the user's value, empty if there was none, under this prefix.
_ORIGINAL = "DSH_ORIGINAL_"


class LocalSubprocess(Service):
    key = SUBPROCESS
    inject = [HOST, CREDENTIALS]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._id = new_id()
        self._numbers = count()
        self._running: set[LocalProcess] = set()
        self._watchdog: Watchdog | None = None
        ctx.defer(self._stop_all, "processes")

    def environment(self) -> Mapping[str, str]:
        return self._environments[0]

    def withheld(self) -> Mapping[str, str]:
        return self._environments[1]

    async def which(self, program: str) -> str | None:
        import shutil

        folders = filter(os.path.isabs, os.get_exec_path(self.environment()))
        return shutil.which(program, path=os.pathsep.join(folders))

    async def spawn(self, owner: Context, command: Command) -> Process:
        if self._watchdog is None:
            close_own_memory()
            self._watchdog = Watchdog(self._id)
        mark = f"{self._id}-{next(self._numbers)}"
        variables = {**self.environment(), **command.env, MARK: mark}
        process = LocalProcess(self._watchdog, mark)
        effect = owner.defer(process.stop, f"process {command.argv[0]}")
        self._running.add(process)
        process.on_stopped += [effect.forget, lambda: self._running.discard(process)]
        try:
            process.start(command, {name: value for name, value in variables.items() if value is not None})
        except BaseException:
            process.release()
            raise
        return process

    @cached_property
    def _environments(self) -> tuple[dict[str, str], dict[str, str]]:
        return split(_before_launch(self.ctx[HOST].env), self.ctx[CREDENTIALS].is_secret)

    async def _stop_all(self) -> None:
        await asyncio.gather(*(process.stop() for process in self._running))
        if self._watchdog:
            self._watchdog.dismiss()


def _before_launch(env: Mapping[str, str]) -> dict[str, str]:
    originals = {name.removeprefix(_ORIGINAL): value for name, value in env.items() if name.startswith(_ORIGINAL)}
    if "PYTHONPATH" in env:
        ours = Path(dsh.__file__).parent.parent
        theirs = [entry for entry in env["PYTHONPATH"].split(os.pathsep) if Path(entry) != ours]
        originals.setdefault("PYTHONPATH", os.pathsep.join(theirs))
    kept = {name: value for name, value in env.items() if name not in originals and not name.startswith(_ORIGINAL)}
    return kept | {name: value for name, value in originals.items() if value}


apply = LocalSubprocess
