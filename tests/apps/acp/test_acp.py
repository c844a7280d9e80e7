"""`dsh --profile acp`, driven by the official client."""

import asyncio
import base64
import io
import json
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema
from isolation import run_isolated
from mcp_rig import mock
from PIL import Image

from dsh.testing import Step
from dsh.testing.fixtures import require


def wire(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


def holds(whole, part):
    if isinstance(part, dict):
        return all(value is None or (key in whole and holds(whole[key], value)) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


class Editor:
    def __init__(self, cli):
        self.cli, self.updates, self.asked, self.picks, self.frames = cli, [], [], [], []
        self.changed = asyncio.Event()

    def observe(self, event):
        self.frames.append(frame := event.message)
        if frame.get("method") == "session/update":
            self.updates.append(frame["params"]["update"])
            self.changed.set()

    async def session_update(self, **_):
        pass

    async def request_permission(self, tool_call, options, **_):
        self.asked.append(wire(tool_call))
        wanted = self.picks.pop(0)
        picked = next(option.option_id for option in options if option.name.startswith(wanted))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=picked))

    async def say(self, text, *blocks):
        prompt = [schema.TextContentBlock(type="text", text=text), *blocks]
        return (await self.agent.prompt(session_id=self.session.session_id, prompt=prompt)).stop_reason

    async def play(self, *calls):
        """Gives what the model was told of the calls."""
        assert await self.say(self.cli.script(Step(calls=calls), Step(text="Done."))) == "end_turn"
        return self.cli.model.exchanges[-1].results[-len(calls) :]

    def of(self, kind):
        return [update for update in self.updates if update["sessionUpdate"] == kind]

    def text(self, kind="agent_message"):
        return "".join(update["content"]["text"] for update in self.of(f"{kind}_chunk"))


@pytest.fixture
def editing(cli, workspace, dsh_env):
    @asynccontextmanager
    async def connect(servers=()):
        editor = Editor(cli)
        options = {"env": dsh_env, "cwd": "/", "observers": [editor.observe], "transport_kwargs": {"limit": 1 << 24}}
        async with acp.spawn_agent_process(editor, *cli.argv, "--profile", "acp", **options) as (editor.agent, process):
            await editor.agent.initialize(protocol_version=1)
            editor.session = await editor.agent.new_session(cwd=str(workspace), mcp_servers=list(servers))
            yield editor
        assert process.returncode == 0
        # The official models drop what they cannot read, so all has to come back out of them.
        shapes = {
            "session/update": schema.SessionNotification,
            "session/request_permission": schema.RequestPermissionRequest,
        }
        answers = {
            "initialize": schema.InitializeResponse,
            "session/new": schema.NewSessionResponse,
            "session/load": schema.LoadSessionResponse,
            "session/resume": schema.ResumeSessionResponse,
            "session/list": schema.ListSessionsResponse,
            "session/prompt": schema.PromptResponse,
            "session/set_config_option": schema.SetSessionConfigOptionResponse,
        }
        asked = {frame.get("id"): frame["method"] for frame in editor.frames if "method" in frame}
        for frame in editor.frames:
            if "result" in frame and (shape := answers.get(asked[frame["id"]])):
                assert holds(wire(shape.model_validate(frame["result"])), frame["result"]), frame
            if shape := shapes.get(frame.get("method")):
                assert holds(wire(shape.model_validate(frame["params"])), frame["params"]), frame

    return connect


