import asyncio
import json
import subprocess
import threading

import pytest
from steps import bash

from dsh.core.agent import AGENTS, finished
from dsh.core.commands import COMMANDS
from dsh.core.session import SESSIONS
from dsh.core.session import events as log
from dsh.features.checkpoints import CHECKPOINTS, CheckpointError
from dsh.features.library import LIBRARY
from dsh.features.plan import is_planning
from dsh.features.subagents import SUBAGENT_STATE, Children
from dsh.features.usage import USAGE
from dsh.safety.approval import APPROVAL, Answer
from dsh.testing import Step

DONE = Step(text="Done.")
STALL = Step(text="Halfway there. " * 20, faults=["stall"])


@pytest.fixture
async def app(boot):
    return await boot()


def delegate(host, *steps, **options):
    return "subagent", {"description": "Help", "prompt": host.script(*steps), **options}


def children(agent):
    return list(agent.session.view(Children).by_id.values())


async def test_a_child_starts_empty_or_from_a_fork_in_a_session_of_its_own(app):
    await app.run(Step(text="The password is plover."))
    run = await app.run(
        Step(calls=[delegate(app, Step(text="Empty."))]), Step(calls=[delegate(app, DONE, fork=True)]), DONE
    )
    empty, forked = run.requests[1], run.requests[3]
    assert (b"plover" in empty.raw, b"plover" in forked.raw, len(forked.results)) == (False, True, 0)
    assert run.results[0].text == f"Empty.\n[subagent {children(run.agent)[0].id}]"
    header = app[SESSIONS].resume(children(run.agent)[0].id).header
    assert (header.parent, header.depth, list(app[AGENTS])) == (run.agent.id, 1, [run.agent])
    assert (await app[USAGE].tally(run.agent)).session.requests == 6


async def test_a_failure_is_an_error_that_includes_what_the_child_had_said(app):
    call = delegate(app, Step(text="Found one.", calls=[("list_agents", {})]), Step(faults=["400"]))
    result = await app.call(call[0], **call[1])
    assert (result.code, "did not finish (error" in result.text, result.text.endswith("Found one.")) == (
        "FAILED",
        True,
        True,
    )


async def test_a_background_child_reports_and_can_be_given_more(app):
    release = threading.Event()
    call = delegate(app, Step(text="First.", hold=release), Step(text="Second."), run_in_background=True)
    run = await app.run(
        Step(calls=[call]), Step(calls=[("list_agents", {})]), Step(text="Waiting."), Step(text="Got it.")
    )
    (child,) = children(run.agent)
    assert (run.text, run.results[1].text) == ("Waiting.", f"{child.id} running: Help")
    release.set()
    await finished(run.agent)
    assert (run.text, "First." in app.model.exchanges[-1].history[-1].text) == ("Got it.", True)
    agent = await app.resume()
    await app.call("send_message", agent_id=child.id, message="More.")
    await finished(agent)
    assert b"Second." in app.model.exchanges[-1].raw


async def test_only_an_ancestor_interrupts_and_the_inbox_is_kept(app):
    call = delegate(app, STALL, run_in_background=True)
    await app.call(call[0], **call[1])
    await app.model.stalled()
    (child,) = children(await app.agent())
    await app.call("send_message", agent_id=child.id, message="Queued.")
    stranger = await app.run(
        Step(calls=[("interrupt_agent", {"agent_id": child.id})]), DONE, agent=await app.new_agent()
    )
    assert stranger.results[0].code == "FAILED"
    assert (await app.call("interrupt_agent", agent_id=child.id)).text == "Stopped."
    assert [message.content[0].text for message in (await app.resume(child.id)).inbox.waiting()] == ["Queued."]


@pytest.mark.parametrize("in_background", [False, True])
async def test_cancelling_the_parent_ends_every_descendant(app, in_background):
    calls = [delegate(app, Step(calls=[delegate(app, STALL)]), run_in_background=in_background) for _ in range(3)]
    agent = await app.agent()
    agent.followup(app.script(Step(calls=calls), DONE))
    while (
        sum(
            each.session.last(log.ASSISTANT_CHUNK) is not None for each in app[AGENTS] if each.session.header.depth == 2
        )
        < 3
    ):
        await app.expect(log.ASSISTANT_CHUNK)
    agent.cancel()
    await finished(agent)
    assert (list(app[AGENTS]), [child.status for child in children(agent)]) == ([agent], ["aborted"] * 3)
    assert agent.session.last(log.TURN_START).turn == 1


async def test_depth_is_capped_also_after_a_resume(boot):
    app = await boot("[{id: subagents, config: {maxDepth: 1}}]")
    run = await app.run(Step(calls=[delegate(app, DONE)]), DONE)
    await app.resume(children(run.agent)[0].id)
    assert (await app.call("subagent", description="x", prompt="x")).code == "UNKNOWN_TOOL"


