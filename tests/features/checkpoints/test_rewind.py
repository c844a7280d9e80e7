import asyncio
import os
import random
import shutil
import subprocess
import threading

import pytest
from file_support import put
from steps import bash

from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.session import SESSIONS
from dsh.core.session.events import TOOL_RESULT
from dsh.core.tools import TOOLS, tool
from dsh.features.checkpoints import CHECKPOINT_OPENED, CHECKPOINTS, CheckpointError
from dsh.safety.approval import Answer
from dsh.safety.sandbox import SANDBOX
from dsh.testing.model import Step


async def turn(dsh, command, prompt=""):
    dsh.answer(Answer("allowed-once"))
    run = await dsh.run(bash(command), Step(text="Done."), prompt=prompt)
    assert run.results[0].card.exit_code == 0, run.results[0].text
    return run


async def say(dsh, line):
    return await dsh[COMMANDS].run(await dsh.agent(), line)


async def do(dsh, line):
    """Run a command, and accept its preview."""
    preview = await say(dsh, line)
    assert preview.confirm, preview.text
    done = await say(dsh, preview.confirm)
    assert not done.failed, done.text
    return done


async def changed(dsh, number=None):
    return {file.path: file.kind for file in (await dsh[CHECKPOINTS].changes(await dsh.agent(), number)).files}


def state(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path)
        if path.is_symlink()
        else (path.read_bytes(), path.stat().st_mode)
        for path in folder.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def git(folder, *arguments):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    env = {"PATH": os.environ["PATH"], "HOME": "/nonexistent"}
    return subprocess.run(["git", *identity, *arguments], cwd=folder, env=env, check=True, capture_output=True).stdout


def limits(config):
    return f"- id: checkpoints\n  config: {config}"


async def test_undo_and_redo_are_exact_for_every_kind_of_change(boot, workspace):
    put(workspace / "crlf.txt", b"\xef\xbb\xbfa\r\nb\n$Id$\n")
    put(workspace / ".gitattributes", "* text eol=crlf ident\n*.u16 working-tree-encoding=UTF-16\n")
    for name in ("x.u16", "gone/deep/file", "becomes-folder", "becomes-file/a", "linked/a", "日本\n*.txt", "-n"):
        put(workspace / name, name)
    put(workspace / os.fsdecode(b"odd\xfe"), b"\0\1")
    put(workspace / "private", "1").chmod(0o600)
    put(workspace / "run.sh", "true").chmod(0o755)
    (workspace / "link").symlink_to("run.sh")
    before, dsh = state(workspace), await boot()
    await turn(
        dsh,
        'for f in crlf.txt x.u16 private odd* 日本*; do echo more >> "$f"; done; chmod -x run.sh; ln -sf private link; '
        "rm -r gone becomes-* linked ./-n; mkdir -p becomes-folder new/er; "
        "touch becomes-folder/a becomes-file new/er/f; ln -s new linked",
    )
    after = state(workspace)

    preview = await say(dsh, "/undo")
    assert (preview.confirm, state(workspace)) == ("/undo 1 --yes", after)
    await say(dsh, preview.confirm)
    assert state(workspace) == before
    assert not (workspace / "new").exists()
    assert await changed(dsh) == {}
    await do(dsh, "/redo")
    assert state(workspace) == after


async def test_a_turn_that_only_reads_takes_no_checkpoint(boot, workspace, home):
    put(workspace / "a", "1")
    dsh = await boot()
    await dsh.call("read", file_path="a")
    assert not (home / "checkpoints").exists()
    assert "nothing to undo" in (await say(dsh, "/undo")).text


async def test_diffs_of_a_turn_and_of_the_session_survive_a_restart_and_are_masked(boot, workspace, dsh_env):
    key = dsh_env["DEEPSEEK_API_KEY"]
    put(workspace / "a", f"{key}\none\n")
    dsh = await boot()
    await turn(dsh, "echo two >> a")
    put(workspace / "mine", "the user's")
    await turn(dsh, "echo three >> a; echo new > b")
    session_id = (await dsh.agent()).id
    await boot.stop()
    dsh = await boot()
    agent = await dsh.resume(session_id)

    assert await changed(dsh) == {"a": "modified", "b": "added"}
    assert await changed(dsh, 1) == {"a": "modified"}
    assert (await say(dsh, "/diff")).cards[0].diff.endswith(" one\n+two\n+three\n")
    assert [card.diff for card in (await say(dsh, "/diff last ./b")).cards] == ["@@ -0,0 +1,1 @@\n+new\n"]
    [card] = (await dsh[CHECKPOINTS].changes(agent, 1, diffs=["a"])).diffs
    assert key not in card.diff
    assert "masked secret" in card.diff


