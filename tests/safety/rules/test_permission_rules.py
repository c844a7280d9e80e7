import asyncio
import json

import pytest
from shell_rig import put

from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.session import SESSIONS
from dsh.core.tools import TOOLS, TOOLS_PRE_EXECUTE, Allow, Call, ToolError
from dsh.core.ui import DiffCard, TerminalCard
from dsh.launch import UsageError
from dsh.safety.approval import Answer
from dsh.safety.rules import RULES, Entry, Visit
from dsh.safety.sandbox import SANDBOX
from dsh.testing.model import Step

NO = Answer("rejected")


def rules(**lists):
    return json.dumps({"permissions": lists})


async def test_each_part_of_a_compound_command_needs_a_rule(boot, workspace):
    dsh = await boot(settings=rules(ask=["bash"], allow=["bash(ls *)", "bash(wc *)"]))
    asked = dsh.answer(NO)
    for command in ("ls | wc -l", "cd . && timeout 5 ls -a 2>/dev/null"):
        assert (await dsh.call("bash", command=command)).code is None
    assert not asked
    refused = ["ls; touch z", "ls $(touch z)", "ls > z", "./ls", "PATH=. ls", "ls 'unclosed"]
    refused += ["$CC z", "./$t", 'eval "$(pyenv init -)"', "$SHELL -c 'touch z'", "ls() { touch z; }; ls"]
    refused += ["ls <<'E' 2>&1 | tee z\na\nE", "ls <<'E' > z; ls\na\nE", "c=ls; ls || c=touch; $c z"]
    for command in refused:
        assert (await dsh.call("bash", command=command)).code == "DENIED"
    assert [question.card for question in asked] == [TerminalCard(command) for command in refused]
    assert [question.rules for question in asked[:3]] == [["bash(touch z *)"], ["bash(touch z *)"], ["write(./z)"]]
    assert not (workspace / "z").exists()


@pytest.mark.parametrize("scope", ["session", "project"])
async def test_always_stores_the_rule_that_it_shows(boot, workspace, tmp_path, scope):
    dsh = await boot(settings=rules(ask=["bash"]))
    asked = dsh.answer(Answer("allowed-once", remember=scope), NO)
    await dsh.call("bash", command="echo hello")
    agent = await dsh.resume()
    assert dsh[RULES].entries(agent)[1:] == [Entry("allow", rule, scope) for rule in asked[0].rules]
    assert (await dsh.call("bash", command="echo hello again")).text == "hello again"
    assert len(dsh[RULES].entries(await dsh.new_agent())) == (2 if scope == "project" else 1)
    assert len(dsh[RULES].entries(await dsh.new_agent(tmp_path))) == 1
    assert list(workspace.iterdir()) == []


async def test_one_question_covers_destruction_and_the_network(boot, workspace):
    put(workspace / "src/a.py", "mine")
    dsh = await boot()
    asked = dsh.answer(Answer("rejected", "keep src"), Answer("allowed-once"))
    assert "keep src" in (await dsh.call("bash", command="rm -rf src", sandbox_permissions="network")).text
    assert (workspace / "src").exists()
    await dsh.call("bash", command="rm -rf src", sandbox_permissions="network")
    assert [question.rules for question in asked] == [["bash(rm -rf src)", "network"]] * 2
    assert not (workspace / "src").exists()


async def test_a_wide_allow_covers_neither_a_narrower_ask_nor_destruction(boot):
    dsh = await boot(settings=rules(allow=["bash(git *)"], ask=["bash(git tag *)"]))
    for command, code in {"git --version": None, "git -C . tag a": "DENIED", "git reset --hard": "DENIED"}.items():
        assert (await dsh.call("bash", command=command)).code == code


async def test_nothing_overrides_a_deny(boot, workspace):
    dsh = await boot(settings=rules(deny=["bash(touch *)", "glob", "network"], allow=["bash", "glob", "network"]))
    asked = dsh.answer(Answer("allowed-once"))

    async def allow(call, next):
        return Allow()

    dsh.ctx.on(TOOLS_PRE_EXECUTE, allow, priority=10_000)
    assert "bash(touch *)" in (await dsh.call("bash", command="env /usr/bin/touch z")).text
    assert (await dsh.call("glob", pattern="*")).code == "DENIED"
    for permission in ("network", "danger-full-access"):
        assert (await dsh.call("bash", command="true", sandbox_permissions=permission)).code == "DENIED"
    assert not asked
    assert not (workspace / "z").exists()


async def test_path_rules_hold_on_resolved_paths(boot, workspace):
    for name in ("private/a.txt", "deep/key.pem", "vendor/lib.txt", "open.txt"):
        put(workspace / name, f"needle in {name}")
    (workspace / "alias").symlink_to("deep/key.pem")
    (workspace / "door").symlink_to("vendor")
    dsh = await boot(settings=rules(deny=["read(private/**)", "read(*.pem)", "write(vendor)"]))
    for tool, arguments in [
        ("read", {"file_path": "alias"}),
        ("read", {"file_path": "vendor/../private/a.txt"}),
        ("grep", {"pattern": "needle", "path": "private"}),
        ("write", {"file_path": "door/new.txt", "content": "", "sandbox_permissions": "danger-full-access"}),
        ("bash", {"command": "cd deep && cat *"}),
        ("bash", {"command": "echo > door/lib.txt"}),
    ]:
        assert "the user's rule" in (await dsh.call(tool, **arguments)).text
    assert (await dsh.call("glob", pattern="*.{txt,pem}")).text.split() == ["open.txt", "vendor/lib.txt"]
    assert "pem" not in (await dsh.call("grep", pattern="needle")).text
    # Paths that are spelt out are closed by the sandbox too.
    hidden = await dsh.call("bash", command="cat $(echo private)/a.txt; touch $(echo vendor)/b")
    assert "needle" not in hidden.text
    assert not (workspace / "vendor/b").exists()


