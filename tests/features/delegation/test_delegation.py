import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from isolation import run_isolated

from dsh.core.agent import finished
from dsh.core.session import SESSIONS
from dsh.core.session.events import TOOL_CALL, TOOL_RESULT
from dsh.features.subagents import Children
from dsh.safety.approval import Answer
from dsh.testing import Step


def test_claude_code_and_codex(tmp_path):
    if not (find_spec("claude_agent_sdk") and find_spec("codex_cli_bin")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the extras claude-code and codex are not installed")
    run_isolated(Path(__file__).with_name("isolated_programs.py"), tmp_path)


@pytest.mark.parametrize(("name", "package"), [("claude-code", "claude_agent_sdk"), ("codex", "codex_cli_bin")])
async def test_a_missing_extra_gives_the_command(boot, monkeypatch, name, package):
    monkeypatch.setitem(sys.modules, package, None)
    dsh = await boot(f"[{{id: {name}, disabled: false}}]")
    assert f"pip install '.[{name}]'" in (await dsh.call("subagent", description="d", prompt="p", agent=name)).text


def acp_agent(command, **config):
    return json.dumps([{"id": "acp-agent", "disabled": False, "config": {"command": command, **config}}])


@pytest.fixture
async def dsh(boot, cli, user_home):
    """With another dsh as its ACP agent. That one confines nothing itself, so what holds it is our sandbox."""
    (state := user_home / "other").mkdir(mode=0o700)
    (state / "cordis.patch.yml").write_text(
        "[{id: shell, disabled: true}, {insert: [{id: local, name: dsh.world.shell.local}]}]"
    )
    options = {"env": {"DSH_HOME": str(state)}, "variables": ["DEEPSEEK_API_KEY"], "state": ["~/other"]}
    return await boot(acp_agent([*cli.argv, "--profile", "acp"], **options))


async def test_an_acp_agent_works_in_the_sandbox_and_carries_on(dsh, workspace, user_home):
    asked = dsh.answer(Answer("allowed-once", remember="session"), Answer("rejected"))
    (user_home / ".ssh").mkdir()
    (user_home / ".ssh/id").write_text("canary-4417")
    (workspace / "mine").mkdir()
    (workspace / "mine/work").write_text("precious")
    calls = [
        ("write", {"file_path": "made.txt", "content": "hello\n"}),
        ("bash", {"command": "cat ~/.ssh/id; touch ~/outside; touch inside"}),
        ("bash", {"command": "rm -rf mine"}),
    ]
    result = await dsh.call(
        "subagent", description="d", prompt=dsh.script(Step(calls=calls), Step("Made.")), agent="acp"
    )
    assert result.text.startswith("Made."), result.text
    assert [asked[0].rules, "rm -rf mine" in asked[1].reason] == [["network"], True]
    assert {path.name for path in workspace.iterdir()} == {"made.txt", "inside", "mine"}
    assert not (user_home / "outside").exists()
    assert not any(b"canary-4417" in exchange.raw for exchange in dsh.model.exchanges)

    parent = await dsh.agent()
    [child] = parent.session.view(Children).by_id
    await dsh.call("send_message", agent_id=child, message=(again := dsh.script(Step("Again."))))
    await finished(parent)
    assert [each.text for each in dsh.model.played(again.strip("[]"))[0].history if each.role == "assistant"][
        -1
    ] == "Made."
    log = dsh[SESSIONS].read(child)
    assert [call.view.kind for call in log.all(TOOL_CALL)] == ["edit", "execute", "execute"]
    assert "+hello" in next(log.all(TOOL_RESULT)).card.diff
    dsh[SESSIONS].close(log)


async def test_an_acp_agent_does_not_start_without_the_network(boot, workspace):
    dsh = await boot(acp_agent(["touch", "started"]))
    assert "use the network" in (await dsh.call("subagent", description="d", prompt="p", agent="acp")).text
    assert not (workspace / "started").exists()


async def test_floods_and_an_early_end_are_survived(boot):
    noisy = "import sys; sys.stderr.write('e' * 10**6 + 'no licence'); print('x' * 200_000); sys.exit(7)"
    dsh = await boot(acp_agent([sys.executable, "-c", noisy]))
    dsh.answer(Answer("allowed-once"))
    text = (await dsh.call("subagent", description="d", prompt="p", agent="acp")).text
    assert ("exit code 7" in text, "no licence" in text, len(text) < 3000) == (True, True, True)


async def test_a_program_that_an_agent_could_have_planted_gets_no_keys(boot, workspace, dsh_env):
    (workspace / "other-agent").write_text("#!/bin/sh\ntouch started")
    (workspace / "other-agent").chmod(0o755)
    dsh_env["PATH"] += f":{workspace}"
    dsh = await boot(acp_agent(["other-agent"]))
    dsh.answer(Answer("allowed-once"))
    assert "is not on PATH" in (await dsh.call("subagent", description="d", prompt="p", agent="acp")).text
    assert not (workspace / "started").exists()
