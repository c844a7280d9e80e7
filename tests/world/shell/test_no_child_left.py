"""Through the real command: however dsh ends, what it started ends too."""

import os
import signal

import pytest
from shell_rig import LOCAL, LOCK, backends, held, put

from dsh.testing.model import Step


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.parametrize(
    "patch", [backends("bubblewrap"), backends("landlock"), LOCAL], ids=["bwrap", "landlock", "local"]
)
def test_a_signal_leaves_no_child(cli, workspace, home, tmp_path, dsh_env, patch, number):
    dsh_env["TMPDIR"] = str(tmp_path)
    os.mkfifo(workspace / "gate")
    command = f"{LOCK} echo $((6*7))-so-far; setsid sh -c 'echo > gate; exec sleep 600' >/dev/null 2>&1 & sleep 600"
    prompt = cli.script(Step(calls=[("bash", {"command": command})]), Step(text="Done."))
    with cli.start("--profile", "headless", "--patch", put(tmp_path / "shell.yml", patch), prompt) as dsh:
        (workspace / "gate").read_text()
        assert held(workspace)
        dsh.send_signal(number)
        dsh.communicate()
    assert not held(workspace, wait=number == signal.SIGKILL)
    if number == signal.SIGTERM:
        assert dsh.returncode == 143
        assert "42-so-far" in next(home.glob("sessions/**/*.jsonl")).read_text()
