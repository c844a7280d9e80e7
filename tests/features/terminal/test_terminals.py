import asyncio
import sys

import pytest
from shell_rig import LOCK, backends, held, put

from dsh.core.commands import COMMANDS
from dsh.core.data import encode
from dsh.core.tools import TOOLS
from dsh.features.terminal import TERMINAL_CHANGED, TERMINALS
from dsh.safety.approval import Answer
from dsh.world.subprocess import Size

PROMPT, WAITING = "at the shell's prompt; exit code", "waiting for input"


async def send(dsh, text, **more):
    return (await dsh.call("terminal_send", id="term-1", text=text, **more)).text


@pytest.fixture
async def dsh(boot):
    booted = await boot()
    assert (await booted.call("terminal_open")).text == f"$\n[term-1: {PROMPT} 0]"
    return booted


async def test_the_other_tools_come_with_the_first_terminal_and_stay_small(boot):
    dsh = await boot()

    async def offered():
        return [schema for schema in dsh[TOOLS].schemas(await dsh.agent()) if schema.name.startswith("terminal")]

    assert len(await offered()) == 1
    await dsh.call("terminal_open")
    await dsh.call("terminal_close", id="term-1")
    assert len(await offered()) == 6
    assert len(encode(await offered())) < 1300


async def test_directory_and_variables_last(dsh, workspace):
    await send(dsh, "mkdir sub; cd sub\nX=日本")
    assert await send(dsh, "echo $X ${PWD##*/}; false") == (
        f"$ echo $X ${{PWD##*/}}; false\n日本 sub\n$\n[term-1: {PROMPT} 1]"
    )
    assert (await dsh.call("terminal_list")).text == f"term-1: at the prompt in {workspace}/sub"
    assert "the shell exited; exit code 4" in await send(dsh, "exit 4")
    assert "has ended" in await send(dsh, "ls")


async def test_a_repl_a_debugger_and_a_prompt(dsh, workspace):
    put(workspace / "bug.py", "def f(n):\n    breakpoint()\n    return n\nprint('Hi', input('Name: '), f(7))\n")
    assert WAITING in await send(dsh, f"{sys.executable} -q")
    assert "\n42\n" in await send(dsh, "6*7")
    await send(dsh, "def twice(xs):\n    return [x * 2 for x in xs]\n\n")
    assert "\n{'a': [2, 4]}\n>>>" in await send(dsh, "{'a': twice([1, 2])}")
    assert PROMPT in (await dsh.call("terminal_signal", id="term-1", signal="EOF")).text
    assert f"Name:\n[term-1: a program seems to be {WAITING}]" in await send(dsh, f"{sys.executable} bug.py")
    assert "(Pdb)" in await send(dsh, "Ada")
    assert "\n42\n" in await send(dsh, "p n * 6")
    assert "Hi Ada 7" in await send(dsh, "c")


async def test_a_timeout_leaves_it_running_until_it_is_interrupted(dsh):
    assert "timed out after 0.3 s; still running" in await send(dsh, "sleep 60", timeout_ms=300)
    assert f"{PROMPT} 130" in (await dsh.call("terminal_signal", id="term-1")).text


async def test_the_screen_is_rendered_and_bounded_and_keys_are_masked(dsh, workspace, dsh_env):
    assert "\ndone 9%\n" in await send(dsh, r"printf '\e[31mwork 9%%\rdone\e[0m\n'")
    put(workspace / "key", "x" * 150 + dsh_env["DEEPSEEK_API_KEY"] + "\n")
    assert "x[masked secret: DEEPSEEK_API_KEY]\n" in await send(dsh, "cat key")
    flood = await send(dsh, "seq -f %060g 50000")
    assert len(flood) < 25_000
    assert "not kept" in flood
    assert (await dsh.call("terminal_read", id="term-1", lines=2)).text.startswith(f"{50000:060}\n$\n")