async def test_a_turn_is_drawn_listed_and_replayed(editing, cli, workspace):
    (workspace / "a.py").write_text("one\ntwo\n")
    calls = [
        ("todo_write", {"todos": [{"content": "Edit", "status": "in_progress"}]}),
        ("read", {"file_path": "a.py"}),
        ("edit", {"file_path": "a.py", "old_string": "two", "new_string": "二"}),
    ]
    task = cli.script(Step(reasoning="Let me see.", calls=calls), Step(text="It is changed.", piece=5, delay=0.06))
    async with editing() as editor:
        assert await editor.say(task) == "end_turn"
    assert (editor.text(), editor.text("agent_thought")) == ("It is changed.", "Let me see.")
    assert len(editor.of("agent_message_chunk")) > 1
    assert editor.of("plan")[0]["entries"][0]["status"] == "in_progress"
    edit, path = editor.of("tool_call_update")[-1], str(workspace / "a.py")
    assert (edit["kind"], edit["locations"]) == ("edit", [{"path": path, "line": 1}])
    assert edit["content"] == [{"type": "diff", "path": path, "oldText": "one\ntwo\n", "newText": "one\n二\n"}]
    usage = editor.of("usage_update")[-1]
    assert (0 < usage["used"] < usage["size"], usage["cost"]["amount"] > 0) == (True, True)

    async with editing() as later:
        [listed] = (await later.agent.list_sessions(cwd=str(workspace))).sessions
        await later.agent.load_session(cwd=str(workspace), session_id=listed.session_id, mcp_servers=[])
        assert (later.text("user_message"), later.text()) == (task, "It is changed.")
        assert later.of("tool_call")[-1]["content"] == edit["content"]
        later.session = listed
        await later.say(cli.script(Step(text="More.")))
    assert b"It is changed." in cli.model.exchanges[-1].raw


async def test_approvals_questions_and_plan_review(editing, cli, workspace):
    async with editing() as editor:
        network = "bash", {"command": "echo ran", "sandbox_permissions": "network", "justification": "Why not."}
        editor.picks = ["Reject", "Allow once", "Always allow network"]
        results = await editor.play(network, network, network, network)
        assert ("refused" in results[0], results[1:], len(editor.asked)) == (True, ["ran"] * 3, 3)

        (workspace / "mine").mkdir()
        (workspace / "mine/work").write_text("x")
        editor.picks = ["Reject"]
        task = cli.script(Step(calls=[("bash", {"command": "rm -rf mine"})]), Step(text="No."))
        await editor.play(("subagent", {"description": "tidy", "prompt": task}))
        assert ("rm -rf mine" in str(editor.asked[-1]), (workspace / "mine").exists()) == (True, True)

        editor.picks = ["c", "a", "That is all"]
        question = {"question": "Which?", "options": [{"label": label} for label in "abc"], "multi_select": True}
        assert await editor.play(("ask_user_question", {"questions": [question]})) == ["Q: Which?\nA: c; a"]

        await editor.agent.set_session_mode(session_id=editor.session.session_id, mode_id="plan")
        editor.picks = ["Approve"]
        write = "write", {"file_path": "b", "content": "x"}
        assert (await editor.play(write))[0].startswith("Error")
        await editor.play(("exit_plan_mode", {"plan": "# Write b"}))
        assert "# Write b" in str(editor.asked[-1])
        assert [update["currentModeId"] for update in editor.of("current_mode_update")] == ["plan", "workspace-write"]
        assert await editor.play(write) == ["Created b."]


async def test_live_output_and_cancelling(editing, cli):
    async with editing() as editor:
        task = cli.script(Step(calls=[("bash", {"command": "echo $((6 * 7))nd; sleep 600"})]))
        turn = asyncio.create_task(editor.say(task))
        while "42nd" not in str(editor.updates):
            editor.changed.clear()
            await editor.changed.wait()
        await editor.agent.cancel(session_id=editor.session.session_id)
        assert await turn == "cancelled"
        assert editor.of("tool_call_update")[-1]["status"] == "failed"
        assert await editor.say(cli.script(Step(text="Still here."))) == "end_turn"


async def test_a_prompt_that_the_client_withdraws_ends_its_turn(editing, cli):
    async with editing() as editor:
        prompt = asyncio.create_task(editor.say(cli.script(Step(text="Half of it. " * 9, faults=["stall"]))))
        await cli.model.stalled()
        prompt.cancel()
        await cli.model.hung_up()
        assert await editor.say(cli.script(Step(text="Done."))) == "end_turn"


