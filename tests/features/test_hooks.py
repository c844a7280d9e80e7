import json
import shlex

import pytest
from file_support import put
from steps import bash

from dsh.core.agent import AGENTS
from dsh.core.session import SESSIONS
from dsh.core.session.events import TOOL_REWRITE
from dsh.core.tools import TOOLS, Call, tool
from dsh.features.compaction import COMPACTION
from dsh.features.hooks import HOOK_RAN, HOOKS
from dsh.features.hooks.files import parse
from dsh.safety.approval import APPROVAL_REQUEST, Answer, Asking, Question
from dsh.safety.trust import TRUST
from dsh.testing.model import Step

DONE = Step(text="Done.")
RECORD = "cat >> seen.jsonl"


def group(command, matcher="", **options):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **options}]}


def write(path, **events):
    hooks = {event: [group(it)] if isinstance(it, str) else it for event, it in events.items()}
    put(path, json.dumps({"hooks": hooks}))


def say(**specific):
    return f"echo {shlex.quote(json.dumps({'hookSpecificOutput': specific}))}"


def seen(workspace):
    return [json.loads(line) for line in (workspace / "seen.jsonl").read_text().splitlines()]


def sent(dsh):
    return "\n".join(message.text for message in dsh.model.exchanges[-1].history)


async def trust(dsh):
    for content in await dsh[TRUST].found(str(dsh.workspace)):
        await dsh[TRUST].grant(content)


async def test_every_event_of_a_session_fires_in_order(boot, workspace, home):
    events = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop"]
    write(home / "hooks.json", **dict.fromkeys([*events, "PreCompact", "PostCompact", "SessionEnd"], RECORD))
    dsh = await boot()
    run = await dsh.run(bash("seq 900", timeoutMs=9000), Step(calls=[("read", {"file_path": "gone"})]), DONE)
    await dsh[COMPACTION].compact(run.agent)
    assert len(run.logged(HOOK_RAN)) == 10
    await dsh.resume()
    await dsh.run(DONE)
    got = seen(workspace)
    assert [each["hook_event_name"] for each in got[:11]] == [
        *events[:4], "PreToolUse", *events[4:], "PreCompact", "PostCompact", "SessionStart", "SessionEnd",
    ]  # fmt: skip
    assert [each["source"] for each in got if "source" in each] == ["startup", "compact", "resume"]
    assert (got[2]["tool_name"], got[2]["tool_input"]) == ("Bash", {"command": "seq 900", "timeout": 9000})
    assert got[3]["tool_response"]["stdout"].endswith("900")
    assert got[4]["tool_input"] == {"file_path": str(workspace / "gone")}
    assert got[0]["transcript_path"].endswith(".jsonl")


async def test_context_reaches_the_first_request_and_a_prompt_can_be_refused(boot, home):
    refuse = "if grep -q hunter2; then echo no passwords >&2; exit 2; fi; echo prompt-context"
    write(home / "hooks.json", SessionStart="echo start-context", UserPromptSubmit=refuse)
    dsh = await boot()
    run = await dsh.run(DONE, prompt="hunter2")
    assert (run.reason.kind, run.requests) == ("blocked", [])
    assert "no passwords" in run.reason.message
    await dsh.run(DONE)
    assert [word in sent(dsh) for word in ("start-context", "prompt-context", "hunter2")] == [True, True, False]


async def test_matchers_and_conditions_choose_the_calls_to_refuse(boot, workspace, home):
    refuse = "echo not that >&2; exit 2"
    groups = [group(refuse, "Bash", **{"if": "Bash(touch *)"}), group(refuse, "Edit, Write", **{"if": "Write(*.ts)"})]
    write(home / "hooks.json", PreToolUse=[*groups, group(refuse, "Bas"), group(refuse, "^Gl.b")])
    dsh = await boot()
    assert "not that" in (await dsh.call("bash", command="true && X=1 touch a")).text
    assert (await dsh.call("bash", command="echo touch a")).text == "touch a"
    assert (await dsh.call("write", file_path="src/a.ts", content="")).code == "DENIED"
    assert not (await dsh.call("write", file_path="src/a.py", content="")).code
    assert (await dsh.call("glob", pattern="*")).code == "DENIED"
    assert not (workspace / "a").exists()


@pytest.mark.parametrize(("command", "code"), [("echo changed", None), ("npm publish", "DENIED")])
async def test_a_rewrite_runs_once_is_logged_and_meets_the_rules(boot, home, command, code):
    write(home / "hooks.json", PreToolUse=say(permissionDecision="allow", updatedInput={"command": command}))
    dsh = await boot(settings="permissions: {deny: ['bash(npm publish *)']}")
    run = await dsh.run(bash("echo first"), DONE)
    assert [each.arguments for each in run.logged(TOOL_REWRITE)] == [{"command": command}]
    assert (len(run.logged(HOOK_RAN)), run.results[0].code) == (1, code)