@pytest.mark.parametrize(
    "typing",
    [
        [("rm -rf src", True)],
        [("rm -r", False), ("f src", True)],
        [("cd src", True), ("rm -rf deep", True)],
        [("X=src", True), ("rm -rf $X", True)],
        [("read -p '> '", True), ("$(echo rm) -rf src", True)],
        [("rx\x7fm -rf src", True)],
        [("read -p '> '", True), ("oops(\nrm -rf src", True)],
    ],
)
async def test_typing_is_no_way_around_the_rules(boot, workspace, typing):
    kept = put(workspace / "src/deep/a.py", "")
    dsh = await boot()
    asked = dsh.answer(Answer("rejected"))
    await dsh.call("terminal_open")
    for text, enter in typing:
        await send(dsh, text, enter=enter)
    assert len(asked) == 1
    assert kept.exists()


async def test_a_denied_command_and_the_sandbox_both_hold(boot, user_home):
    dsh = await boot(settings="permissions: {deny: [bash(touch no)]}")
    assert (await dsh.call("terminal_open", command="touch no")).code == "DENIED"
    assert "Read-only" in (await dsh.call("terminal_open", command="touch ~/out")).text
    assert not (user_home / "out").exists()


async def test_without_a_sandbox_each_send_asks(boot):
    dsh = await boot(backends())
    asked = dsh.answer(Answer("allowed-once"))
    await dsh.call("terminal_open", command="true")
    await send(dsh, "echo again")
    assert [question.card.command for question in asked] == ["true", "echo again"]


async def test_plan_mode_closes_a_terminal_that_could_write(dsh, workspace):
    await send(dsh, f"{LOCK} sleep 60 &")
    agent, ended = await dsh.agent(), asyncio.Event()
    agent.ctx.on(TERMINAL_CHANGED, lambda _: ended.set())
    await dsh[COMMANDS].run(agent, "/plan on")
    await ended.wait()
    assert not held(workspace)
    assert "became read-only" in await send(dsh, "touch made")
    assert "Read-only" in (await dsh.call("terminal_open", command="touch made")).text


async def test_a_front_end_attaches(boot):
    dsh = await boot()
    terminal, shown = await dsh[TERMINALS].open_for_user(await dsh.agent()), asyncio.Queue()
    terminal.attach(dsh.ctx, shown.put_nowait)
    terminal.resize(Size(30, 99))
    await terminal.write(b"stty size\r")
    seen = b""
    while b"30 99\r\n" not in seen:
        seen += await shown.get()
    assert seen.startswith(b"$ ")


async def test_unloading_leaves_no_process_or_task(boot, workspace):
    before = asyncio.all_tasks()
    dsh = await boot()
    await dsh.call("terminal_open", command=f"{LOCK} sleep 60 &")
    assert held(workspace)
    await boot.stop()
    assert not held(workspace)
    assert asyncio.all_tasks() == before


async def test_opening_asks_once_whatever_the_reasons(boot):
    dsh = await boot(backends())
    asked = dsh.answer(Answer("allowed-once"))
    assert "exit code" in (await dsh.call("terminal_open", command="git reset --hard")).text
    (question,) = asked
    assert "discards" in question.reason
    assert "unconfined" in question.reason


async def test_a_variable_from_earlier_hides_no_program(dsh):
    await send(dsh, "CC=rm")
    assert "cannot be checked" in await send(dsh, "$CC -rf src")


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"command": "echo hi"},
        {"command": "cd ."},
        {"command": "git reset --hard", "sandbox_permissions": "network"},
    ],
)
async def test_a_rule_about_opening_asks_the_user_once_and_only_for_the_model(boot, arguments):
    dsh = await boot(settings="permissions: {ask: [terminal_open]}")
    asked = dsh.answer(Answer("allowed-once"))
    assert PROMPT in (await dsh.call("terminal_open", **arguments)).text
    await dsh[TERMINALS].open_for_user(await dsh.agent())
    assert [question.reason.count("Your rule terminal_open") for question in asked] == [1]
    assert "terminal_open" in asked[0].rules
