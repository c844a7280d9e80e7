"""Other people's agents are run only where there is no network but loopback, with a clean environment."""

import os
import socket
import subprocess
import sys

from dsh.testing.fixtures import require


def run_isolated(tests, tmp_path):
    """Run pytest on a file in a network namespace of its own. Such a file's name keeps it from being collected."""
    bwrap = [require("bwrap"), "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/t", tests]
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LANG": "C.UTF-8", "CI": "true"}
    done = subprocess.run([*bwrap, *pytest], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def check_isolation():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this file through run_isolated"
