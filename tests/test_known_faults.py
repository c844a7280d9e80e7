"""Faults that users of coding agents have met, where no test of one part covers the whole of it."""

import json
import os
import re
import subprocess

import pytest
from file_support import put, reply
from long_session import start, work
from mcp_rig import declare, mock, offered

from dsh.core.commands import COMMANDS
from dsh.core.llm.wire.transport import Config as TransportConfig
from dsh.core.session import SessionError
from dsh.core.session.events import TOOL_CALL, TOOL_RESULT
from dsh.core.tools import TOOLS_PROGRESS
from dsh.features.compaction import COMPACTION_START
from dsh.testing import Step
from dsh.testing.fixtures import require
from dsh.testing.model import Raw

DONE = Step(text="Done.")


def chunk(text, finish=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": finish}]}


async def test_a_gateway_gets_the_system_role_and_reasoning_after_a_resume_and_a_switch(boot):
    dsh = await start(boot, format="chat")
    await dsh.run(*work(1), DONE)
    agent = await dsh.resume()
    for model in ("mock/other", "mock/m"):
        await dsh[COMMANDS].run(agent, f"/model {model}")
        (request,) = (await dsh.run(DONE)).requests
        assert (request.refusal, request.body["messages"][0]["role"]) == (None, "system")
    assert [message.reasoning for message in request.history if message.calls] == ["Next."]


async def test_a_stream_of_keep_alives_can_be_cancelled(boot, model):
    dsh = await start(boot, format="chat")
    agent = await dsh.agent()
    agent.followup(dsh.script(Step(raw=Raw([chunk("Half")], then="comments"))))
    await model.stalled()
    agent.cancel()
    assert (await agent.idle()).kind == "aborted"
    await model.hung_up()


async def test_a_write_that_the_output_limit_cut_writes_nothing_and_the_model_is_told_what_to_do(boot, workspace):
    cut = Step(calls=[("write", '{"file_path":"a.py","content":"def f(')], truncated=True)
    run = await (await boot()).run(cut, DONE)
    assert (run.text, list(workspace.iterdir())) == ("Done.", [])
    assert "pieces" in run.requests[-1].results[0]


async def test_one_word_without_end_is_stopped_and_the_session_goes_on(boot):
    dsh = await boot()
    assert (await dsh.run(Step(text="again " * 4000, piece=200))).reason.cause == "limit"
    await dsh.resume()
    assert (await dsh.run(DONE)).text == "Done."


async def test_a_turn_that_an_error_closed_between_calls_leaves_none_unanswered(boot, workspace, monkeypatch):
    dsh = await boot()
    session = (await dsh.agent()).session
    append = session.append

    def fail_at_the_second(kind, data):
        if kind is TOOL_CALL and len(begun := [*session.all(TOOL_CALL), data]) == 2:
            monkeypatch.undo()
            raise SessionError(f"no room for {begun[-1].name}")
        return append(kind, data)

    monkeypatch.setattr(session, "append", fail_at_the_second)
    await dsh.run(Step(calls=[("bash", {"command": f"echo {n} >> ran"}) for n in "123"]), DONE)
    before = (workspace / "ran").read_text()
    run = await dsh.run(DONE, prompt="go on")
    assert (run.text, len(run.requests[0].results), len(list(session.all(TOOL_RESULT)))) == ("Done.", 3, 3)
    assert (workspace / "ran").read_text() == before
    assert before.startswith("1\n")
    assert "2" not in before


async def test_half_a_surrogate_pair_and_a_stray_byte_in_a_name_poison_nothing(boot, workspace):
    file = put(workspace / "a", "kept")
    put(workspace / os.fsdecode(b"odd\xfe"), "")
    dsh = await boot()
    write = ("write", r'{"file_path": "a", "content": "k\ud83e"}')
    *_, found = await reply(dsh, ("read", {"file_path": "a"}), write, ("glob", {"pattern": "odd*"}))
    assert (file.read_text(), found.text) == ("k\ufffd", "odd\\xfe")
    await dsh.resume()
    assert (await dsh.run(DONE)).text == "Done."


def test_unicode_line_separators_split_neither_an_event_nor_a_frame(cli, home):
    (home / "settings.yml").write_text("providers: {deepseek-official: {format: chat}}")
    text = "x\u2028y\u0085z"
    task = cli.script(Step(raw=Raw([f"data: {json.dumps(chunk(text, 'stop'), ensure_ascii=False)}\n\n"])))
    prompt = {"sessionId": "s", "contentBlocks": [{"type": "text", "text": f"{task} {text}"}]}
    with cli.start("sdk", stdin=subprocess.PIPE) as process:
        for frame in ({"id": 1, "method": "initialize"}, {"id": 2, "method": "session/prompt", "params": prompt}):
            print(json.dumps(frame, ensure_ascii=False), file=process.stdin, flush=True)
            next(line for line in process.stdout if json.loads(line).get("id") == frame["id"])
        answer = next(line for line in process.stdout if '"assistant/message"' in line)
        process.communicate()
    assert cli.model.exchanges[0].history[-1].text.endswith(text)
    assert r"x\u2028y\u0085z" in answer


async def test_instructions_that_fill_the_window_are_named_and_nothing_loops(boot, workspace):
    (workspace / "AGENTS.md").write_text("".join(f"Rule {n:04}.\n" for n in range(1020)))
    run = await (await start(boot, window=3000)).run(*work(3), DONE)
    assert (run.reason.cause, len(run.requests) <= 2, len(run.logged(COMPACTION_START)) <= 2) == ("overflow", 1, 1)
    assert "It holds: instructions" in run.notices[-1]


async def test_a_summary_that_misses_the_correction_does_not_bring_the_old_task_back(boot, workspace):
    (workspace / "AGENTS.md").write_text("Always use tabs.")
    dsh = await start(boot)
    await dsh.call("todo_write", todos=[{"content": "Rename it", "status": "in_progress"}])
    await dsh.run(*work(3, 2000), DONE, prompt="rename to alpha")
    dsh.model.summaries.append(Step(text="They want the name alpha."))
    run = await dsh.run(*work(6, 2000, "m"), Step(text="Done.", faults=["overflow"]), prompt="no, use beta")
    said = "\n".join(message.text for message in run.requests[-1].history)
    assert all(part in said for part in ("the name alpha", "no, use beta", "Always use tabs.", "[>] Rename it"))
    assert "rename to alpha" not in said


async def test_a_flood_reaches_the_interface_in_few_updates(boot):
    dsh, updates = await boot(), []
    dsh.ctx.on(TOOLS_PROGRESS, updates.append)
    await dsh.call("bash", command="for n in $(seq 20000); do echo $n; done; sleep 0.3")
    assert 0 < len(updates) < 300


async def test_other_scripts_reach_a_terminal_in_the_c_locale(boot, dsh_env):
    dsh_env |= {"LANG": "C", "LC_ALL": "C"}
    dsh = await boot()
    await dsh.call("terminal_open")
    assert "\n<日本>\n" in (await dsh.call("terminal_send", id="term-1", text="printf '<%s>\\n' 日本")).text


async def test_a_command_that_names_no_timeout_gets_the_default(boot):
    dsh = await boot("- {id: tool-bash, config: {timeoutMs: 200}}")
    assert "timed out after 200 ms" in (await dsh.call("bash", command="sleep 600")).text


async def test_bash_is_found_on_the_path(boot, dsh_env, user_home):
    put(user_home / "bin/bash", f'#!/bin/sh\necho mine\nexec {require("bash")} "$@"\n').chmod(0o755)
    dsh_env["PATH"] = f"{user_home}/bin:{dsh_env['PATH']}"
    assert (await (await boot()).call("bash", command="echo ran")).text == "mine\nran"


async def test_a_command_that_sounds_like_the_sandbox_is_not_taken_for_it(boot):
    result = await (await boot()).call("bash", command="echo 'bwrap: setting up uid map failed' >&2; exit 1")
    assert (result.code, result.text) == (None, "bwrap: setting up uid map failed\n[exit code 1]")


def test_headless_starts_no_server_of_a_project_and_denies_a_subagents_request_at_once(cli, workspace):
    declare(workspace / ".mcp.json", m={"command": "touch", "args": ["started"]})
    wider = {"command": "touch made", "sandbox_permissions": "network", "justification": "Why."}
    child = cli.script(Step(calls=[("bash", wider)]), DONE)
    done = cli("headless", cli.script(Step(calls=[("subagent", {"description": "d", "prompt": child})]), DONE))
    assert (done.returncode, [path.name for path in workspace.iterdir()]) == (3, [".mcp.json"])
    assert all(part in done.stderr for part in ("dsh trust", "--allow network"))


async def test_unusual_tools_keep_their_names_from_one_run_to_the_next(boot, home):
    declare(home / "mcp.json", m=mock("odd"))
    names = []
    for _ in range(2):
        await (dsh := await boot()).run(DONE)
        names.append(await offered(dsh))
    assert (names[0], len(set(names[0]))) == (names[1], 5)


def test_headless_shows_each_wait_with_the_providers_words(cli):
    busy = Raw(status=503, headers={"retry-after": "0.6"}, body={"error": {"message": "Back soon"}})
    done = cli("headless", cli.script(Step(text="Done.", faults=[busy])))
    assert (done.returncode, "Back soon. Trying again in 0.6 s." in done.stderr) == (0, True)
    assert (TransportConfig().silence_ms, TransportConfig().idle_ms) == (90_000, 600_000)


@pytest.mark.parametrize(
    ("patch", "complaint"),
    [
        ("- id: tool-bash\n  config:\n    timeoutMss: 5", "p.yml:3: .*Did you mean 'timeoutMs'"),
        ("\n- id: sandbx\n  disabled: true", "p.yml:2: .*Did you mean 'sandbox'"),
    ],
)
def test_a_misspelling_stops_the_command(cli, tmp_path, patch, complaint):
    done = cli("headless", "--patch", put(tmp_path / "p.yml", patch), "x")
    assert (done.returncode, bool(re.search(complaint, done.stderr))) == (2, True), done.stderr
