"""What a command inherits, and finding what it left running."""

import os
import signal
import subprocess
import sys

from dsh.testing.fixtures import require
from dsh.world.subprocess.family import MARK, Family


def test_one_that_left_the_session_is_found_in_the_middle_of_an_exec():
    script = f"{require('setsid')} sh -c 'echo $$; exec sleep 30' &"
    for number in range(60):
        env = {"PATH": os.environ["PATH"], MARK: (mark := f"{os.getpid()}-{number}")}
        with subprocess.Popen(["sh", "-c", script], stdout=subprocess.PIPE, env=env, start_new_session=True) as leader:
            family, survivor = Family(leader.pid, mark), int(leader.stdout.readline())
            living = family.living()
            os.kill(survivor, signal.SIGKILL)
        assert survivor in living


HOST_PROGRAM = """
import asyncio, os, signal
from concurrent.futures import ThreadPoolExecutor
from dsh.world.subprocess import Command
from dsh.world.subprocess.family import Watchdog
from dsh.world.subprocess.process import LocalProcess

def masks(status):
    return [int(line.split()[1], 16) & 0x7FFFFFFF for line in status.splitlines() if line[:6] in ("SigBlk", "SigIgn")]

async def child():
    process = LocalProcess(watchdog := Watchdog("signals"), "signals-0")
    process.start(Command(["cat", "/proc/self/status"], "/"), os.environ)
    assert (await process.wait()).code == 0
    assert masks((await process.stdout.read(1 << 16)).decode()) == [0, 0]
    assert masks(open("/proc/thread-self/status").read()) == before
    await process.stop()
    watchdog.dismiss()

for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
    signal.signal(number, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGINT])
before = masks(open("/proc/self/status").read())
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
asyncio.run(child())
ThreadPoolExecutor().submit(asyncio.run, child()).result()
"""


def test_signals_that_the_program_around_us_ignores_or_blocks_reach_a_command():
    subprocess.run([sys.executable, "-c", HOST_PROGRAM], check=True, timeout=20)