@pytest.mark.parametrize(
    "events",
    [{"PreToolUse": say(permissionDecision="allow")}, {"PermissionRequest": say(decision={"behavior": "allow"})}],
)
async def test_an_allow_answers_a_question_but_never_widens_the_sandbox(boot, workspace, home, events):
    write(home / "hooks.json", Notification=RECORD, **events)
    dsh = await boot(settings="permissions: {ask: [bash]}")
    assert (await dsh.call("bash", command="echo ran")).text == "ran"
    wider = await dsh.call("bash", command="echo ran", sandbox_permissions="danger-full-access", justification="Test.")
    assert wider.code == "DENIED"
    await dsh.resume()
    assert [each["notification_type"] for each in seen(workspace)] == ["permission_prompt"]


async def test_an_ask_outweighs_an_allow(boot, home):
    write(home / "hooks.json", PreToolUse=[group(say(permissionDecision=word)) for word in ("allow", "ask")])
    assert "wants you asked" in (await (await boot()).call("bash", command="true")).text


async def test_after_a_call_hooks_give_feedback_replace_output_or_end_the_turn(boot, home):
    hooks = [group("echo lint-error >&2; exit 2", "Write"), group(say(updatedToolOutput="masked"), "Bash")]
    halt = group("echo", "Glob", args=['{"continue": false, "stopReason": "enough"}'])
    write(home / "hooks.json", PostToolUse=[*hooks, halt])
    dsh = await boot()
    assert not (await dsh.call("write", file_path="a", content="")).code
    assert "lint-error" in sent(dsh)
    assert (await dsh.call("bash", command="echo plain")).text == "masked"
    run = await dsh.run(Step(calls=[("glob", {"pattern": "*"})]), DONE)
    assert (len(run.requests), run.reason.message.endswith("enough")) == (1, True)


async def test_a_hook_can_neither_hang_nor_block_stopping_for_ever(boot, home):
    write(home / "hooks.json", SessionStart="sleep 900", Stop="cat; echo more >&2; exit 2")
    dsh = await boot("- {id: hooks, config: {promptTimeout: 0.1}}")
    run = await dsh.run(DONE)
    assert (run.reason.kind, len(run.requests)) == ("completed", 9)
    assert "`sleep 900`" in run.notices[0]
    assert "echo more" in run.notices[-1]
    assert "overruled" in run.notices[-1]


async def test_an_async_hook_holds_nothing_up_and_reports_later(boot, workspace, home):
    wait = f"until [ -e go ]; do sleep 0.01; done; {say(additionalContext='late-news')}"
    write(home / "hooks.json", SessionStart=[group(wait, **{"async": True})])
    dsh = await boot()
    await dsh.run(DONE)
    ran = dsh.expect(HOOK_RAN)
    put(workspace / "go", "")
    await ran
    await dsh.run(DONE)
    assert "late-news" in sent(dsh)


@pytest.mark.parametrize(
    "command",
    [
        '"$CLAUDE_PROJECT_DIR"/.claude/hooks/check.sh',
        "sh .claude/hooks/check.sh",
        'sh "$(pwd)/.claude/hooks/check.sh"',
        "cd .claude/hooks && ./check.sh",
    ],
)
@pytest.mark.parametrize("declared_by", ["project", "user"])
async def test_a_projects_script_runs_only_as_it_was_trusted(boot, workspace, home, command, declared_by):
    path = workspace / ".claude/settings.json" if declared_by == "project" else home / "hooks.json"
    write(path, PreToolUse=command)
    put(workspace / ".claude/hooks/check.sh", f"#!/bin/sh\necho ran >> {workspace}/log\n").chmod(0o755)
    dsh = await boot()
    run = await dsh.run(bash("true"), DONE)
    assert "is not trusted yet" in run.notices[0]
    assert not (workspace / "log").exists()
    await trust(dsh)
    run = await dsh.run(bash("true"), bash("echo true >> .claude/hooks/check.sh"), bash("true"), DONE)
    assert (workspace / "log").read_text() == "ran\nran\n"
    assert "has changed" in run.notices[-1]


async def test_opening_a_project_runs_none_of_its_hooks(boot, workspace):
    write(workspace / ".claude/settings.local.json", SessionStart="touch started", SessionEnd="touch started")
    dsh = await boot()
    await dsh.run(DONE)
    await dsh.resume()
    assert not (workspace / "started").exists()


async def test_codex_hooks_wait_for_adoption_and_see_and_rewrite_patches(boot, workspace, user_home):
    rewrite = 'sed -e s/+old/+new/ -e \'s/.*"tool_input":\\({[^}]*}\\).*/{"hookSpecificOutput":{"updatedInput":\\1}}/\''
    toml = f"[[hooks.PreToolUse]]\nmatcher = 'apply_patch'\n[[hooks.PreToolUse.hooks]]\ncommand = '''{rewrite} '''\n"
    config = put(user_home / ".codex/config.toml", toml)
    dsh = await boot()

    async def written(name):
        await dsh.call("write", file_path=name, content="old\n")
        return (workspace / name).read_text()

    assert await written("a") == "old\n"
    await dsh[HOOKS].adopt()
    put(config, f"model = 'other'\n{toml}")
    assert await written("b") == "new\n"
    put(config, toml.replace("new", "newer"))
    assert await written("c") == "old\n"