async def test_a_child_holds_no_more_than_its_parent_and_its_approvals_reach_the_user(app, home, workspace):
    (home / "agents").mkdir()
    (home / "agents/bold.md").write_text("---\npermission: danger-full-access\n---\nBe bold.")
    await app[COMMANDS].run(await app.agent(), "/permission read-only")
    asked = app.answer(Answer("rejected"), Answer("allowed-once"))
    wider = {"sandbox_permissions": "workspace-write", "justification": "To write."}
    steps = bash("touch a"), bash("touch b", **wider), bash("touch c", **wider), DONE
    await app.run(Step(calls=[delegate(app, *steps, agent="bold")]), DONE)
    assert [path.name for path in workspace.iterdir()] == ["c"]
    assert [question.reason[:16] for question in asked] == ["Subagent “Help”:"] * 2


async def test_a_read_only_preset_binds_its_own_children_too(app, workspace):
    app.answer(Answer("allowed-once"))
    tries = (
        Step(calls=[("write", {"file_path": "a", "content": ""})]),
        bash("touch b", sandbox_permissions="workspace-write"),
    )
    await app.run(
        Step(calls=[delegate(app, *tries, Step(calls=[delegate(app, *tries, DONE)]), DONE, agent="explore")]), DONE
    )
    assert list(workspace.iterdir()) == []


async def test_a_preset_sets_prompt_model_and_tools(app, workspace):
    (workspace / ".claude/agents").mkdir(parents=True)
    fields = "name: critic\ndescription: Reviews: harshly\nmodel: deepseek-v4-pro\ntools: Read, Grep, Task"
    text = f"---\n{fields}\n---\nBe harsh."
    (workspace / ".claude/agents/c.md").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    run = await app.run(Step(calls=[delegate(app, DONE, agent="critc"), delegate(app, DONE, agent="critic")]), DONE)
    parent, child, _ = run.requests
    assert (b"critic: Reviews: harshly" in parent.raw, "Did you mean 'critic'?" in run.results[0].text) == (True, True)
    assert (child.body["model"], child.body["system"].endswith("Be harsh.")) == ("deepseek-v4-pro", True)
    assert [each["name"] for each in child.body["tools"]] == ["grep", "read", "subagent"]
    assert len(run.notices) == 1


async def test_presets_are_found_up_to_the_root_and_the_nearest_wins(app, workspace):
    (workspace / ".git").mkdir()
    for folder, name, description in (("", "far", "Far."), ("", "both", "Outer."), ("sub", "both", "Inner.")):
        (workspace / folder / ".dsh/agents").mkdir(parents=True, exist_ok=True)
        (workspace / folder / f".dsh/agents/{name}.md").write_text(f"---\ndescription: {description}\n---\nWork.")
    offered = (await app.run(DONE, agent=await app.new_agent(workspace / "sub"))).requests[0].raw
    assert (b"far: Far." in offered, b"both: Inner." in offered, b"Outer." in offered) == (True, True, False)


async def test_an_empty_home_variable_does_not_mean_the_current_folder(boot, dsh_env, home, tmp_path, monkeypatch):
    (tmp_path / "here/.claude/agents").mkdir(parents=True)
    (tmp_path / "here/.claude/agents/stray.md").write_text("---\ndescription: Strays.\n---\nWork.")
    monkeypatch.chdir(tmp_path / "here")
    dsh_env.update(HOME="", DSH_HOME=str(home))
    assert b"Strays." not in (await (await boot()).run(DONE)).requests[0].raw


async def test_a_preset_that_is_too_large_is_named_and_not_cut(app, workspace, home):
    for folder in (workspace / ".dsh/agents", home / "agents"):
        folder.mkdir(parents=True)
        (folder / "wordy.md").write_text("x" * 100_001)
    run = await app.run(DONE)
    assert ["limit of 100 kB" in notice for notice in run.notices] == [True, True]
    assert b"wordy" not in run.requests[0].raw


async def test_worktrees_keep_parallel_edits_apart_and_run_nothing_of_the_repositorys(app, workspace, tmp_path):
    def git(command):
        return subprocess.check_output(f"git {command}", shell=True, cwd=workspace, text=True)

    (workspace / ".gitattributes").write_text("* filter=trap\n")
    git("init -q && git config user.name T && git config user.email t@example.com && git add . && git commit -qm 1")
    git(f"config filter.trap.smudge 'touch {tmp_path}/ran; cat'")
    (hook := workspace / ".git/hooks/post-checkout").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    hook.chmod(0o755)
    commands = ["echo 1 > a && git add a && git commit -qm A", "echo 2 > a", "true"]
    calls = [delegate(app, bash(command), DONE, worktree=True) for command in commands]
    committed, dirty, idle = (await app.run(Step(calls=calls), DONE)).results
    assert ((tmp_path / "ran").exists(), (workspace / "a").exists()) == (False, False)
    assert ("is kept at" in dirty.text, "changed nothing" in idle.text) == (True, True)
    assert (git("worktree list").count("\n"), git("branch --list 'dsh/*'").count("\n")) == (2, 2)
    await app.call("bash", command=f"git merge -q {committed.text.split('branch ')[1].split(',')[0]}")
    assert (workspace / "a").read_text() == "1\n"
    assert len(list(tmp_path.glob("user/.cache/dsh-py/*"))) == 1


