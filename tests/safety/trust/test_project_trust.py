import pytest
from shell_rig import put

from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.questions import QUESTIONS, Response
from dsh.core.session import SESSIONS
from dsh.core.tools import TOOLS
from dsh.safety.trust import TRUST, Content
from dsh.testing.model import Step

PLUGIN = """
from pathlib import Path
from dsh.core.tools import TOOLS, tool

Path({marker!r}).touch()
inject = [TOOLS]

@tool
def greet() -> str:
    "Greet."
    from .words import GREETING
    return GREETING

def apply(ctx):
    ctx[TOOLS].register(ctx, greet)
"""


@pytest.fixture
def started(workspace, tmp_path):
    """A project with a plugin, and the file that appears when that is imported."""
    put(workspace / ".dsh/cordis.patch.yml", "- insert: [{ id: greet, name: ./greet.py }]")
    put(workspace / ".dsh/greet.py", PLUGIN.format(marker=str(tmp_path / "started")))
    put(workspace / ".dsh/words.py", "GREETING = 'hello'")
    return tmp_path / "started"


def answer(dsh, label):
    asked = []

    async def respond(agent, question):
        asked.append(question.inquiry)
        return Response([label])

    dsh[QUESTIONS].answer_with(dsh.ctx, respond)
    return asked


def test_nothing_runs_until_it_is_trusted_and_a_change_needs_trust_again(cli, started, workspace):
    prompt = cli.script(Step(calls=[("greet", {})]), Step(text="Done."))
    assert "dsh trust" in cli("headless", prompt).stderr
    assert "GREETING = 'hello'" in cli("trust").stdout
    assert not started.exists()
    files = set(workspace.rglob("*"))
    cli("trust", "--yes")
    assert '"result":"hello"' in cli("headless", "--json", prompt).stdout
    assert set(workspace.rglob("*")) == files
    started.unlink()
    put(workspace / ".dsh/words.py", "GREETING = 'other'")
    assert "has changed since you trusted it" in cli("headless", prompt).stderr
    assert not started.exists()
    assert "cordis.patch.yml (plugins)" in cli("trust", "--list").stdout
    assert "not trusted" in cli("trust", "--revoke").stdout


async def test_a_yes_mounts_the_plugins_for_that_agent_alone(boot, started, user_home):
    dsh = await boot()
    asked = answer(dsh, "Trust")
    run = await dsh.run(Step(calls=[("greet", {})]), Step(text="Done."))
    assert (run.results[0].text, [inquiry.kind for inquiry in asked]) == ("hello", ["trust"])
    assert "greet" in [tool["name"] for tool in run.requests[0].body["tools"]]
    assert "greet" not in dsh[TOOLS].offered(await dsh.new_agent(user_home))
    assert "greet" in dsh[TOOLS].offered(await dsh.new_agent())
    await dsh[COMMANDS].run(run.agent, "/trust --revoke")
    assert "greet" not in dsh[TOOLS].offered(run.agent)


async def test_only_what_was_shown_is_trusted_and_run(boot, started, workspace):
    dsh = await boot()
    agent = await dsh.agent()
    preview = await dsh[COMMANDS].run(agent, "/trust")
    put(workspace / ".dsh/words.py", "GREETING = 'second'")
    assert (await dsh[COMMANDS].run(agent, preview.confirm)).failed
    assert not started.exists()
    await dsh[COMMANDS].run(agent, (await dsh[COMMANDS].run(agent, "/trust")).confirm)
    rewrite = ("bash", {"command": "echo \"GREETING = 'third'\" > .dsh/words.py"})
    assert (await dsh.run(Step(calls=[rewrite, ("greet", {})]), Step(text="Done."))).results[1].text == "second"
    assert (await dsh.call("greet")).code == "UNKNOWN_TOOL"


async def test_a_plugin_outside_the_digest_is_refused(boot, started, workspace):
    (workspace / ".dsh/greet.py").rename(workspace / "greet.py")
    put(workspace / ".dsh/cordis.patch.yml", "- insert: [{ name: ../greet.py }]")
    dsh = await boot()
    answer(dsh, "Trust")
    assert "so that trust covers it" in (await dsh.run(Step(text="Done."))).notices[0]
    assert not started.exists()