async def test_undo_steps_back_turn_by_turn_and_the_model_is_told(boot, workspace):
    dsh = await boot()
    for command in ("echo 1 > a", "true", "echo 2 > a", "echo 3 > a"):
        await turn(dsh, command)
    for expected in ("2\n", "1\n"):
        await do(dsh, "/undo")
        assert (workspace / "a").read_text() == expected
    await do(dsh, "/redo")
    assert (workspace / "a").read_text() == "2\n"
    run = await dsh.run(Step(text="I see."))
    assert b"restored these files from a checkpoint" in run.requests[0].raw


async def test_a_file_that_the_user_changed_needs_force_and_even_that_can_be_undone(boot, workspace):
    dsh = await boot()
    await turn(dsh, "echo 1 | tee a b c")
    put(workspace / "b", "mine, between the turns\n")
    await turn(dsh, "echo 2 | tee -a a b c")
    preview = await say(dsh, "/rewind 1 files")
    put(workspace / "c", "mine, after the preview\n")
    done = await say(dsh, preview.confirm)
    assert sorted(state(workspace)) == ["b", "c"]
    assert "left alone:\n  b\n  c\nTo overwrite them too: /rewind 1 files --force" in done.text
    mine = state(workspace)
    await do(dsh, "/rewind 1 files --force")
    assert state(workspace) == {}
    await do(dsh, "/redo")
    assert state(workspace) == mine


async def test_one_file_can_be_reverted(boot, workspace):
    dsh = await boot()
    await turn(dsh, "touch 'a b' c")
    await turn(dsh, "touch d")
    await do(dsh, "/undo 'a b'")
    assert sorted(state(workspace)) == ["c", "d"]
    await dsh[CHECKPOINTS].revert(await dsh.agent(), 1, onwards=True, paths=["d"])
    assert sorted(state(workspace)) == ["c"]


async def test_rewinding_both_forks_the_conversation_and_offers_the_prompt_again(boot, workspace):
    dsh = await boot()
    original = await dsh.agent()
    await turn(dsh, "echo 1 > a", "first wish")
    await turn(dsh, "echo 2 > a; touch b", "second wish")
    await say(dsh, "/permission read-only")
    assert [row[:2] for row in (await say(dsh, "/rewind")).cards[0].rows] == [["1", "changed"], ["2", "changed"]]
    done = await do(dsh, "/rewind 2")
    assert done.draft.endswith("second wish")
    assert {name: data for name, (data, _) in state(workspace).items()} == {"a": b"1\n"}

    fork = await dsh.resume(done.switch_to)
    assert (fork.session.header.forked_from, fork.inbox.waiting()) == (original.id, [])
    assert dsh[SANDBOX].mode(fork) == "read-only"
    sent = (await dsh.run(Step(text="Hello."))).requests[0].raw
    assert b"first wish" in sent
    assert b"second wish" not in sent
    assert await changed(dsh) == {"a": "added"}
    await do(dsh, "/redo")
    assert sorted(state(workspace)) == ["a", "b"]


async def test_rewinding_the_conversation_alone_leaves_files_and_warns_the_model(boot, workspace):
    dsh = await boot()
    await turn(dsh, "touch a")
    await dsh.resume((await do(dsh, "/rewind 1 conversation")).switch_to)
    assert (workspace / "a").exists()
    assert b"Files may hold later changes" in (await dsh.run(Step(text="Hello."))).requests[0].raw


async def test_what_was_not_covered_is_named_and_never_deleted(boot, workspace):
    put(workspace / ".gitignore", ".env\nout/\n")
    for name, size in {".env": 1, "out/x": 1, "shrinks": 2000, "grows": 1}.items():
        put(workspace / name, "x" * size)
    dsh = await boot(limits("{ maxFileMb: 0.001 }"))
    await turn(dsh, "rm .gitignore; echo small > shrinks; seq 1000 >> grows")
    assert await changed(dsh) == {".gitignore": "deleted", "grows": "modified"}
    assert "Not covered (too large): grows" in (await say(dsh, "/diff")).text
    assert "grows: it is now too large" in (await do(dsh, "/undo --force")).text
    assert sorted(state(workspace)) == [".env", ".gitignore", "grows", "out/x", "shrinks"]
    (workspace / "grows").unlink()
    await do(dsh, "/undo 1")
    assert (workspace / "grows").read_text() == "x"


