import shlex
import subprocess

from isolation import check_isolation

from dsh.testing import Step
from dsh.testing.fixtures import require

check_isolation()


def test_a_task_with_an_approval(cli, workspace, dsh_env):
    (workspace / "old").mkdir()
    (workspace / "old/work").write_text("x")
    calls = [("write", {"file_path": "new.txt", "content": "hi\n"}), ("bash", {"command": "rm -rf old"})]
    task = cli.script(Step(calls=calls), Step(text="Swapped them."))
    argv = [require("acpx"), "--agent", shlex.join([*cli.argv, "--profile", "acp"]), "--approve-all", "exec", task]
    done = subprocess.run(argv, cwd=workspace, env=dsh_env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (done.returncode, "Swapped them." in done.stdout, "Invalid" in done.stderr) == (0, True, False), done
    assert [path.name for path in workspace.iterdir()] == ["new.txt"]
