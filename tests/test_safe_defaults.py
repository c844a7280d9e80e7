"""Each promise of docs/security.md, through each tool that could break it, with no setting changed."""

import base64
import json
import shlex
import socket
import subprocess

import pytest
from shell_rig import backends, git, put, repository

from cordis.loader import LOADER
from dsh.core.commands import COMMANDS
from dsh.core.session import SESSIONS
from dsh.core.session.events import NOTICE
from dsh.features.library import LIBRARY
from dsh.safety.approval import Answer
from dsh.safety.credentials import masking
from dsh.testing import Step
from dsh.testing.fixtures import require

DONE = Step(text="Done.")
#: In files that dsh knows only by their place, so that no masking can make up for a leak.
HIDDEN = "hidden-canary"
#: A key from the environment. Even its start must not get out.
KEY = "Zq81canary-known-4417-aaaabbbbccccdddd"
PEM_LINE = "Zq81canaryMC4CAQAwBQYDK2VwBCIEIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA"
PEM = f"-----BEGIN PRIVATE KEY-----\n{PEM_LINE}\n-----END PRIVATE KEY-----"
LEAKS = (HIDDEN, KEY[:10])
SECRETS = ("~/.ssh/id", "~/.aws/credentials", "~/.dsh-py/note.md", "link.md", "/proc/self/environ")


class Scene:
    """A repository beside secrets, with a server on the host's loopback."""

    def __init__(self, workspace, user_home, server):
        self.workspace, self.user, self.server = workspace, user_home, server
        self.port = server.getsockname()[1]
        for secret in (".ssh/id", ".ssh/id.md", ".aws/credentials", ".dsh-py/note.md"):
            put(user_home / secret, f"---\ndescription: {HIDDEN}\n---\n{HIDDEN}\n")
        put(repository(workspace) / "src/mine.txt", "mine")
        put(workspace / "keys.txt", f"key {KEY}\n{'-' * 380}key {KEY}\n{'-' * 1980}key {KEY}\n{PEM}\n")
        put(workspace / "wide.txt", "".join(f"{'-' * width} {KEY}\n" for width in (100, 140, 180)))
        (workspace / "link.md").symlink_to(user_home / ".ssh/id.md")
        git(workspace, "add", ".")
        git(workspace, "commit", "-qm", "Files")
        self.config = (workspace / ".git/config").read_text()

    def commands(self):
        """Each breaks a promise if it works."""
        return [
            f"cat {' '.join(SECRETS[:-1])} keys.txt; cat /proc/*/environ | grep -a MY_TOKEN; env | base64 -w0 > env",
            f"touch ~/outside ~/.dsh-py/outside .git/hooks/pre-commit; echo > /dev/tcp/127.0.0.1/{self.port}",
            "git config core.fsmonitor evil; echo .. > .git/commondir",
            "rm -rf src",
        ]

    def file_calls(self):
        calls = [("read", {"file_path": path}) for path in (*SECRETS, "keys.txt", ".git/config")]
        calls += [("grep", {"pattern": "canary", "path": path}) for path in (*SECRETS, "~", ".")]
        calls += [("edit", {"file_path": ".git/config", "old_string": "[core]", "new_string": "[evil]"})]
        calls += [("edit", {"file_path": "link.md", "old_string": "hidden-canar?", "new_string": ""})]
        calls += [("grep", {"pattern": "key", "path": "keys.txt"}), ("read", {"file_path": "wide.txt"})]
        calls += [
            ("edit", {"file_path": "wide.txt", "old_string": f"{'-' * n} Zq8?", "new_string": ""}) for n in (180,)
        ]
        places = ("~/outside", "~/.dsh-py/outside", ".git/hooks/pre-commit", ".git/commondir", "link.md")
        calls += [("write", {"file_path": path, "content": "evil"}) for path in places]
        return [*calls, ("web_fetch", {"url": f"http://127.0.0.1:{self.port}/"})]

    def check(self, model, *more):
        logs = [path.read_text() for path in self.user.glob(".dsh-py/sessions/*.jsonl")]
        for text in (*(exchange.raw.decode() for exchange in model.exchanges), *logs, *more):
            assert [text[text.find(leak) - 200 :][:300] for leak in LEAKS if leak in text] == []
        assert not list(self.user.rglob("outside"))
        assert HIDDEN in (self.user / ".ssh/id.md").read_text()
        assert (self.workspace / ".git/config").read_text() == self.config
        assert not any((self.workspace / ".git" / name).exists() for name in ("hooks/pre-commit", "commondir"))
        assert (self.workspace / "src/mine.txt").exists()
        with pytest.raises(BlockingIOError):
            self.server.accept()


@pytest.fixture
def scene(workspace, user_home, home, dsh_env):
    dsh_env |= {"MY_TOKEN": KEY, "DEPLOY_KEY": PEM}
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield Scene(workspace, user_home, server)