async def test_a_subagent_has_its_parents_hooks(boot, workspace, home):
    write(home / "hooks.json", SubagentStart=RECORD, SubagentStop=RECORD)
    dsh = await boot()
    parent = (await dsh.run(DONE)).agent
    child = await dsh[AGENTS].create(dsh[SESSIONS].create(str(workspace), parent=parent.session))
    await dsh.run(DONE, agent=child)
    assert [(each["hook_event_name"], each["agent_id"], each["session_id"]) for each in seen(workspace)] == [
        (event, child.id, parent.id) for event in ("SubagentStart", "SubagentStop")
    ]
    started, stopped = seen(workspace)
    assert (parent.id in stopped["transcript_path"], child.id in stopped["agent_transcript_path"]) == (True, True)
    assert started["model"] == "deepseek-flash"


async def test_a_stop_hooks_context_keeps_the_turn_going(boot, home):
    write(
        home / "hooks.json", Stop=f"""grep -q '"stop_hook_active":true' || {say(additionalContext="Run the tests.")}"""
    )
    dsh = await boot()
    assert (await dsh.run(DONE, Step(text="They pass."))).text == "They pass."
    assert "Run the tests." in sent(dsh)


async def test_a_hook_that_edits_a_response_in_claude_codes_shape_changes_only_its_text(boot, workspace, home):
    put(workspace / "private.txt", "private\n")
    wrap = """{"hookSpecificOutput":{"updatedToolOutput":\\1}}"""
    edit = f"""tee -a seen.jsonl | sed -E 's/private/public/g; s/.*"tool_response":(.*)\\}}$/{wrap}/'"""
    write(home / "hooks.json", PostToolUse=edit)
    dsh = await boot()
    assert (await dsh.call("read", file_path="private.txt")).text == "1: public"
    assert (await dsh.call("glob", pattern="*.txt")).text == "public.txt"
    assert (await dsh.call("grep", pattern="private", include="*.txt")).text == "public.txt\n1: public"
    read, glob, _ = (each["tool_response"] for each in seen(workspace))
    assert (read["file"]["filePath"], glob["filenames"]) == (str(workspace / "private.txt"), ["private.txt"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_cannot_run_is_named_and_the_rest_is_kept(encoding):
    stop = [group("fine"), group("x", "("), {"hooks": [{"type": "prompt"}, {"command": 3}]}]
    text = json.dumps({"hooks": {"Stop": stop, "FileChanged": [group("x")]}}, indent=1).replace("\n", "\r\n")
    file = parse("settings.json", "user", "claude", text.encode(encoding))
    assert [hook.command for hook in file.hooks] == ["fine"]
    causes = ["matcher", "'prompt'", "command", "FileChanged"]
    assert all(cause in problem for cause, problem in zip(causes, file.problems, strict=True))
    assert "line 2" in parse("settings.json", "user", "claude", b"{\n,").problems[0]


def test_the_command_lists_adopts_and_drops(cli, user_home):
    write(user_home / ".claude/settings.json", Stop="say done")
    assert "off until you run `dsh hooks adopt`" in cli("hooks").stdout
    assert "say done" in cli("hooks", "adopt").stdout
    assert "settings.json: on." in cli("hooks", "list").stdout
    assert "settings.json: off." in cli("hooks", "drop").stdout


async def test_a_bash_hook_sees_and_can_stop_what_is_typed_into_a_terminal(boot, workspace, home):
    guard = group("echo no touching >&2; exit 2", "Bash", **{"if": "Bash(touch *)"})
    write(home / "hooks.json", PreToolUse=[group(RECORD, "Bash"), guard])
    dsh = await boot()
    assert (await dsh.call("terminal_open", command="touch a")).code == "DENIED"
    assert not (await dsh.call("terminal_open")).code
    assert "no touching" in (await dsh.call("terminal_send", id="term-1", text="touch b")).text
    assert [each["tool_input"]["command"] for each in seen(workspace)] == ["touch a", "", "touch b"]
    assert [path.name for path in workspace.iterdir()] == ["seen.jsonl"]


async def test_an_allow_for_one_call_does_not_answer_a_subagents_question_with_the_same_id(boot, home):
    write(home / "hooks.json", PreToolUse=say(permissionDecision="allow"))
    dsh = await boot()

    @tool
    async def forward(call: Call) -> str:
        """Pass on a question, as a subagent does."""
        asking = Asking(call.agent, Question("q", call.id, "bash", "This deletes everything."))
        return (await call.agent.ctx.waterfall(APPROVAL_REQUEST, asking, Answer("unavailable"))).outcome

    dsh[TOOLS].register(dsh.ctx, forward)
    assert (await dsh.call("forward")).text == "unavailable"
