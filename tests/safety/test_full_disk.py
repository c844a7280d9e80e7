"""A disk that is really full: a small tmpfs, in a mount namespace that ends with each command."""

import subprocess

import pytest

from dsh.testing import Step
from dsh.testing.fixtures import require

DONE = Step(text="Done.")
#: Moves the folder $1 onto a disk with no room, runs the rest there, and copies back what is left.
SQUEEZE = """
folder=$1; shift
cp -a "$folder" "$folder.before" && mount -t tmpfs -o size=1m,mode=700 tmpfs "$folder" || exit 99
cp -a "$folder.before/." "$folder"; cat /dev/zero > "$folder/filler" 2> /dev/null
cd "$PWD"; "$@"; status=$?
rm -rf "$folder/filler" "$folder.before"; cp -a "$folder" "$folder.after"; exit $status
"""


@pytest.fixture
def without_room(cli, workspace, dsh_env):
    def run(folder, *arguments):
        argv = [require("unshare"), "--map-root-user", "--mount", "sh", "-c", SQUEEZE, "sh", folder, *cli.argv]
        done = subprocess.run([*argv, *arguments], cwd=workspace, env=dsh_env, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        subprocess.run(["rm", "-r", folder], check=True)
        folder.with_name(f"{folder.name}.after").rename(folder)
        return done

    return run


def test_with_no_room_in_the_home_sessions_are_listed_and_later_go_on(cli, home, without_room):
    cli("headless", f"Remember the cellar. {cli.script(DONE)}")
    full = without_room(home, "headless", "--continue", "word " * 2000)
    assert (full.returncode, "No space left on device" in full.stderr) == (1, True)
    assert "Remember the cellar." in without_room(home, "sessions", "list").stdout
    assert len(list(home.glob("cache/yaml*"))) == 1
    assert cli("headless", "--continue", cli.script(DONE)).stdout == "Done.\n"
    assert b"Remember the cellar." in cli.model.exchanges[-1].raw


def test_with_no_room_in_the_home_a_session_can_be_deleted(cli, home, without_room):
    cli("headless", cli.script(DONE))
    (log,) = home.glob("sessions/*.jsonl")
    cli("sessions", "pin", log.stem)
    deleted = without_room(home, "sessions", "delete", log.stem)
    assert (deleted.returncode, log.exists()) == (0, False), deleted.stderr
    assert "left out of the totals" in deleted.stderr


def test_with_no_room_in_the_workspace_a_file_stays_whole(cli, workspace, without_room):
    (workspace / "a").write_text(before := "one\n" * 3000)
    change = {"file_path": "a", "old_string": "one", "new_string": "three", "replace_all": True}
    without_room(workspace, "headless", cli.script(Step(calls=[("read", {"file_path": "a"}), ("edit", change)]), DONE))
    assert cli.model.exchanges[-1].results[-1] == "Error: a: No space left on device."
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"a": before}
