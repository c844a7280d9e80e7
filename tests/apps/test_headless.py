import asyncio
import json
import os
import pty
import signal
import subprocess
from itertools import pairwise

import pytest

from dsh.core.llm import LLM, Request
from dsh.core.session import SESSIONS
from dsh.core.session import events as log
from dsh.core.session.surface import Surface
from dsh.testing import Step
from dsh.testing.fixtures import require

DONE = Step(text="Done.")
TEST = ("bash", {"command": "sh test.sh && git commit -qam Fix"})
FIX = [
    Step(reasoning="Look first.", calls=[("read", {"file_path": "add.sh"}), ("grep", {"pattern": "40"})]),
    Step(text="The sign.", calls=[("edit", {"file_path": "add.sh", "old_string": "40 - 2", "new_string": "40 + 2"})]),
    Step(reasoning="Now test.", calls=[TEST]),
    Step(text="Fixed the sum."),
]


def git(folder, *arguments):
    return subprocess.check_output([require("git"), "-C", folder, *arguments], text=True)


@pytest.fixture
def repository(workspace):
    (workspace / "add.sh").write_text("echo $((40 - 2))\n")
    (workspace / "test.sh").write_text('[ "$(sh add.sh)" = 42 ]\n')
    for command in ("init -q", "config user.name T", "config user.email t@example.com", "add .", "commit -qm Start"):
        git(workspace, *command.split())
    return workspace


@pytest.fixture(params=["messages", "chat", "responses"])
def wire_format(request, home):
    (home / "settings.yml").write_text(f"providers: {{deepseek-official: {{format: {request.param}}}}}")
    return request.param


def events(done):
    return [json.loads(line) for line in done.stdout.split("\n") if line]


def test_it_fixes_a_bug_and_a_later_run_resumes(cli, repository, wire_format):
    done = cli("headless", cli.script(*FIX))
    assert (done.returncode, done.stdout) == (0, "Fixed the sum.\n"), done.stderr
    assert "✓ edit add.sh" in done.stderr
    assert git(repository, "log", "--format=%s") == "Fix\nStart\n"
    assert wire_format in cli.model.exchanges[0].path

    again = cli("headless", "--session-id", done.stderr.split()[1], cli.script(Step(text="Still here.")))
    assert (again.stdout, len(cli.model.exchanges[-1].results)) == ("Still here.\n", 4)


async def test_every_request_is_rebuilt_from_the_log_and_extends_the_one_before(cli, boot, repository, wire_format):
    session_id = events(cli("headless", "--json", cli.script(*FIX)))[0]["sessionId"]
    cli("headless", "--continue", "--permission", "read-only", cli.script(FIX[0], DONE))
    sent = [exchange.raw for exchange in cli.model.exchanges]
    assert len(sent) == 6
    for before, after in pairwise(sent):
        assert after.startswith(before.rpartition(b"]")[0])  # All but the end of the list, and the output limit.

    app = await boot()
    session, surface, header = app[SESSIONS].read(session_id), Surface(), None
    for event in session.events():
        header = log.REQUEST_HEADER.match(event) or header
        if event.type == log.ASSISTANT_MESSAGE.name:
            await app[LLM].stream(
                app.ctx, Request(header, list(surface.messages), session_id, session.journal.attachment)
            )
        if event.type in surface.types:
            surface.apply(event)
    assert [exchange.raw for exchange in cli.model.exchanges[6:]] == sent


def test_json_is_one_object_a_line(cli, repository):
    lines = events(cli("headless", "--json", cli.script(FIX[0], Step(text="a\u2028b"))))
    assert lines[0] == {"type": "session", "sessionId": lines[0]["sessionId"], "cwd": str(repository)}
    assert lines[-1] == {"type": "final", "text": "a\u2028b"}
    content = [line for line in lines[1:-1] if line["type"] != "status"]
    assert [line["type"] for line in content] == ["thinking", *["tool_call"] * 2, *["tool_result"] * 2, "text"]
    call, result = content[1], content[3]
    assert call == {"type": "tool_call", "callId": result["callId"], "tool": "read", "input": {"file_path": "add.sh"}}
    assert (result["status"], "40 - 2" in result["result"]) == ("completed", True)


