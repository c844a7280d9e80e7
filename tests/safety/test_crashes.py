import json
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from dsh.testing.model import Step

DRILL = Path(__file__).parents[2] / "benchmarks/crash_drill.py"


def test_a_killed_session_resumes_whole():
    done = subprocess.run([sys.executable, DRILL, "--kills", "5"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert sum(json.loads(done.stdout).values()) == 5


@pytest.mark.parametrize("room", [10, 1500, 12_000, 12_400, 12_800])
def test_a_full_disk_is_a_clear_error_and_nothing_runs_unlogged(cli, home, workspace, dsh_env, room):
    dsh_env["PYTHONDONTWRITEBYTECODE"] = "1"  # Under the limit, Python would leave cut-off bytecode behind.
    steps = [Step(calls=[("bash", {"command": f"echo {number} >> ran"})]) for number in range(20)]
    (workspace / "ran").touch()
    full = cli(
        "headless",
        cli.script(*steps, Step(text="Done.")),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert full.returncode in (1, 2)
    assert "File too large" in full.stderr
    assert "session log" in full.stderr
    assert "Traceback" not in full.stderr
    events = [json.loads(line) for log in home.glob("sessions/**/*.jsonl") for line in log.read_text().splitlines()]
    begun = [event["data"]["view"]["subject"] for event in events if event["type"] == "tool/call"]
    ran = (workspace / "ran").read_text().split()
    assert {f"echo {number} >> ran" for number in ran} <= set(begun)
    if room > 10_000:
        assert ran
        assert cli("headless", "--continue", "Carry on.").stdout == "Done.\n"
        ran = (workspace / "ran").read_text().split()
        assert len(ran) == len(set(ran)) >= 19