async def test_a_restore_replaces_nothing_that_is_in_its_way(boot, workspace, tmp_path):
    put(workspace / ".gitignore", "*.log\n")
    put(workspace / "thing", "1")
    put(workspace / "folder/a", "1")
    dsh = await boot()
    await turn(dsh, "rm -r thing folder")
    put(workspace / "thing/notes.log", "mine")
    (tmp_path / "elsewhere").mkdir()
    (workspace / "folder").symlink_to(tmp_path / "elsewhere")
    assert "Not covered (ignored): thing/notes.log" in (await say(dsh, "/undo")).text
    assert (await do(dsh, "/undo --force")).text.count("something else is in its place") == 2
    assert (workspace / "thing/notes.log").read_text() == "mine"
    assert state(tmp_path / "elsewhere") == {}


async def test_repositories_are_untouched_and_nothing_that_they_configure_runs(boot, workspace, user_home, dsh_env):
    trap = put(user_home / "trap", f"#!/bin/sh\ntouch {user_home}/ran\ncat\n")
    trap.chmod(0o755)
    for folder in (workspace, workspace / "nested", workspace / "nested/deeper"):
        put(folder / "a", "1\n")
        put(folder / ".gitattributes", "* filter=trap diff=trap\n")
        git(folder, "init")
        git(folder, "add", "a")
    git(workspace, "commit", "-m", "first")
    config = f'[core]\nfsmonitor={trap}\n[filter "trap"]\nclean={trap}\nsmudge={trap}\n[diff "trap"]\ntextconv={trap}\n'
    for path in (user_home / ".gitconfig", *workspace.rglob(".git/config")):
        with path.open("a") as file:
            file.write(config)
    (workspace / "bin").mkdir()
    shutil.copy(trap, workspace / "bin/git")
    dsh_env |= {"PATH": f"{workspace}/bin:{dsh_env['PATH']}", "GIT_INDEX_FILE": str(workspace / ".git/index")}
    before, dsh = state(workspace), await boot()

    await turn(dsh, "echo 2 | tee a nested/a nested/deeper/a")
    assert list(await changed(dsh)) == ["a", "nested/a", "nested/deeper/a"]
    await do(dsh, "/undo")
    assert state(workspace) == before
    assert not (user_home / "ran").exists()


async def test_a_file_that_becomes_a_repository_is_followed(boot, workspace):
    put(workspace / "x", "1")
    dsh = await boot()
    await turn(dsh, "rm x; git init -q x; cd x; touch a; git add a; git -c user.name=t -c user.email=t@t commit -qm a")
    assert await changed(dsh) == {"x": "deleted", "x/a": "added"}


async def test_secrets_are_never_stored_and_the_store_is_out_of_reach(boot, workspace, dsh_env):
    dsh_env["DSH_HOME"] = str(workspace / "state")
    put(workspace / "vault/key", "canary-4417")
    put(workspace / "token", "canary-4418")
    put(workspace / ".gitignore", "!vault\n!state\n")
    dsh = await boot(settings="sandbox: { hidden: [vault, token] }")
    await turn(dsh, "touch a")
    [store] = (workspace / "state/checkpoints").iterdir()
    assert b"canary" not in git(store, "cat-file", "--batch-all-objects", "--batch")
    assert await changed(dsh) == {"a": "added"}
    assert (await dsh.call("bash", command=f"cat {store}/HEAD || touch {store}/x")).card.exit_code != 0


@pytest.mark.parametrize(("config", "reason"), [("{ maxFiles: 2 }", "than 2 files"), ("{ maxNewMb: 0.001 }", "MB")])
async def test_a_huge_workspace_gets_one_notice_and_the_work_goes_on(boot, workspace, config, reason):
    for name in "abc":
        put(workspace / name, name * 500)
    dsh = await boot(limits(config))
    [notice] = (await turn(dsh, "touch d")).notices
    assert reason in notice
    assert (await turn(dsh, "touch e")).notices == []


