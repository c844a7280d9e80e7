import subprocess
import sys

import pytest
from shell_rig import put

from dsh.core.tools import TOOLS
from dsh.safety.approval import Answer
from dsh.testing.fixtures import require
from dsh.testing.model import Step
from dsh.world.shell.powershell_reading import as_bash

POWERSHELL = "[{ id: tool-bash, disabled: true }, { id: tool-pwsh, disabled: false }]"


async def test_commands_run_confined_with_their_exit_codes(boot, workspace, user_home):
    require("pwsh")
    put(workspace / "sub/日本.txt", "x")
    dsh = await boot(POWERSHELL)
    assert {"bash", "pwsh"} & dsh[TOOLS].offered(await dsh.agent()).keys() == {"pwsh"}
    table = await dsh.call("pwsh", command="Get-ChildItem | Select-Object Name; sh -c 'exit 7'", workdir="sub")
    assert table.text.split() == ["Name", "----", "日本.txt", "[exit", "code", "7]"]
    dsh.answer(Answer("allowed-once"))
    blocked = await dsh.call("pwsh", command="Set-Content inside 1; Set-Content ~/outside 1")
    assert "The sandbox keeps" in blocked.text
    assert ((workspace / "inside").exists(), (user_home / "outside").exists()) == (True, False)
    job = ("pwsh", {"command": "6 * 7", "run_in_background": True})
    run = await dsh.run(Step(calls=[job, ("job_output", {"job_id": "job-1", "wait": True})]), Step(text="Done."))
    assert "42" in run.results[1].text


@pytest.mark.parametrize(
    "command",
    [
        "Remove-Item -Recurse src",
        "ls | RI -r",
        "Microsoft.PowerShell.Management\\Remove-Item src",
        "GIT.exe reset --hard",
        "$x = 'rm'; & $x src",
        'echo "$(del src)"',
        "echo 'a’; del src; echo ‘b'",
        "[IO.Directory]::Delete('src', $true)",
    ],
)
async def test_what_is_destructive_or_cannot_be_judged_asks(boot, command):
    dsh = await boot(POWERSHELL)
    asked = dsh.answer(Answer("rejected"))
    assert (await dsh.call("pwsh", command=command)).code == "DENIED"
    assert [question.card.command for question in asked] == [command]


async def test_a_denied_command_stays_denied(boot):
    dsh = await boot(POWERSHELL, settings="permissions: {deny: [bash(npm publish *)]}")
    dsh.answer(Answer("allowed-once"))
    for command in ("npm publish", "if ($true) { npm publish }"):
        assert "forbids" in (await dsh.call("pwsh", command=command)).text


def test_plain_commands_are_put_as_bash():
    script = as_bash("Set-Location src\\app && git commit -m 'a; b' 2>&1\r\n\r\nGet-Content $env:X | sort;", None)
    assert script.text == "cd src/app && git commit -m 'a; b' ; get-content \"$unknown\" | sort ;"
    assert not script.doubt


ROWS_ON = """
import asyncio, importlib, os, pathlib, signal, subprocess, sys
for name in ("fcntl", "termios", "pwd", "pty", "resource", "grp", "simpleeval"):
    sys.modules[name] = None
del os.O_DIRECTORY, os.O_NOFOLLOW, os.geteuid, os.killpg, signal.SIGKILL, signal.SIGHUP
from cordis.loader.plan import plan
from dsh.launch.profiles import Profiles
for row in plan(Profiles(pathlib.Path(sys.argv[1])).rows("headless"), {"platform": "win32"}):
    importlib.import_module(row.module.partition(":")[0])
    print(row.name)
"""


def test_the_rows_for_windows_import_without_posix(home):
    rows = subprocess.check_output([sys.executable, "-c", ROWS_ON, home], text=True).split()
    assert {"tool-bash", "tool-pwsh"} & {*rows} == {"tool-pwsh"}