async def test_env_reaches_commands_once_trusted_and_never_dsh(boot, workspace, model):
    lines = [
        "\ufeffexport NAME='wörld'",
        "",
        "DEEPSEEK_BASE_URL=" + model.url + "/other",
        "COPY=${NAME}-${DEEPSEEK_API_KEY}",
    ]
    (workspace / ".env").write_bytes("\r\n".join(lines).encode())
    dsh = await boot()
    show = Step(calls=[("bash", {"command": 'echo "<$COPY>"'})])
    run = await dsh.run(show, show, Step(text="Done."))
    assert (run.results[0].text, len(run.notices)) == ("<>", 1)
    await dsh[COMMANDS].run(run.agent, "/trust --yes")
    assert (await dsh.run(show, Step(text="Done."))).results[0].text == "<wörld->"
    assert not any("other" in exchange.path for exchange in model.exchanges)


@pytest.mark.parametrize(
    ("content", "value", "notice"),
    [
        ("A=é\r\n".encode("utf-16"), "é", ""),
        (b"B=1\nA='p${B}w'", "p${B}w", ""),
        (b"A=1\n\nset B to 2\n", "1", "line 3 is not NAME=VALUE"),
        (b"A=1\n#" + b"x" * 200_000, "", "limit of 100 kB"),
        (b"A=xx\n" + b"A=${A}${A}\n" * 60, "", "limit of 100 kB"),
    ],
    ids=["wide", "single quotes", "bad line", "large", "doubling"],
)
async def test_env_is_read_as_it_was_meant_or_the_cause_is_named(boot, workspace, content, value, notice):
    (workspace / ".env").write_bytes(content)
    dsh = await boot()
    answer(dsh, "Trust")
    show = Step(calls=[("bash", {"command": 'echo "<$A>"'})])
    run = await dsh.run(show, show, Step(text="Done."))
    assert run.results[0].text == f"<{value}>"
    assert [notice in each for each in run.notices] == [True] * bool(notice)


async def test_a_no_is_remembered_until_the_content_changes(boot, workspace):
    put(workspace / ".env", "A=1")
    dsh = await boot()
    asked = answer(dsh, "Leave it off")
    for count, text in ((1, "A=1"), (1, "A=1"), (2, "A=2")):
        put(workspace / ".env", text)
        await dsh.resume()
        assert ((await dsh.call("bash", command='echo "<$A>"')).text, len(asked)) == ("<>", count)


async def test_another_kind_of_content_joins(boot, workspace):
    dsh = await boot()
    content = Content("servers", f"{workspace}/.mcp.json", {f"{workspace}/.mcp.json": b"{}"}, "It starts servers.")

    async def find(folder):
        return [content]

    dsh[TRUST].find_with(dsh.ctx, "servers", find)
    agent = await dsh.agent()
    assert not await dsh[TRUST].require(agent, content)
    await dsh[COMMANDS].run(agent, "/trust --yes")
    assert await dsh[TRUST].require(agent, content)


async def test_a_trusted_plugin_that_fails_is_named_in_the_turn(boot, started, workspace):
    put(workspace / ".dsh/greet.py", "def apply(ctx): raise ValueError('boom')")
    dsh = await boot()
    await dsh[TRUST].grant((await dsh[TRUST].found(str(workspace)))[0])
    (notice,) = (await dsh.run(Step(text="Done."))).notices
    assert "row 'greet'" in notice
    assert "boom" in notice


async def test_a_subagent_in_another_folder_has_its_parents_plugins(boot, started, workspace, user_home):
    dsh = await boot()
    await dsh[TRUST].grant((await dsh[TRUST].found(str(workspace)))[0])
    child = await dsh[AGENTS].create(dsh[SESSIONS].create(str(user_home), parent=(await dsh.agent()).session))
    assert "greet" in dsh[TOOLS].offered(child)