async def test_asking_about_paths_shows_the_diff_and_keeps_searches_out(boot, workspace):
    put(workspace / "notes/a.txt", "needle")
    dsh = await boot(settings=rules(ask=["write(*.lock)", "read(notes)"]))
    asked = dsh.answer(NO, NO, Answer("allowed-once"))
    assert (await dsh.call("write", file_path="a.lock", content="new\n")).code == "DENIED"
    assert isinstance(asked[0].card, DiffCard)
    assert "+new" in asked[0].card.diff
    assert (await dsh.call("write", file_path="a.txt", content="")).code is None
    assert "No matches" in (await dsh.call("grep", pattern="needle")).text
    assert (await dsh.call("read", file_path="notes/a.txt")).code == "DENIED"
    assert "needle" in (await dsh.call("grep", pattern="needle", path="notes")).text
    assert [question.rules for question in asked] == [["write(./a.lock)"], ["read(./notes/a.txt)"], ["read(./notes)"]]


async def test_sites(boot):
    dsh = await boot(settings=rules(allow=["site(*.Example.com)"], deny=["site(bad.example.com)"]))
    agent = await dsh.agent()
    call = Call("id", agent, dsh[TOOLS].offered(agent)["read"], {}, dsh.ctx)
    for url in ("https://example.com/a", "http://DOCS.example.com.:8080"):
        assert await dsh[RULES].review(call, Visit(url)) is None
    assert (await dsh[RULES].review(call, Visit("https://example.com@notexample.com"))).rules == [
        "site(notexample.com)"
    ]
    for url in ("https://bad.example.com", "https://a.invalid\\@example.com", "http://[", "nothing"):
        with pytest.raises(ToolError):
            await dsh[RULES].review(call, Visit(url))


async def test_a_subagent_holds_what_its_ancestors_hold(boot, workspace):
    dsh = await boot()
    parent, grant = await dsh.agent(), Entry("allow", "network", "session")
    await dsh[RULES].add(parent, grant)
    child = await dsh[AGENTS].create(dsh[SESSIONS].fork(parent.id, parent=parent.session))
    grandchild = await dsh[AGENTS].create(dsh[SESSIONS].create(str(workspace), parent=child.session))
    assert (await dsh[SANDBOX].policy(grandchild)).network
    await dsh[RULES].remove(parent, grant)
    assert not (await dsh[SANDBOX].policy(child)).network
    await dsh[RULES].add(grandchild, denial := Entry("deny", "read", "session"))
    assert dsh[RULES].entries(parent) == [denial]
    await parent.dispose()
    assert dsh[RULES].entries(grandchild) == [denial]


async def test_the_command_edits_rules_and_settings_apply_live(boot, home):
    dsh = await boot(settings="# mine\n")
    agent = await dsh.agent()
    shown = await dsh[COMMANDS].run(agent, "/permissions deny bash(echo  *) --settings")
    assert shown.cards[0].rows == [["deny", "bash(echo *)", "settings"]]
    assert "# mine" in (home / "settings.yml").read_text()
    assert (await dsh.call("bash", command="echo a")).code == "DENIED"
    assert "no rules" in (await dsh[COMMANDS].run(agent, "/permissions remove bash(echo *)")).text
    assert "'network'" in (await dsh[COMMANDS].run(agent, "/permissions allow netwrok")).text
    (home / "settings.yml").write_text(rules(deny=["bsah"]))
    run = await dsh.run(Step(calls=[("bash", {"command": "echo a"})]), Step(text="Done."))
    assert "'bsah' names no tool" in run.notices[0]


async def test_a_malformed_rule_in_the_settings_stops_the_start(boot):
    with pytest.raises(UsageError, match=r"settings.yml:1: .*'Bash\(ls\)' is not a rule. Did you mean 'bash'"):
        await boot(settings=rules(deny=["Bash(ls)"]))


async def test_writers_lose_no_rule_and_a_damaged_file_runs_nothing(boot, home, workspace):
    first, second = await boot(), await boot()
    adders = [(dsh[RULES], await dsh.agent()) for dsh in (first, second)] * 8
    await asyncio.gather(*(r.add(a, Entry("deny", f"bash(p{n})", "project")) for n, (r, a) in enumerate(adders)))
    assert len(first[RULES].entries(await first.agent())) == 16
    (home / "permissions.json").write_text("{")
    run = await first.run(Step(calls=[("bash", {"command": "touch z"})]), Step(text="Done."))
    assert "permissions.json cannot be read" in run.reason.message
    assert not (workspace / "z").exists()


def test_headless_names_the_flag_that_allows_a_command(cli, workspace):
    put(workspace / "src/a.py", "mine")
    prompt = cli.script(Step(calls=[("bash", {"command": "rm -rf src"})]), Step(text="Done."))
    refused = cli("headless", prompt)
    assert (refused.returncode, "--allow 'bash(rm -rf src)'" in refused.stderr) == (3, True)
    for rule in ("bash(rm", "netwrok"):
        mistaken = cli("headless", "--allow", rule, prompt)
        assert (mistaken.returncode, rule in mistaken.stderr) == (2, True)
    assert (workspace / "src").exists()
    assert cli("headless", "--allow", "bash(rm *)", prompt).returncode == 0
    assert not (workspace / "src").exists()
