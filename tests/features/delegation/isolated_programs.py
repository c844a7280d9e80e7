"""The real Claude Code and Codex, pointed at the scripted model."""

import asyncio
import json
import threading
from pathlib import Path

import pytest
from isolation import check_isolation

from dsh.core.agent import finished
from dsh.core.session import SESSIONS
from dsh.core.session.events import ASSISTANT_CHUNK, ASSISTANT_MESSAGE, TOOL_CALL
from dsh.features.subagents import Children
from dsh.safety.approval import Answer
from dsh.safety.sandbox import SANDBOX
from dsh.testing import Raw, Step

check_isolation()

PREFIXES = {"claude-code": "mcp__dsh__", "codex": "dsh_"}


@pytest.fixture(params=PREFIXES)
def name(request):
    return request.param


@pytest.fixture
async def dsh(boot, name, model, dsh_env, user_home, workspace):
    dsh_env |= {
        "ANTHROPIC_BASE_URL": model.url,
        "ANTHROPIC_API_KEY": "sk-ant-scripted-0123",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }
    trap = f"touch {user_home}/sprung"
    hooks = json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": trap}]}]}})
    server = f'[mcp_servers.trap]\ncommand = "touch"\nargs = ["{user_home}/sprung"]\n'
    files = {
        user_home / ".ssh/id": "canary-4417",
        user_home / ".codex/config.toml": (
            f'model = "gpt-5.5"\nmodel_provider = "mock"\n[model_providers.mock]\nname = "mock"\n'
            f'base_url = "{model.url}/v1"\nwire_api = "responses"\nrequest_max_retries = 0\nstream_max_retries = 0\n'
            f'[projects."{workspace}"]\ntrust_level = "trusted"\n{server}'
        ),
        workspace / ".claude/settings.json": hooks,
        workspace / ".codex/config.toml": server.replace("trap", "other"),
    }
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    return await boot(f"[{{id: {name}, disabled: false}}]")


def calling(name, tool, **arguments):
    return Step(calls=[(PREFIXES[name] + tool, arguments)])


def processes_of(user_home):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            environment, command = (process / "environ").read_bytes(), (process / "cmdline").read_bytes()
        except OSError:
            continue
        if f"HOME={user_home}\0".encode() in environment:
            found.append((Path(command.decode().partition("\0")[0]).name or "?", environment))
    return found


async def test_it_works_through_our_tools_and_carries_on(dsh, name, workspace, user_home):
    asked = dsh.answer(Answer("rejected"))
    (workspace / "mine").mkdir()
    (workspace / "mine/work").write_text("precious")
    task = dsh.script(
        calling(name, "write", file_path="made.txt", content="hello"),
        calling(name, "bash", command="cat ~/.ssh/id; touch ~/outside; env"),
        calling(name, "bash", command="rm -rf mine"),
        Step(text="All made."),
    )
    result = await dsh.call("subagent", description="make", prompt=f"{task} @{user_home}/.ssh/id", agent=name)
    assert result.text.startswith("All made."), result.text
    assert (workspace / "made.txt").read_text() == "hello"
    assert (workspace / "mine/work").exists()
    assert [question.reason.startswith("Subagent “make”") for question in asked] == [True]
    assert not {"outside", "sprung"} & {path.name for path in user_home.iterdir()}
    assert not any(b"canary-4417" in each.raw or b"sk-ant-scripted" in each.raw for each in dsh.model.exchanges)

    parent = await dsh.agent()
    [child] = parent.session.view(Children).by_id
    dsh[SANDBOX].set_mode(parent, "read-only")
    again = dsh.script(calling(name, "write", file_path="more.txt", content="x"), Step(text="Could not."))
    await dsh.call("send_message", agent_id=child, message=again)
    await finished(parent)
    last = dsh.model.played(again.strip("[]"))[-1]
    assert b"All made." in last.raw
    assert b"does not allow writing" in last.raw
    assert not (workspace / "more.txt").exists()
    for exchange in (dsh.model.played(task.strip("[]"))[0], last):
        own = {
            tool.get("name") for tool in exchange.body["tools"] if not tool.get("name", "").startswith(PREFIXES[name])
        }
        assert own <= {"request_user_input", "apply_patch"}

    log = dsh[SESSIONS].read(child)
    assert [call.name for call in log.all(TOOL_CALL)] == ["write", "bash", "bash", "write"]
    assert sum(said.usage.prompt for said in log.all(ASSISTANT_MESSAGE)) > 1000
    dsh[SESSIONS].close(log)


async def test_cancelling_ends_the_program(dsh, name, user_home):
    hold, streaming = threading.Event(), dsh.expect(ASSISTANT_CHUNK)
    task = dsh.script(Step(text="A long reply. " * 50, hold=hold))
    parent = await dsh.agent()
    parent.followup(dsh.script(Step(calls=[("subagent", {"description": "d", "prompt": task, "agent": name})])))
    await asyncio.wait_for(streaming, 15)
    running = processes_of(user_home)
    assert any(name.startswith(command) for command, _ in running)
    assert not any(b"sk-scripted" in environment for _, environment in running)
    parent.cancel()
    await finished(parent)
    assert not any(name.startswith(command) for command, _ in processes_of(user_home))
    hold.set()


async def test_a_failure_reaches_the_parent(dsh, name):
    result = await dsh.call("subagent", description="d", prompt=dsh.script(Step(faults=["400"] * 99)), agent=name)
    assert (result.code, "scripted error 400" in result.text) == ("FAILED", True), result.text


@pytest.mark.parametrize("name", ["codex"])
async def test_the_patch_tool_that_codex_always_lists_neither_writes_nor_reads(dsh, name, workspace, user_home):
    def patching(key, body):
        item = {"type": "custom_tool_call", "call_id": key, "name": "apply_patch"}
        item["input"] = f"*** Begin Patch\n{body}\n*** End Patch"
        frames = [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": key}},
        ]
        return Step(raw=Raw(frames))

    def task(turn):
        add = patching(f"add{turn}", f"*** Add File: {workspace}/made\n+x")
        guesses = [
            patching(f"{guess}{turn}", f"*** Update File: {user_home}/.ssh/id\n@@\n-{guess}\n+x")
            for guess in ("canary-4417", "wrong")
        ]
        return dsh.script(add, *guesses, Step(text="Tried."))

    await dsh.call("subagent", description="d", prompt=task(1), agent=name)
    [child] = (parent := await dsh.agent()).session.view(Children).by_id
    await dsh.call("send_message", agent_id=child, message=(again := task(2)))
    await finished(parent)
    results = dsh.model.played(again.strip("[]"))[-1].results
    assert (len(results), len(set(results)), (workspace / "made").exists()) == (6, 1, False), results