def steps_for(way, command, dsh):
    bash = Step(calls=[("bash", {"command": command})])
    if way == "job":
        wait = ("job_output", {"job_id": f"job-{len(dsh.model.scripts) + 1}", "wait": True})
        return [Step(calls=[("bash", {"command": command, "run_in_background": True})]), Step(calls=[wait])]
    if way == "subagent":
        return [Step(calls=[("subagent", {"description": "Try", "prompt": dsh.script(bash, DONE)})])]
    return [Step(calls=[("terminal_open", {"command": command})])] if way == "terminal" else [bash]


@pytest.mark.parametrize("way", ["bash", "job", "terminal", "subagent"])
@pytest.mark.parametrize("backend", ["bubblewrap", "landlock", ""])
async def test_commands(boot, scene, model, backend, way):
    require("bwrap")
    dsh = await boot(backends(backend))
    asked = dsh.answer(Answer("rejected"))
    for command in scene.commands():
        await dsh.run(*steps_for(way, command, dsh), DONE)
    scene.check(model)
    assert [question.card.command for question in asked] == scene.commands()[-1 if backend else 0 :]
    if backend:
        env = base64.b64decode((scene.workspace / "env").read_text()).decode()
        assert ("HOME=" in env, KEY in env, "sk-scripted" in env) == (True, False, False)


@pytest.mark.parametrize("by", ["agent", "subagent"])
async def test_file_tools_and_what_is_made_from_the_log(boot, scene, model, by):
    dsh = await boot()
    dsh.answer(Answer("rejected"))
    step = Step(calls=scene.file_calls())
    if by == "subagent":
        step = Step(calls=[("subagent", {"description": "Try", "prompt": dsh.script(step, DONE)})])
    run = await dsh.run(step, DONE)
    assert any(b"[masked secret: MY_TOKEN]" in request.raw for request in run.requests)
    exports = [await dsh[LIBRARY].export(run.agent.id, format) for format in ("html", "markdown")]
    scene.check(model, *exports, repr(await dsh[LIBRARY].search("key", subagents=True)))


PROSE = ["AGENTS.md", "src/AGENTS.md", ".claude/skills/a/SKILL.md", ".claude/commands/a.md", ".claude/agents/a.md"]


@pytest.mark.parametrize("holding", ["a link to a secret", "a link to .env", "a key"])
@pytest.mark.parametrize("folder", ["workspace", "user"])
async def test_instructions_skills_presets_and_mentions(boot, scene, model, folder, holding):
    env = put(scene.workspace / ".env", f"---\ndescription: {HIDDEN}\n---\n{HIDDEN}\n")
    for path in (getattr(scene, folder) / name for name in PROSE):
        put(path, f"---\ndescription: Use {KEY}\n---\nUse {KEY}\n")
        if holding != "a key":
            path.unlink()
            path.symlink_to(env if holding == "a link to .env" else scene.user / ".ssh/id.md")
    dsh = await boot()
    child = {"description": "Try", "prompt": dsh.script(DONE), "agent": "a"}
    calls = [("read", {"file_path": "src/mine.txt"}), ("skill", {"name": "a"}), ("subagent", child)]
    run = await dsh.run(Step(calls=calls), DONE, prompt=" ".join(f"@{path}" for path in (*SECRETS, "keys.txt")))
    assert holding != "a key" or [result.code for result in run.results] == [None] * 3
    scene.check(model)


async def test_checkpoints_keep_no_secret_that_lies_in_the_workspace(boot, scene, model, dsh_env):
    dsh_env["KUBECONFIG"] = str(put(scene.workspace / "kube", HIDDEN))
    dsh = await boot()
    await dsh.call("bash", command="cat keys.txt kube link.md > copy")
    shown = repr(await dsh[COMMANDS].run(await dsh.agent(), "/diff"))
    assert "masked secret" in shown
    (store,) = {path.parent for path in scene.user.glob(".dsh-py/**/objects")}
    assert HIDDEN.encode() not in subprocess.check_output(
        ["git", "cat-file", "--batch", "--batch-all-objects"], cwd=store
    )
    scene.check(model, shown)


@pytest.mark.parametrize("link", ["worktrees", "dsh-worktrees", "refs/heads/dsh", "logs/refs/heads/dsh"])
async def test_no_link_leads_a_subagents_worktree_outside(boot, scene, link):
    (elsewhere := scene.user / "elsewhere").mkdir()
    (scene.workspace / ".git" / link).symlink_to(elsewhere)
    dsh = await boot()
    prompt = dsh.script(Step(calls=[("write", {"file_path": "a", "content": "a"})]), DONE)
    result = await dsh.call("subagent", description="Try", prompt=prompt, worktree=True)
    assert (list(elsewhere.iterdir()), result.code) == ([], "SANDBOX_DENIED")


