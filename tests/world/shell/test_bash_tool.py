import asyncio
import os
import re
import shutil
import tracemalloc
from pathlib import Path

import pytest
from shell_rig import LOCAL, LOCK, backends, held, put, repository

import dsh
from dsh.core.session.events import TOOL_RESULT
from dsh.core.tools import TOOLS, TOOLS_PROGRESS
from dsh.safety.sandbox import SANDBOX
from dsh.world.shell import SHELL_CONFINEMENT, Confinement


@pytest.fixture
async def box(rig):
    return await rig(env={"MY_API_KEY": "canary-4417-canary"})


async def test_a_failing_command_is_not_a_tool_error(box):
    result = await box.call("bash", command="echo out; echo err >&2; exit 3")
    assert (result.text, result.code, result.card.exit_code) == ("out\nerr\n[exit code 3]", None, 3)


async def test_a_signal_is_reported_apart(box):
    assert await box.bash("kill -KILL $$") == "[killed by signal 9: Killed]"


async def test_an_ordinary_failure_is_not_blamed_on_the_sandbox(box):
    assert await box.bash("echo a | grep b") == "[exit code 1]"


async def test_each_call_has_a_fresh_shell(box):
    assert await box.bash("cd /; export X=1") == "(no output)"
    assert await box.bash("echo $PWD $X") == str(box.workspace)


@pytest.mark.parametrize("launcher", ["", "setsid"])
async def test_a_child_that_holds_the_pipe_is_named_and_ends_with_the_session(box, launcher):
    output = await box.bash(f"{LOCK} {launcher} sleep 600 & echo early")
    assert output.startswith("early\n[still running")
    assert "sleep 600" in output
    assert held(box.workspace)
    await box.agent.dispose()
    assert not held(box.workspace)


async def test_a_timeout_ends_even_a_stubborn_child(box):
    output = await box.bash(f"{LOCK} echo so far; (trap '' TERM; sleep 600) & wait", timeoutMs=500)
    assert output == "so far\n[timed out after 500 ms, and was stopped with all that it started]"
    assert not held(box.workspace)


async def test_cancelling_keeps_the_output_that_was_shown_live(box):
    live = asyncio.Queue()
    box.ctx.on(TOOLS_PROGRESS, lambda progress: live.put_nowait(progress.text))
    call = asyncio.create_task(box.bash(rf"{LOCK} printf '\e[31mso far\e[0m\n'; sleep 600"))
    assert await live.get() == "so far\n"
    box.agent.cancel()
    await call
    answer = box.agent.session.last(TOOL_RESULT)
    assert answer.code == "ABORTED"
    assert answer.message.content[0].text.startswith("so far\n[interrupted")
    assert not held(box.workspace)


async def test_huge_output_is_bounded_everywhere(box):
    live = []
    box.ctx.on(TOOLS_PROGRESS, lambda progress: live.append(progress.text))
    tracemalloc.start()
    output = await box.bash("echo FIRST; yes row | head -c 300M; echo LAST")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert output.startswith("FIRST\nrow\n")
    assert output.endswith("row\nLAST")
    assert len(output) < 25_000
    assert peak < 30_000_000
    assert all(len(text) <= 8000 for text in live)
    spill = Path(re.search(r" in (\S+) \.\.\.\]", output)[1])
    assert 4_000_000 < spill.stat().st_size < 4_200_000
    assert spill.stat().st_mode & 0o777 == 0o600


async def test_the_saved_output_is_whole_masked_and_within_reach(box):
    put(box.workspace / "key", "canary-4417-canary\n")
    output = await box.bash("seq 20000; cat key; seq 20000")
    spill = re.search(r"all of it is in (\S+)", output)[1]
    assert await box.bash(f"wc -l < {spill}; grep -c canary {spill}") == "40001\n0\n[exit code 1]"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (r"printf 'a\376b\346'; sleep 0.15; printf '\227\245'", "a\ufffdb日"),
        ("LANG=C LC_ALL=C; echo 日本", "日本"),
        (r"printf '\e[32m10%%\r\e[K100%%\e[0m\r\ndone\e]0;title\a\n'", "100%\ndone"),
        (r"printf 'a\0b\0'", "a\nb"),
        (f": {'x' * 200_000}; echo long", "long"),
    ],
    ids=["stray bytes", "other scripts", "progress bar", "null separators", "long command"],
)
async def test_odd_text(box, command, expected):
    assert await box.bash(command) == expected


@pytest.mark.parametrize("source", ["urandom", "zero"])
async def test_binary_output_is_one_line(box, source):
    assert re.fullmatch(r"\[40,000 bytes of binary output.*\]", await box.bash(f"head -c 40000 /dev/{source}"))