async def test_options_commands_and_attachments(editing, cli):
    async with editing() as editor:
        key, options = editor.session.session_id, {option.id: option for option in editor.session.config_options}
        other = next(each.value for each in options["model"].options if each.value != options["model"].current_value)
        Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
        image = schema.ImageContentBlock(
            type="image", mime_type="image/png", data=base64.b64encode(picture.getvalue()).decode()
        )
        unsaved = schema.TextResourceContents(uri="file:///my%20code/a.py#L1:2", text="unsaved = 1")
        await editor.say(
            cli.script(Step(text="Seen.")),
            image,
            schema.EmbeddedResourceContentBlock(type="resource", resource=unsaved),
        )
        assert any(message.images for message in cli.model.exchanges[-1].history)
        assert b"/my code/a.py#L1:2'>\\nunsaved = 1" in cli.model.exchanges[-1].raw

        await editor.agent.set_config_option(config_id="model", session_id=key, value=other)
        await editor.say("/effort high")
        assert [each["currentValue"] for each in editor.of("config_option_update")[-1]["configOptions"][1:]] == [
            other,
            "high",
        ]
        assert "Effort: high" in editor.text()
        assert "compact" in [each["name"] for each in editor.of("available_commands_update")[0]["availableCommands"]]
        await editor.say(cli.script(Step(text="Other.")))
        assert cli.model.exchanges[-1].body["model"] == other.partition("/")[2]
        with pytest.raises(acp.RequestError, match="not a mode"):
            await editor.agent.set_session_mode(session_id=key, mode_id="wild")
        with pytest.raises(acp.RequestError, match="scripted error 400"):
            await editor.say(cli.script(Step(faults=["400"])))


async def test_the_clients_servers_and_trust_in_the_projects(editing, workspace, home):
    (home / "cordis.patch.yml").write_text("[{id: mcp, config: {graceMs: 30000}}]")
    server = mock()
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"theirs": server}}))
    async with editing(
        [schema.McpServerStdio(name="mine", command=server["command"], args=server["args"], env=[])]
    ) as editor:
        editor.picks = ["Trust"]
        results = await editor.play(("mcp__mine__look", {}), ("mcp__theirs__look", {}))
    assert not any(result.startswith("Error") for result in results), results
    assert ".mcp.json" in editor.asked[0]["title"]


async def test_without_a_key_the_prompt_says_what_to_do(editing, dsh_env):
    del dsh_env["DEEPSEEK_API_KEY"]
    async with editing() as editor:
        with pytest.raises(acp.RequestError, match="dsh login"):
            await editor.say("hello")


def test_long_lines_bad_frames_and_an_exit_in_mid_turn(cli, workspace, home):
    text = " ".join(map(str, range(40_000)))
    long = cli.script(Step(text=text, piece=50_000))
    with cli.start("--profile", "acp", stdin=-1) as process:

        def ask(method, until="id", **params):
            print(
                json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
                file=process.stdin,
                flush=True,
            )
            frames = [json.loads(process.stdout.readline())]
            while until not in frames[-1]:
                frames.append(json.loads(process.stdout.readline()))
            return frames

        print("{not json", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["error"]["code"] == -32700
        assert ask("session/load", sessionId="nope", cwd=str(workspace))[-1]["error"]["code"] == -32002
        key = ask("session/new", cwd=str(workspace))[-1]["result"]["sessionId"]
        frames = ask("session/prompt", sessionId=key, prompt=[{"type": "text", "text": long + " word" * 200_000}])
        chunks = [frame["params"]["update"].get("content", {}).get("text", "") for frame in frames[:-1]]
        assert "".join(chunks) == text
        endless = cli.script(Step(calls=[("bash", {"command": "sleep 600"})]))
        ask("session/prompt", "method", sessionId=key, prompt=[{"type": "text", "text": endless}])
        output, errors = process.communicate()
    assert (process.returncode, errors, '"stopReason":"cancelled"' in output) == (0, "", True)
    assert json.loads(next(home.glob("sessions/**/*.jsonl")).read_text().splitlines()[-1])["type"] == "turn/end"


def test_acpx(tmp_path):
    require("acpx")
    run_isolated(Path(__file__).with_name("isolated_acpx.py"), tmp_path)