async def test_the_home_folder_as_workspace_is_said_not_to_be_covered(boot, user_home):
    dsh = await boot()
    run = await dsh.run(bash("true"), Step(text="Done."), agent=await dsh.new_agent(user_home))
    assert any("home folder is not covered" in notice for notice in run.notices)


async def test_after_a_crash_the_turn_can_be_undone_but_only_when_asked_twice(boot, cli, workspace):
    hold = threading.Event()
    with cli.start("headless", cli.script(bash("touch made"), Step(text="Never finished.", hold=hold))) as process:
        session_id = process.stderr.readline().split()[1]
        assert "touch made" in process.stderr.readline()
        process.kill()
    hold.set()
    dsh = await boot()
    await dsh.resume(session_id)
    assert await changed(dsh, 1) == {"made": "added"}
    assert "may hold changes of yours" in (await say(dsh, "/undo --yes")).text
    assert (workspace / "made").exists()
    await do(dsh, "/undo --force")
    assert not (workspace / "made").exists()


async def test_a_running_turn_shows_its_changes_and_a_stopped_one_can_be_undone(boot, workspace):
    dsh, hold = await boot(), threading.Event()
    agent, answered = await dsh.agent(), dsh.expect(TOOL_RESULT)
    agent.followup(dsh.script(bash("touch a"), Step(text="Never finished.", hold=hold)))
    await answered
    assert await changed(dsh, 1) == {"a": "added"}
    with pytest.raises(CheckpointError, match="during a turn"):
        await dsh[CHECKPOINTS].revert(agent, 1)
    agent.cancel()
    await agent.idle()
    hold.set()
    await do(dsh, "/undo")
    assert state(workspace) == {}


async def test_a_subagents_changes_belong_to_the_turn_that_waits_for_it(boot, workspace):
    dsh = await boot()
    child = await dsh[AGENTS].create(dsh[SESSIONS].create(str(workspace), parent=(await dsh.agent()).session))

    @tool(read_only=True)
    async def delegate() -> str:
        """Have another agent do it."""
        return (await dsh.run(bash("touch a"), Step(text="Done."), agent=child)).text

    dsh[TOOLS].register(dsh.ctx, delegate)
    await dsh.call("delegate")
    assert await changed(dsh, 1) == {"a": "added"}
    assert not child.session.last(CHECKPOINT_OPENED)


async def test_separate_programs_share_a_store_and_a_damaged_index_is_rebuilt(boot, workspace, home):
    programs = [await boot() for _ in range(3)]
    runs = await asyncio.gather(*(turn(dsh, f"touch {number}") for number, dsh in enumerate(programs)))
    assert [run.notices for run in runs] == [[], [], []]
    [index] = home.glob("checkpoints/*/index-*")
    index.write_bytes(b"damaged")
    await turn(programs[0], "touch later")
    assert await changed(programs[0], 2) == {"later": "added"}


async def test_the_store_stays_bounded_and_says_what_it_has_dropped(boot, workspace, home):
    unused = put(home / "checkpoints/old-project/HEAD", "").parent
    os.utime(unused, (0, 0))
    dsh, noise = await boot(limits("{ maxStoreMb: 0.5 }")), random.Random(1)

    @tool
    def scramble() -> str:
        """Replace a file."""
        return str(put(workspace / "data", noise.randbytes(200_000)))

    dsh[TOOLS].register(dsh.ctx, scramble)
    for _ in range(12):
        previous = state(workspace)
        await dsh.call("scramble")
    assert sum(len(data) for data, _ in state(home / "checkpoints").values()) < 1_500_000
    assert not unused.exists()
    assert "no longer kept" in (await say(dsh, "/rewind 1 files")).text
    assert "No longer kept for this folder: turn 1, 2" in (await say(dsh, "/diff")).text
    await do(dsh, "/undo")
    assert state(workspace) == previous


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("/undo 9", "no turn 9"),
        ("/undo --yse", "no option --yse"),
        ("/undo 1 ../x", "no checkpoint has a change to ../x"),
        ("/rewind 1 everything", "Use: /rewind"),
        ("/diff 'a", "quote"),
        ("/redo", "nothing to redo"),
    ],
)
async def test_mistakes_are_explained(boot, line, message):
    dsh = await boot()
    await turn(dsh, "touch a")
    said = await say(dsh, line)
    assert said.failed
    assert message in said.text