@pytest.mark.parametrize(("arguments", "expected"), [([], "piped 日本"), (["Review", "-"], "Review\n\npiped 日本")])
def test_stdin_is_read_on_request(cli, arguments, expected):
    cli("headless", *arguments, input="\ufeffpiped 日本")
    assert cli.model.exchanges[0].history[-1].text.endswith(expected)


def test_an_open_stdin_is_not_waited_for(cli):
    with cli.start("headless", cli.script(DONE), stdin=subprocess.PIPE) as process:
        assert (process.wait(), process.stdout.read()) == (0, "Done.\n")


def test_a_refusal_exits_with_3_and_names_the_flag(cli, user_home):
    target = user_home / "outside.txt"
    ask = {"sandbox_permissions": "danger-full-access", "justification": "It belongs there."}
    for extra in ({}, ask):
        task = cli.script(Step(calls=[("write", {"file_path": str(target), "content": "x", **extra})]), DONE)
        done = cli("headless", "--json", task)
        assert (done.returncode, target.exists(), "--allow danger-full-access" in done.stderr) == (3, False, True)
        assert [line["tool"] for line in events(done) if line.get("phase") == "refused"] == ["write"]
    assert (cli("headless", "--allow", "danger-full-access", task).returncode, target.exists()) == (0, True)


@pytest.mark.parametrize(
    ("step", "status", "message"),
    [(Step(faults=["401"]), 1, "401"), (Step(text="Half a", truncated=True), 3, "output limit")],
)
def test_a_failure_or_a_limit_has_its_own_status(cli, step, status, message):
    done = cli("headless", cli.script(step))
    assert (done.returncode, message in done.stderr) == (status, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "antropic/x", "hi"], "Did you mean 'anthropic'?"),
        (["--model", "openai/x", "hi"], "dsh login openai"),
        (["--session-id", "absent", "hi"], "there is no session 'absent'"),
        (["--continue", "hi"], "none to continue"),
        ([" "], "the task is empty"),
        (["/hlep"], "Did you mean 'help'?"),
    ],
)
def test_a_mistake_exits_with_2_before_any_request(cli, arguments, message):
    done = cli("headless", *arguments)
    assert (done.returncode, done.stdout, cli.model.exchanges, message in done.stderr) == (2, "", [], True), done.stderr


def test_a_large_answer_reaches_a_slow_reader_whole(cli):
    answer = "".join(f"{number:09} " for number in range(15_000)).strip()
    with cli.start("headless", cli.script(Step(text=answer, piece=4096))) as process:
        received = "".join(iter(lambda: process.stdout.read(100), ""))
    assert (received, process.returncode) == (answer + "\n", 0)


def test_a_moved_project_is_named_and_can_be_pointed_at(cli, workspace):
    session_id = events(cli("headless", "--json", cli.script(DONE)))[0]["sessionId"]
    moved = workspace.rename(workspace.with_name("moved"))
    lost = cli("headless", "--session-id", session_id, "x", cwd=moved)
    assert (lost.returncode, f"{workspace} does not exist" in lost.stderr, "--cwd" in lost.stderr) == (2, True, True)
    cli(
        "headless",
        "--session-id",
        session_id,
        "--cwd",
        ".",
        cli.script(Step(calls=[("bash", {"command": "pwd"})])),
        cwd=moved,
    )
    assert cli.model.exchanges[-1].results[0].strip() == str(moved)
    assert events(cli("headless", "--continue", "--json", "x", cwd=moved))[0]["sessionId"] == session_id


