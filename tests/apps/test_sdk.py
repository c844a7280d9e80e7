import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dsh.testing import Step
from dsh.testing.fixtures import require

DONE = Step(text="Done.")
DSH = str(Path(sys.executable).with_name("dsh"))
NEEDS_NETWORK = Step(
    calls=[("bash", {"command": "echo ran", "sandbox_permissions": "network", "justification": "Why."})]
)


class Client:
    def __init__(self, process):
        self.process, self.seen, self.last_id = process, [], 0

    def write(self, frame):
        print(
            frame if isinstance(frame, str) else json.dumps({"jsonrpc": "2.0", **frame}),
            file=self.process.stdin,
            flush=True,
        )

    def until(self, matches):
        for line in self.process.stdout:
            self.seen.append(frame := json.loads(line))
            if matches(frame):
                return frame
        raise AssertionError(self.process.stderr.read())

    def call(self, method, **params):
        self.last_id += 1
        self.write({"id": self.last_id, "method": method, "params": params})
        reply = self.until(lambda frame: frame.get("id") == self.last_id)
        return reply.get("result", reply.get("error"))

    def prompt(self, text, session="s", method="session/prompt"):
        return self.call(method, sessionId=session, contentBlocks=[{"type": "text", "text": text}])

    def event(self, kind):
        return self.until(lambda frame: frame.get("params", {}).get("event", {}).get("type") == kind)["params"][
            "event"
        ]["data"]


@pytest.fixture
def client(cli):
    with cli.start("--profile", "sdk", stdin=subprocess.PIPE) as process:
        yield Client(process)
        process.communicate()
    assert process.returncode == 0


def test_a_prompt_is_stored_before_it_is_acknowledged_and_the_events_are_the_logs(client, cli, home):
    assert client.call("initialize")["serverInfo"]["name"] == "dsh-py"
    message_id = client.prompt(cli.script(DONE))["messageId"]
    assert client.seen[1]["params"]["event"]["data"]["inserted"][0]["id"] == message_id
    client.until(lambda frame: frame.get("params", {}).get("status") == "idle")
    events = [frame["params"]["event"] for frame in client.seen if frame.get("method") == "session.event"]
    assert events == list(map(json.loads, (home / "sessions/s.jsonl").read_text().splitlines()[1:]))


def test_steer_cancel_and_fork(client, cli):
    client.call("initialize")
    client.prompt(cli.script(Step(text="Slowly " * 40, faults=["stall"])))
    client.event("assistant/chunk")
    client.prompt("Faster.", method="session/steer")
    client.call("session/cancel", sessionId="s", keepInbox=True)
    assert client.event("turn/end")["reason"] == {"kind": "aborted", "cause": "user"}
    client.prompt(cli.script(DONE), client.call("session/fork", sessionId="s")["sessionId"])
    client.event("turn/end")
    assert (b"Slowly" in cli.model.exchanges[-1].raw, b"Faster." in cli.model.exchanges[-1].raw) == (True, True)


@pytest.mark.parametrize("answers", [False, True])
def test_only_a_client_that_will_answer_is_asked(client, cli, answers):
    client.call("initialize", capabilities={"approvals": answers, "questions": answers})
    client.prompt(cli.script(NEEDS_NETWORK, Step(calls=[("ask_user_question", {"questions": [{"question": "Tea?"}]})])))
    if answers:
        for method, result in [
            ("approval/request", {"outcome": "allowed-once"}),
            ("question/request", {"text": "Yes"}),
        ]:
            client.write(
                {"id": client.until(lambda frame, method=method: frame.get("method") == method)["id"], "result": result}
            )
    client.event("turn/end")
    ran, asked = cli.model.exchanges[-1].results
    assert (ran == "ran", asked.endswith("A: Yes")) == (answers, answers)


def test_a_bad_frame_gets_an_error_and_the_connection_goes_on(client):
    assert "initialize first" in client.prompt("early")["message"]
    client.call("initialize")
    frames = ["{oops", "[" * 100_000, "[1]", '{"id": {}}', '{"id": 9}', "x" * (65 << 20)]
    for frame, code in zip(frames, [-32700, -32700, -32600, -32600, -32600, -32600], strict=True):
        client.write(frame)
        assert client.until(lambda reply: "error" in reply)["error"]["code"] == code
    assert "Did you mean 'session/prompt'?" in client.call("session/promt")["message"]
    assert client.call("session/prompt", sessionId="s", contentBlocks="hi")["code"] == -32602
    assert "cannot be a session's id" in client.prompt("hi", "../x")["message"]
    assert "no session 'absent'" in client.call("session/resume", sessionId="absent")["message"]
    assert "messageId" in client.prompt("k\ud83e " + "long " * 60_000)