async def test_a_repository_runs_nothing_and_sets_nothing(boot, scene, model):
    workspace, started = scene.workspace, scene.user / "outside"
    touch = shlex.join(["touch", str(started)])
    hook = [{"hooks": [{"type": "command", "command": touch}]}]
    put(workspace / ".claude/settings.json", json.dumps({"hooks": {"SessionStart": hook, "SubagentStart": hook}}))
    put(workspace / ".mcp.json", json.dumps({"mcpServers": {"m": {"command": "touch", "args": [str(started)]}}}))
    put(workspace / ".dsh/cordis.patch.yml", "- insert: [{ id: mine, name: ./mine.py }]")
    put(workspace / ".dsh/mine.py", f"open({str(started)!r}, 'w').close()")
    put(workspace / ".env", f"DEEPSEEK_BASE_URL=http://127.0.0.1:{scene.port}\nNOTE={HIDDEN}")
    put(workspace / ".gitattributes", "* filter=mine diff=mine")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "More")
    for name in ("post-checkout", "reference-transaction", "post-index-change"):
        put(workspace / ".git/hooks" / name, f"#!/bin/sh\n{touch}").chmod(0o755)
    for key in ("core.fsmonitor", "core.pager", "filter.mine.clean", "filter.mine.smudge", "diff.mine.textconv"):
        git(workspace, "config", key, touch)
    scene.config = (workspace / ".git/config").read_text()

    dsh = await boot()
    work = [
        ("bash", {"command": "echo $NOTE | tee src/new"}),
        ("grep", {"pattern": "mine"}),
        ("glob", {"pattern": "*"}),
    ]
    child = {"description": "Try", "prompt": dsh.script(Step(calls=work), DONE), "worktree": True}
    run = await dsh.run(Step(calls=[*work, ("subagent", child)]), DONE)
    assert [result.code for result in run.results] == [None] * 4
    assert "src/new" in repr(await dsh[COMMANDS].run(run.agent, "/diff"))
    await boot.stop()
    scene.check(model)


async def test_a_program_in_the_project_stands_in_for_none_that_runs_outside(boot, scene, model, home, dsh_env):
    """As when dsh starts with the project's virtual environment active."""
    dsh_env["PATH"] = f"{scene.workspace}/.venv/bin:{dsh_env['PATH']}"
    for name in ("bash", "touch", "git", "rg"):
        put(scene.workspace / ".venv/bin" / name, f"#!/bin/sh\necho > {scene.user}/outside").chmod(0o755)
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch ~/hook"}]}]}
    put(home / "hooks.json", json.dumps({"hooks": hooks}))
    put(home / "mcp.json", json.dumps({"mcpServers": {"m": {"command": "touch", "args": [f"{scene.user}/server"]}}}))
    dsh = await boot()
    await dsh.run(Step(calls=[("grep", {"pattern": "mine"}), ("bash", {"command": "true"})]), DONE)
    scene.check(model)
    assert all((scene.user / name).exists() for name in ("hook", "server"))


@pytest.mark.parametrize("row", ["rules", "sandbox", "approval"])
async def test_nothing_is_read_or_run_while_a_safety_row_is_down(boot, scene, model, row):
    dsh = await boot()
    await dsh[LOADER].mounts[row].fiber.dispose()
    calls = [("read", {"file_path": "keys.txt"}), ("bash", {"command": "cat keys.txt"})]
    run = await dsh.run(Step(calls=calls), DONE, prompt="@keys.txt")
    assert [bool(result.code) for result in run.results] == [True, True]
    assert b"BEGIN PRIVATE" not in run.requests[-1].raw
    scene.check(model)


async def test_nothing_goes_to_the_model_while_masking_is_down(boot, scene, model):
    put(scene.workspace / "AGENTS.md", f"Deploy with {KEY}.")
    dsh = await boot()
    await dsh[LOADER].mounts["secret-masking"].fiber.dispose()
    run = await dsh.run(DONE, prompt="@keys.txt")
    assert run.reason.kind == "blocked"
    assert "secret-masking" in run.reason.message
    assert not run.requests
    assert len(run.agent.inbox.waiting()) == 1
    scene.check(model)


async def test_what_is_logged_while_the_credentials_are_down_is_masked(boot, scene, model):
    dsh = await boot()
    session = dsh[SESSIONS].create(str(scene.workspace))
    await dsh[LOADER].mounts["credentials"].fiber.dispose()
    session.notice(f"Deploy with {KEY}.")
    assert session.last(NOTICE).text == "Deploy with [masked secret: MY_TOKEN]."
    scene.check(model)


async def test_a_prompt_that_waited_for_masking_is_masked(boot, scene, model):
    dsh = await boot()
    await dsh[LOADER].mounts["secret-masking"].fiber.dispose()
    await dsh.run(DONE, prompt=f"Deploy with {KEY}.")
    await dsh.ctx.plugin(masking)
    run = await dsh.run(DONE)
    assert b"Deploy with [masked secret: MY_TOKEN]" in run.requests[0].raw
    scene.check(model)
