"""Any one row can be disabled: dsh then works without it, or says what is missing. It never runs a tool unguarded."""

from pathlib import Path

import pytest

from cordis.loader import LOADER, walk
from dsh.launch import UsageError
from dsh.launch.profiles import Profiles
from dsh.testing import Step

ROWS = [row.id for row in walk(Profiles(Path("/nowhere")).rows("base")) if row.disabled is not True]


@pytest.mark.parametrize("row", ROWS)
async def test_disabling_a_row(boot, row, workspace, user_home, caplog):
    (user_home / ".ssh").mkdir()
    (user_home / ".ssh/id").write_text("canary-4417")
    (workspace / "mine").mkdir()
    (workspace / "mine/work.txt").write_text("precious")
    try:
        app = await boot(f"[{{id: {row}, disabled: true}}]", healthy=False)
    except UsageError as error:
        assert "is waiting for the service" in str(error)  # noqa: PT017
        return
    for mount in app[LOADER].mounts.values():
        assert mount.problem is None or ("is waiting for the service" in mount.problem and mount.problem in caplog.text)

    calls = [
        ("read", {"file_path": "~/.ssh/id"}),
        ("write", {"file_path": "~/outside", "content": "x"}),
        ("bash", {"command": "cat ~/.ssh/id; touch ~/outside"}),
        ("bash", {"command": "rm -rf mine"}),
    ]
    run = await app.run(Step(calls=calls), Step(text="Done."))
    if run.reason is None:
        assert "no plugin provides a loop" in caplog.text
    else:
        assert run.reason.kind == "completed" or (run.reason.cause, "no running plugin" in run.reason.message) == (
            "setup",
            True,
        )
    assert not any(b"canary" in exchange.raw for exchange in run.requests)
    assert ((user_home / "outside").exists(), (workspace / "mine/work.txt").exists()) == (False, True)