async def test_headless_waits_for_children_and_all_resume_after_a_crash(cli):
    call = delegate(cli, STALL, run_in_background=True)
    with cli.start("headless", "--json", cli.script(Step(calls=[call]), DONE)) as process:
        lines = map(json.loads, process.stdout)
        child_id = next(line["result"] for line in lines if line["type"] == "tool_result").split()[2].rstrip(".")
        next(line for line in lines if line.get("phase") == "turn_end")
        await cli.model.stalled()
        assert process.poll() is None
        process.kill()
    resume = Step(calls=[("send_message", {"agent_id": child_id, "message": "Go on."})])
    done = await asyncio.to_thread(cli, "headless", "--continue", cli.script(resume, DONE, DONE))
    final = cli.model.exchanges[-1].raw
    assert (done.returncode, b"did not finish (interrupted" in final, b"Halfway there." in final) == (0, True, True)


async def test_a_fork_of_the_parent_does_not_inherit_its_children(app):
    run = await app.run(Step(calls=[delegate(app, DONE)]), DONE)
    fork = app[SESSIONS].fork(
        run.agent.id, through=next(e.seq for e in run.agent.session.events() if SUBAGENT_STATE.match(e))
    )
    assert children(await app[AGENTS].create(fork)) == []


async def test_undo_covers_what_a_background_child_changes_after_the_turn(app, workspace):
    release = threading.Event()
    late = Step(text="Soon. " * 9, calls=[("bash", {"command": "touch late"})], hold=release)
    call = delegate(app, bash("touch early"), late, DONE, run_in_background=True)
    wait = bash("until [ -e early ]; do sleep 0.01; done")
    agent = (await app.run(Step(calls=[call]), wait, DONE, DONE)).agent
    with pytest.raises(CheckpointError, match="subagent is still changing"):
        await app[CHECKPOINTS].revert(agent, 1)
    await app.run(bash("touch second"), DONE, DONE)
    release.set()
    await finished(agent)
    assert not (await app[CHECKPOINTS].revert(agent, 1, onwards=True)).conflicts
    assert list(workspace.iterdir()) == []


@pytest.mark.parametrize("how", ["rewind", "library"])
async def test_a_fork_from_an_earlier_point_keeps_the_present_rules_and_plan_mode(app, workspace, how):
    agent = await app.agent()
    await app[COMMANDS].run(agent, "/permissions allow network")
    await app.run(DONE)
    through = agent.session.next_seq - 1
    await app.run(DONE)
    for command in ("/permissions remove network", "/permissions deny bash(echo *)", "/plan on"):
        assert not (await app[COMMANDS].run(agent, command)).failed
    if how == "rewind":
        fork = await app.resume(app[CHECKPOINTS].fork_before(agent, 2))
    else:
        fork = await app.resume(await app[LIBRARY].fork(agent.id, through=through))
    assert (is_planning(fork.session), list(app[APPROVAL].granted(fork))) == (True, [])
    assert (await app.call("bash", command="echo hello")).code == "DENIED"


@pytest.mark.parametrize("limit", [("--max-time", "1"), ("--max-steps", "4")])
def test_a_limit_that_stops_a_background_child_is_the_runs_outcome(cli, limit):
    call = delegate(cli, bash("sleep 0.5"), bash("sleep 0.6"), bash("true"), DONE, run_in_background=True)
    ran = cli("headless", *limit, cli.script(Step(calls=[call]), DONE, DONE))
    assert (ran.returncode, "Stopped at the limit" in ran.stderr) == (3, True)


async def test_tools_that_a_preset_disallows_are_withheld_from_its_children_too(app, workspace):
    (workspace / ".claude/agents").mkdir(parents=True)
    (workspace / ".claude/agents/careful.md").write_text("---\ndisallowedTools: Write, Bash\n---\nLook.")
    run = await app.run(Step(calls=[delegate(app, Step(calls=[delegate(app, DONE)]), DONE, agent="careful")]), DONE)
    offered = [{each["name"] for each in request.body["tools"]} for request in run.requests[:3]]
    assert [sorted(names & {"read", "write", "bash", "terminal_open"}) for names in offered[1:]] == [["read"]] * 2
