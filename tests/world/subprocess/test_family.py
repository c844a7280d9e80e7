"""Finding what a command left running."""

import os
import signal
import subprocess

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
