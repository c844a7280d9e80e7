import asyncio
import os
import select
import signal
import sys
from pathlib import Path

import pytest
from shell_rig import LOCK, backends, held, put, repository

from dsh.core.commands import COMMANDS
from dsh.core.tools import TOOLS_PROGRESS
from dsh.launch import UsageError
from dsh.safety.approval import Answer
from dsh.testing.model import Step
from dsh.world.fs import FS


async def test_one_task_on_both_worlds(boot, world_patch, workspace, dsh_env, request):
    dsh_env["PATH"] += f":{Path(sys.executable).parent}"
    repository(workspace)
    put(workspace / "AGENTS.md", "Answer in Welsh.")
    code = put(workspace / "calc.py", "def add(a: int, b: int) -> int:\n    return a - b\n")
    dsh = await boot(world_patch())
    calls = [
        ("grep", {"pattern": "a - b"}),
        ("read", {"file_path": "calc.py"}),
        ("lsp", {"action": "hover", "file_path": "calc.py", "line": 1, "symbol": "add"}),
        ("edit", {"file_path": "calc.py", "old_string": "a - b", "new_string": "a + c"}),
        ("edit", {"file_path": "calc.py", "old_string": "a + c", "new_string": "a + b"}),
        ("bash", {"command": "echo ${SSH_CONNECTION:+remote}; touch ~/out; cat ~/.ssh/config"}),
        ("terminal_open", {"command": "/usr/bin/python3 -qB"}),
        ("terminal_send", {"id": "term-1", "text": "import calc; calc.add(40, 2)"}),
        ("terminal_signal", {"id": "term-1", "signal": "EOF"}),
        ("bash", {"command": "echo later", "run_in_background": True}),
        ("job_output", {"job_id": "job-1", "wait": True}),
    ]
    run = await dsh.run(*(Step(calls=[call]) for call in calls), Step(text="Done."))
    assert [result.text for result in run.results if result.code] == []
    grep, _, hover, broken, mended, bash, _, repl, _, _, job = (result.text for result in run.results)
    assert b"Answer in Welsh." in run.requests[0].raw
    assert "calc.py" in grep
    assert "-> int" in hover
    assert ("New errors" in broken, "New errors" in mended) == (True, False)
    assert bash.startswith("remote") == ("ssh" in request.node.name)
    assert "Read-only file system" in bash
    assert "HostName" not in bash
    assert "\n42\n>>>" in repl
    assert "later" in job
    assert "a + b" in code.read_text()
    await dsh[COMMANDS].run(await dsh.agent(), "/undo --yes")
    assert "a - b" in code.read_text()


def test_the_flag_moves_any_profile_and_a_session_stays_on_its_machine(cli, remote_patch, user_home):
    remote_patch()
    (user_home / "project").mkdir()
    task = cli.script(Step(calls=[("bash", {"command": "echo $SSH_CONNECTION > from"})]), Step(text="Done."))
    assert cli("--remote", "box:project", "headless", task).stdout == "Done.\n"
    assert (user_home / "project/from").read_text().startswith("127.0.0.1")
    refused = cli("headless", "--cwd", user_home / "project", "--continue", "go on")
    assert refused.returncode == 2
    assert f"--remote box:{user_home}/project" in refused.stderr
    assert "--remote" in cli("--help").stdout
    assert "bubblewrap, in mode" in cli("--remote", "box:project", "doctor", "--no-request").stdout
    assert task in cli("--remote", "box:project", "sessions", "--here").stdout


async def test_a_dropped_connection_is_an_error_and_then_made_again(boot, remote_patch, workspace):
    dsh = await boot(remote_patch())
    far_side = int((await dsh[FS].resolve("/proc/self")).rpartition("/")[2])
    # The sshd process that serves this connection, and no other.
    server = int(Path(f"/proc/{far_side}/stat").read_text().rpartition(")")[2].split()[1])
    ending = os.pidfd_open(far_side)
    dsh.ctx.once(TOOLS_PROGRESS, lambda _: os.kill(server, signal.SIGKILL))
    result = await dsh.call("bash", command=f"{LOCK} echo begun; sleep 60")
    assert result.code == "DISCONNECTED"
    assert "connection to box was lost" in result.text
    assert "begun" in result.text
    assert not await asyncio.to_thread(held, workspace, wait=True)
    await asyncio.to_thread(select.select, [ending], [], [], 20)
    os.close(ending)
    assert (await dsh.call("bash", command="touch ~/out 2>/dev/null || echo confined")).text == "confined"


async def test_without_a_sandbox_there_every_command_asks(boot, remote_patch):
    dsh = await boot(remote_patch() + backends("landlock"))
    asked = dsh.answer(Answer("allowed-once"), Answer("rejected"))
    assert (await dsh.call("bash", command="echo hi")).text == "hi"
    assert (await dsh.call("bash", command="echo hi")).code == "DENIED"
    assert len(asked) == 2


async def test_many_processes_and_a_flood_share_one_connection_and_end_with_it(boot, remote_patch, workspace):
    before = asyncio.all_tasks()
    dsh = await boot(remote_patch())
    job = ("bash", {"command": "exec 9> lock; flock -s 9; sleep 60", "run_in_background": True})
    await dsh.run(Step(calls=[job] * 10), Step(text="Done."))
    assert (await dsh.call("bash", command="yes row | head -c 20M; echo LAST")).text.endswith("LAST")
    assert held(workspace)
    await boot.stop()
    assert not held(workspace)
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize(
    ("trouble", "advice"),
    [
        ("unknown host", "ssh box"),
        ("changed key", "known_hosts"),
        ("wrong key", "ssh-add"),
        ("no python", "Python 3.9"),
        ("no extra", r"pip install '\.\[ssh\]'"),
        ("url", "user@host:/path"),
    ],
)
async def test_what_stops_a_connection_is_explained(boot, remote_patch, sshd, user_home, monkeypatch, trouble, advice):
    patch, known, config = remote_patch(), user_home / ".ssh/known_hosts", user_home / ".ssh/config"
    match trouble:
        case "unknown host":
            known.write_text("")
        case "changed key":
            known.write_text(f"[127.0.0.1]:{sshd.port} {(sshd.folder / 'user.pub').read_text()}")
        case "wrong key":
            config.write_text(config.read_text().replace(f"{sshd.folder}/user", f"{sshd.folder}/host"))
        case "no python":
            patch += "- { id: ssh, config: { target: box, python: /nowhere } }"
        case "no extra":
            monkeypatch.setitem(sys.modules, "asyncssh", None)
        case "url":
            patch += "- { id: ssh, config: { target: 'ssh://box' } }"
    with pytest.raises(UsageError, match=advice) as refusal:
        await boot(patch)
    assert "waiting" not in str(refusal.value)
