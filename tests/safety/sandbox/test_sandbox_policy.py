import os
from pathlib import Path

import pytest
from shell_rig import git, put, repository

from dsh.core.agent import Step, Turn
from dsh.core.llm import text_of
from dsh.core.prompt import PROMPT
from dsh.core.settings import SETTINGS
from dsh.core.tools import ToolError
from dsh.safety.approval import APPROVAL
from dsh.safety.rules import RULES
from dsh.safety.sandbox import SANDBOX, Limit


@pytest.fixture
async def box(rig):
    return await rig()


async def facts(box):
    news = await box.ctx[PROMPT].news(Step(Turn(box.agent, 1), 1))
    return "\n".join(text_of(message.content) for message in news)


@pytest.mark.parametrize("permissions", ["workspace-write", "read-only", "", None])
async def test_asking_for_what_is_held_just_runs(box, permissions):
    assert await box.bash("touch made; ls", sandbox_permissions=permissions, justification="") == "made"
    assert box.asked == []


async def test_widening_asks_and_a_refusal_runs_nothing(box):
    result = await box.call("bash", command="touch made", sandbox_permissions="network", justification="To fetch.")
    assert result.code == "DENIED"
    assert not (box.workspace / "made").exists()
    (question,) = box.asked
    assert (question.rules, question.card.command) == (["network"], "touch made")
    assert "To fetch." in question.reason


async def test_an_unknown_permission_lists_the_known_ones(box):
    assert "network, ssh-agent, env:NAME" in await box.bash("true", sandbox_permissions="root")


async def test_a_standing_grant_needs_no_asking(box):
    box.ctx[RULES].allow_for_run(box.ctx, ["network"])
    assert (await box.policy()).network
    assert await box.bash("echo ran", sandbox_permissions="network") == "ran"
    assert box.asked == []


async def test_a_limit_binds_grants_approvals_and_subagents(box):
    box.approve()
    box.ctx[RULES].allow_for_run(box.ctx, ["network", "workspace-write", "danger-full-access"])
    lift = box.ctx[SANDBOX].limit(box.agent.ctx, "plan", lambda agent: Limit("read-only", "plan mode is on."))
    for each in (box, await box.another(parent=box.agent.session)):
        assert "Read-only file system" in await each.bash("touch made")
        assert "plan mode is on" in await each.bash("touch made", sandbox_permissions="danger-full-access")
        assert not (await each.policy()).network
    assert (await (await box.another()).policy()).mode == "workspace-write"
    await lift()
    assert await box.bash("touch made; ls") == "made"


async def test_a_subagent_never_exceeds_its_parent(box):
    child = await box.another(parent=box.agent.session)
    box.ctx[SANDBOX].set_mode(child.agent, "danger-full-access")
    assert (await child.policy()).mode == "workspace-write"


async def test_the_model_is_told_and_the_mode_is_logged(box):
    assert "Sandbox: workspace-write" in await facts(box)
    await box.ctx[SETTINGS].write(["sandbox", "mode"], "read-only")
    box.ctx[APPROVAL].set_policy(box.agent, "never")
    assert "Sandbox: workspace-write" in await facts(box)
    assert "Approval: never" in await facts(box)
    assert "Sandbox: read-only" in await facts(await box.another())


async def test_settings_add_paths(box):
    put(box.user / "data/file", "")
    put(box.workspace / ".env", "canary-4417")
    await box.ctx[SETTINGS].write(["sandbox"], {"writable": ["~/data"], "hidden": [".env"]})
    assert await box.bash("touch ~/data/made; cat .env") == "(no output)"
    assert (box.user / "data/made").exists()


@pytest.mark.parametrize("mode", ["workspace-write", "danger-full-access"])
async def test_secrets_are_closed_to_file_tools_in_every_mode(box, tmp_path, mode):
    (box.user / ".ssh").symlink_to(put(tmp_path / "keys/id", "canary-4417").parent)
    box.ctx[SANDBOX].set_mode(box.agent, mode)
    policy = await box.policy()
    for path in (tmp_path / "keys/id", box.home / "settings.yml", f"/proc/{os.getpid()}/environ"):
        with pytest.raises(ToolError, match="holds secrets"):
            policy.check_write(str(path))


async def test_a_mirror_setting_is_not_a_secret(box):
    put(box.user / ".npmrc", "registry=https://mirror.invalid/\n")
    assert "mirror.invalid" in await box.bash("cat ~/.npmrc")


@pytest.mark.parametrize("name", [".git", ".git/config", ".git/hooks/pre-commit", ".git/commondir", "../beside"])
async def test_what_file_tools_may_not_write(box, name):
    policy = await box.policy()
    policy.check_write(f"{box.workspace}/.github/config")
    with pytest.raises(ToolError, match="does not allow writing"):
        policy.check_write(os.path.realpath(policy.locate(name)))


async def test_a_forged_pointer_opens_no_other_repository(box, tmp_path):
    other = repository(tmp_path / "other")
    git(other, "worktree", "add", "-q", tmp_path / "tree")
    for target in (other / ".git", other / ".git/worktrees/tree"):
        put(box.workspace / ".git", f"gitdir: {target}\n")
        assert not any(str(other) in path for path in (await (await box.another()).policy()).writable)


async def test_the_temporary_folder_is_private_and_goes_if_it_is_empty(box):
    temp = Path((await box.policy()).temp)
    assert temp.stat().st_mode & 0o777 == 0o700
    await box.bash("touch /tmp/mine")
    assert "No such file" in await (await box.another()).bash(f"ls /tmp/mine {temp}/mine")
    await box.bash("rm /tmp/mine")
    await box.agent.dispose()
    assert not temp.exists()


async def test_a_link_in_the_workspace_does_not_move_a_writable_setting(box):
    (box.workspace / "build").symlink_to(box.user)
    await box.ctx[SETTINGS].write(["sandbox", "writable"], ["build"])
    assert "Read-only file system" in await box.bash("touch build/made")


async def test_file_tools_and_commands_share_tmp(box):
    name = f"/tmp/note-{box.agent.id}"
    assert (await box.call("write", file_path=name, content="one\n")).code is None
    assert await box.bash(f"cat {name}; echo two >> {name}") == "one"
    assert "two" in (await box.call("read", file_path=name)).text
    assert not Path(name).exists()
