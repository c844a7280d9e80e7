"""The parts of the sandbox's contract that depend on who runs it, again without root."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from dsh.testing.fixtures import require

CONTRACT = Path(__file__).with_name("test_sandbox_contract.py")
PARTS = [
    "writes_stay_in_the_workspace",
    "git_config_and_hooks_cannot_be_changed",
    "a_folder_that_was_shut",
    "secrets_are_unreadable",
    "other_processes_keep",
    "commands_have_our_identity",
    "(closed_until_granted and loopback)",
    "not_borrow_its_rights",
    "a_terminal_runs",
]

if os.getuid() == 0:

    def test_the_contract_holds_for_an_ordinary_user():
        require("bwrap")
        project = Path(__file__).parents[3]
        # Python and the project may lie in a folder that only root can enter. In its place, show just them.
        needed = sorted({project, Path(sys.prefix), Path(sys.base_prefix)})
        shut = sorted({folder for path in needed for folder in path.parents if not folder.stat().st_mode & 1})
        argv = ["bwrap", "--dev-bind", "/", "/", *(word for folder in shut for word in ("--tmpfs", folder))]
        argv += [word for path in needed for word in ("--dir", path, "--bind", path, path)]
        argv += ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "--inh-caps=-all"]
        with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
            os.chown(scratch, 65534, 65534)
            argv += [sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", f"--basetemp={scratch}/t", CONTRACT]
            argv += ["-k", " or ".join(PARTS)]
            env = {"PATH": os.environ["PATH"], "HOME": scratch, "CI": "1"}
            run = subprocess.run(argv, cwd=project, env=env, text=True, capture_output=True)
        assert run.returncode == 0, run.stdout[-6000:] + run.stderr