async def test_nothing_waits_for_a_person(rig):
    box = await rig(env={"EDITOR": "sleep 600;", "GIT_EDITOR": "sleep 600;", "PAGER": "sleep 600"})
    repository(box.workspace)
    assert "no tag message" in await box.bash("git log; git tag -a v0")
    assert "[exit code 1]" in await box.bash("read x; read x </dev/tty")


async def test_the_launchers_additions_do_not_reach_commands(rig):
    env = {"PYTHONPATH": f"{Path(dsh.__file__).parents[1]}:/mine", "VIRTUAL_ENV": "/my/venv"}
    env |= {"LD_LIBRARY_PATH": "/bundle:/my/lib", "DSH_ORIGINAL_LD_LIBRARY_PATH": "/my/lib"}
    box = await rig(env=env | {"PYTHONHOME": "/bundle", "DSH_ORIGINAL_PYTHONHOME": ""})
    output = await box.bash("echo $PYTHONPATH $VIRTUAL_ENV $LD_LIBRARY_PATH ${PYTHONHOME-unset} ${!DSH_ORIGINAL*}")
    assert output == "/mine /my/venv /my/lib unset"


async def test_missing_directories_are_named(box):
    assert "nowhere is not a directory" in await box.bash("pwd", workdir="nowhere")
    box.workspace.rename(box.workspace.with_name("moved"))
    assert f"the workspace {box.workspace} no longer exists" in await box.bash("pwd")


async def test_a_null_in_the_command_is_refused(box):
    assert "NUL" in await box.bash("echo a\0b")


def broken_bubblewrap(folder):
    put(folder / "bwrap", "#!/bin/sh\necho 'bwrap: no namespaces today' >&2; exit 1\n").chmod(0o755)
    return {"PATH": f"{folder}:{os.environ['PATH']}"}


async def test_a_broken_backend_gives_way_to_the_next(rig, tmp_path):
    box = await rig(env=broken_bubblewrap(tmp_path / "bin"))
    assert "Permission denied" in await box.bash("touch ~/made")
    confinement = box.agent.session.last(SHELL_CONFINEMENT)
    assert (confinement.backend, confinement.passed_over["bubblewrap"]) == ("landlock", "bwrap: no namespaces today")


async def test_with_no_backend_every_command_asks(rig, tmp_path):
    box = await rig(env=broken_bubblewrap(tmp_path / "bin"), patch=backends("bubblewrap"))
    assert (await box.call("bash", command="touch made")).code == "DENIED"
    assert not (box.workspace / "made").exists()
    box.approve()
    assert [await box.bash("echo 1"), await box.bash("echo 2")] == ["1", "2"]
    assert len(box.asked) == 3
    assert "no namespaces today" in box.asked[0].reason
    assert "Installing bubblewrap" in box.asked[0].reason


async def test_a_helper_program_in_the_workspace_is_not_trusted(rig, tmp_path):
    workspace = tmp_path / "project"
    box = await rig(workspace=workspace, env=broken_bubblewrap(workspace / ".venv/bin"))
    await box.bash("true")
    assert box.agent.session.last(SHELL_CONFINEMENT) == Confinement("bubblewrap")


async def test_the_temporary_folder_comes_back_if_it_is_cleaned_away(box):
    await box.bash("true")
    shutil.rmtree((await box.policy()).temp)
    assert await box.bash("echo back > /tmp/x; cat $TMPDIR/x") == "back"


async def test_the_local_shell_is_logged_and_offers_no_sandbox_parameters(rig):
    box = await rig(patch=LOCAL, env={"MY_API_KEY": "canary-4417"})
    assert await box.bash("touch ~/made; echo ${#MY_API_KEY}") == "0"
    assert (box.user / "made").exists()
    assert box.agent.session.last(SHELL_CONFINEMENT) == Confinement("local")
    parameters = box.ctx[TOOLS].offered(box.agent)["bash"].parameters["properties"]
    assert list(parameters) == ["command", "description", "timeoutMs", "workdir", "run_in_background"]
    box.ctx[SANDBOX].set_mode(box.agent, "read-only")
    assert (await box.call("bash", command="true")).code == "SANDBOX_DENIED"


async def test_with_no_backend_a_call_that_asks_anyway_asks_once(rig, tmp_path):
    box = await rig(env=broken_bubblewrap(tmp_path / "bin"), patch=backends("bubblewrap"))
    box.approve()
    await box.call("bash", command="git reset --hard; touch made")
    await box.call("bash", command="true", sandbox_permissions="network")
    assert ["unconfined" in each.reason for each in box.asked] == [True, True]
    assert (box.workspace / "made").exists()


async def test_a_blocked_write_is_explained_when_a_pipe_hides_the_failure(box):
    assert "sandbox_permissions" in await box.bash("touch /usr/made 2>&1 | tail -1")