@pytest.mark.parametrize("last_seen", ["session", "text"])
def test_what_was_printed_survives_a_kill(cli, last_seen):
    with cli.start("headless", "--json", cli.script(Step(text="The answer.")) + " The task.") as process:
        next(line for line in process.stdout if json.loads(line)["type"] == last_seen)
        process.kill()
    assert cli("headless", "--continue", cli.script(DONE)).returncode == 0
    history = cli.model.exchanges[-1].raw
    assert b"The task." in history
    assert b"The answer." in history or last_seen == "session"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
async def test_a_signal_in_mid_stream_keeps_the_text_and_is_no_success(cli, home, number, status):
    with cli.start("headless", "--json", cli.script(Step(text="word " * 100, faults=["stall"]))) as process:
        path = home / "sessions" / (json.loads(process.stdout.readline())["sessionId"] + ".jsonl")
        while b"assistant/chunk" not in path.read_bytes():
            await asyncio.sleep(0.01)
        process.send_signal(number)
        lines = [json.loads(line) for line in process.stdout]
    (text,) = [line for line in lines if line["type"] == "text"]
    assert (process.returncode, text["interrupted"], text["text"][:9]) == (status, True, "word word")
    assert json.loads(path.read_bytes().splitlines()[-1])["data"]["reason"] == {"kind": "aborted", "cause": "signal"}


def test_a_terminal_gets_live_progress_and_none_of_the_models_escapes(cli, dsh_env):
    dsh_env["TERM"] = "xterm-256color"
    trap = "\x1b]0;owned\x07"
    task = cli.script(Step(text=f"Remark{trap}.", calls=[("glob", {"pattern": trap})]), Step(text=f"Answer{trap}."))
    ours, theirs = pty.openpty()
    with cli.start("headless", task, stdout=theirs, stderr=theirs), open(ours, "rb", buffering=0) as screen:
        os.close(theirs)
        shown = b""
        while b"Answer" not in shown:
            shown += screen.read(65536)
    assert (b"\x1b[?25l" in shown, b"\x1b[?25h" in shown, b"Remark." in shown, b"\x1b]0" in shown) == (
        True,
        True,
        True,
        False,
    )


def test_the_demo_needs_no_key_and_fixes_its_project(cli, dsh_env):
    del dsh_env["DEEPSEEK_API_KEY"]
    done = cli("demo")
    assert (done.returncode, done.stdout[:6], cli.model.exchanges) == (0, "Fixed:", [])
    assert "is a script" in done.stderr
    assert done.stderr.index("FAILED") < done.stderr.index("    OK")


def test_continue_follows_a_session_that_has_moved_and_never_works_elsewhere(cli, tmp_path):
    (other := tmp_path / "other").mkdir()
    session = json.loads(cli("headless", "--json", "/help").stdout.splitlines()[0])["sessionId"]
    cli("headless", "--session-id", session, "--cwd", other, "/help")
    left_behind = cli("headless", "--continue", "/help")
    assert (left_behind.returncode, "has moved" in left_behind.stderr) == (2, True)
    assert session in cli("headless", "--continue", "/help", cwd=other).stderr


def test_a_refusal_names_the_narrowest_flag_and_only_one_that_would_help(cli):
    write = Step(calls=[("write", {"file_path": "a", "content": "x"})])
    done = cli("headless", "--permission", "read-only", cli.script(write, DONE))
    assert (done.returncode, "add: --allow workspace-write" in done.stderr) == (3, True)
    widen = Step(calls=[("bash", {"command": "true", "sandbox_permissions": "network"})])
    planning = cli("headless", f"/plan {cli.script(widen, DONE)}")
    assert (planning.returncode, "--allow" in planning.stderr) == (0, False)


def test_a_job_that_the_end_of_the_run_stops_is_named(cli):
    done = cli("headless", cli.script(Step(calls=[("bash", {"command": "sleep 60", "run_in_background": True})]), DONE))
    assert (done.returncode, "this is stopped: job-1" in done.stderr) == (0, True)
