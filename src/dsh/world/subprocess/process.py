"""One process on this machine, from its start to the end of its last descendant."""

import asyncio
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial

from dsh.world.subprocess import Command, Exit, Size
from dsh.world.subprocess.family import Family, Watchdog, with_default_signals
from dsh.world.subprocess.pipes import Pipe

#: Seconds between TERM and KILL.
GRACE = 1.0


class LocalProcess:
    def __init__(self, watchdog: Watchdog, mark: str) -> None:
        self.stdout = self.stderr = self._stdin = Pipe()
        self.on_stopped: list[Callable[[], object]] = []
        self._watchdog = watchdog
        self._mark = mark
        self._writing = asyncio.Lock()
        self._loop = asyncio.get_running_loop()
        self._exit: asyncio.Future[Exit] = self._loop.create_future()
        self._all_gone = False
        self._stopping: asyncio.Task[None] | None = None

    def start(self, command: Command, env: Mapping[str, str]) -> None:
        with ExitStack() as childs_ends:
            argv, streams = self._connect(command, childs_ends)
            stdin, stdout, stderr = streams
            launch = partial(subprocess.Popen, argv, stdin=stdin, stdout=stdout, stderr=stderr, cwd=command.cwd)
            begin = partial(with_default_signals, partial(launch, env=env, start_new_session=True))
            self._child = command.thread.submit(begin).result() if command.thread else begin()
        self._family = Family(self._child.pid, self._mark)
        self._watchdog.watch(self._child.pid)
        self._watch_exit()

    async def write(self, data: bytes) -> None:
        async with self._writing:
            await self._stdin.write(data)

    def close_stdin(self) -> None:
        self._stdin.close()

    def resize(self, size: Size) -> None:
        import fcntl
        import termios

        if self.stdout.descriptor is not None:
            fcntl.ioctl(self.stdout.descriptor, termios.TIOCSWINSZ, struct.pack("4H", size.rows, size.columns, 0, 0))

    async def wait(self) -> Exit:
        return await asyncio.shield(self._exit)

    async def survivors(self) -> list[str]:
        return self._family.command_lines(self._living())

    async def stop(self) -> None:
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    def release(self) -> None:
        for pipe in (self._stdin, self.stdout, self.stderr):
            pipe.close()
        while self.on_stopped:
            self.on_stopped.pop()()

    def _connect(self, command: Command, childs_ends: ExitStack) -> tuple[list[str], list[int]]:
        def theirs(descriptor: int) -> int:
            childs_ends.callback(os.close, descriptor)
            return descriptor

        def output() -> tuple[Pipe, int]:
            reading, writing = os.pipe()
            return Pipe(reading), theirs(writing)

        if command.pty:
            ours, terminal = os.openpty()
            self.stdout, self._stdin = Pipe(ours), Pipe(os.dup(ours))
            self.resize(command.pty)
            # A session leader takes control of the first terminal that it opens.
            return ["/bin/sh", "-c", 'exec "$@" <>"$0"', os.ttyname(terminal), *command.argv], [theirs(terminal)] * 3
        stdin, stderr = subprocess.DEVNULL, subprocess.STDOUT
        if command.stdin:
            reading, writing = os.pipe()
            self._stdin, stdin = Pipe(writing), theirs(reading)
        self.stdout, stdout = output()
        if not command.merge:
            self.stderr, stderr = output()
        return list(command.argv), [stdin, stdout, stderr]

    def _watch_exit(self) -> None:
        def exited(code: int) -> None:
            self._exit.set_result(Exit(code) if code >= 0 else Exit(signal=-code))

        def wait_in_thread() -> None:
            code = self._child.wait()
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(exited, code)

        if sys.platform == "linux":

            def collect() -> None:
                self._loop.remove_reader(descriptor)
                os.close(descriptor)
                # Left unreaped until `stop`, its id cannot pass to a stranger whom we would then signal.
                status = os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOWAIT)
                assert status
                exited(status.si_status if status.si_code == os.CLD_EXITED else -status.si_status)

            with suppress(OSError, AttributeError):  # Before Linux 5.3, or in a Python built for it.
                descriptor = os.pidfd_open(self._child.pid)
                self._loop.add_reader(descriptor, collect)
                return
        threading.Thread(target=wait_in_thread, daemon=True).start()

    def _living(self) -> list[int]:
        living = [] if self._all_gone else self._family.living()
        self._all_gone = not living and self._exit.done()
        return living

    async def _stop(self) -> None:
        for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
            if not (living := self._living()):
                break
            self._family.send(number, living)
            deadline, pause = time.monotonic() + GRACE, 0.0005
            while living and time.monotonic() < deadline:
                pause = min(pause * 2, 0.05)
                await asyncio.sleep(pause)
                living = self._family.living(among=living) or self._living()  # All processes are slow to search.
        if not self._exit.done():
            await asyncio.wait([self._exit], timeout=GRACE)
        self._watchdog.forget(self._child.pid)
        if self._exit.done():
            self._child.poll()
        self.release()