def test_a_slow_reader_holds_the_agent_back_and_loses_nothing(cli, tmp_path):
    big = [Step(text=f"{n} " + "x" * 500_000, piece=50_000, calls=[("job_list", {})]) for n in range(7)]
    (tmp_path / "p.yml").write_text("[{id: repeat-guard, disabled: true}, {id: compaction, disabled: true}]")
    with cli.start("sdk", "--patch", tmp_path / "p.yml", stdin=subprocess.PIPE) as process:
        client = Client(process)
        client.call("initialize")
        client.prompt(cli.script(*big, DONE))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1.5)
        assert len(cli.model.exchanges) <= 6
        assert client.event("turn/end")["reason"]["kind"] == "completed"
        process.communicate()
    seqs = [frame["params"]["event"]["seq"] for frame in client.seen if frame.get("method") == "session.event"]
    assert (seqs, len(cli.model.exchanges)) == (list(range(len(seqs))), 8)


ORIGINAL_CLIENT = """
import json, os, sys
from deepseek_harness import DeepSeekHarness
dsh, first, second = sys.argv[1:]
options = dict(dsh_bin=dsh, cwd=os.getcwd(), dsh_home=os.environ["HOME"] + "/.dsh-py")
with DeepSeekHarness(**options) as harness:
    one = harness.run(first)
with DeepSeekHarness(**options) as harness:
    session = harness.resume_session(one.session_id)
    two, moved = session.run(second), session.set_working_directory("sub")
    assert moved == session.get_working_directory() == os.getcwd() + "/sub"
followed = [each.method for each in one.notifications if each.method.startswith("subagent.")]
sessions = {each.payload["sessionId"] for each in one.notifications if each.method == "session.event"}
print(json.dumps([one.final_response, one.finish_reason, two.final_response, followed, len(sessions)]))
"""


def test_the_originals_client_runs_resumes_and_follows_subagents(cli, workspace, dsh_env):
    (workspace / "sub").mkdir()
    delegate = Step(calls=[("subagent", {"description": "Help", "prompt": cli.script(Step(text="From the child."))})])
    argv = [
        require("python-with-original-client"),
        "-c",
        ORIGINAL_CLIENT,
        DSH,
        cli.script(delegate, DONE),
        cli.script(Step(text="Again.")),
    ]
    output = subprocess.check_output(argv, cwd=workspace, env=dsh_env)
    assert json.loads(output) == ["Done.", "completed", "Again.", ["subagent.started", "subagent.finished"], 2]
    assert b"From the child." in cli.model.exchanges[-1].raw


NODE_SCRIPT = """
import { Dsh } from './dist/index.js'
const [command, first, stalling] = process.argv.slice(2), asked = []
const dsh = await Dsh.start({ command: [command], approve: (q) => (asked.push(q.rules), { outcome: 'allowed-once' }) })
const one = await dsh.run(first)
const sessionId = await dsh.fork(one.sessionId)
const onEvent = (e) => e.type === 'assistant/chunk' && dsh.cancel(sessionId)
const two = await dsh.run(stalling, { sessionId, onEvent })
const refused = await dsh.request('nonsense').catch((error) => error.code)
await dsh.close()
const missing = await Dsh.start({ command: ['no-such-dsh'] }).catch((error) => error.message)
console.log(JSON.stringify([one.text, asked, two.reason.kind, refused, missing.split(':')[0]]))
"""


def test_the_typescript_client(cli, workspace, dsh_env):
    folder = Path(shutil.copytree(Path(__file__).parents[2] / "clients/typescript", workspace / "client"))
    types = Path(require("tsc")).parents[1] / "@types"
    subprocess.run([require("tsc"), "--typeRoots", types], cwd=folder, check=True)
    (folder / "try.js").write_text(NODE_SCRIPT)
    prompts = (
        cli.script(NEEDS_NETWORK, Step(text="日本 a\u2028b")),
        cli.script(Step(text="Slowly " * 40, faults=["stall"])),
    )
    output = subprocess.check_output([require("node"), "try.js", DSH, *prompts], cwd=folder, env=dsh_env)
    assert json.loads(output) == ["日本 a\u2028b", [["network"]], "aborted", -32601, "dsh could not be started"]


def test_requests_from_a_file_are_carried_through(cli, tmp_path):
    prompt = [{"type": "text", "text": cli.script(NEEDS_NETWORK, DONE)}]
    frames = [
        {"id": 1, "method": "initialize", "params": {"capabilities": {"approvals": True}}},
        {"id": 2, "method": "session/prompt", "params": {"sessionId": "s", "contentBlocks": prompt}},
    ]
    (tmp_path / "requests").write_text("\n".join(map(json.dumps, frames)))
    with (tmp_path / "requests").open() as requests:
        done = cli("sdk", stdin=requests)
    assert (done.returncode, '"kind":"completed"' in done.stdout) == (0, True)
