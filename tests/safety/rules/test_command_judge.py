"""Commands are only judged here, never run, unless a test calls the tool."""

import os
import shlex
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shell_rig import git, put, repository

from dsh.core.tools import TOOLS, Call
from dsh.safety.approval import Answer
from dsh.safety.rules import RULES, Entry, RuleError, Script
from dsh.safety.rules.scripts.reading import Reading
from dsh.safety.rules.syntax import Rule, parse

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def lines(name):
    text = Path(__file__).with_name(name).read_text(encoding="utf-8")
    return [command.replace("⏎", "\n") for line in text.splitlines() for command in line.split(" ¦ ")]


@pytest.fixture
async def dsh(boot, workspace, user_home):
    repository(workspace)
    for name in ("README.md", "src/a.py", "src/pkg/b.py", "src/build/rules.py", "out/tracked.txt"):
        put(workspace / name, "mine")
    git(workspace, "add", ".")
    for name in ("build/a.bin", "dist/a", "node_modules/a/b.js", "src/__pycache__/a.pyc", "run.log", "target/debug/a"):
        put(workspace / name, "output")
    put(user_home / "notes/a.txt", "mine")
    (workspace / "link").symlink_to("src")
    return await boot()


async def review(dsh, command):
    agent = await dsh.agent()
    call = Call("id", agent, dsh[TOOLS].offered(agent)["bash"], {}, dsh.ctx)
    return await dsh[RULES].review(call, Script(command))


async def test_ordinary_work_never_asks(dsh):
    assert {line: ask.reason for line in lines("ordinary.txt") if (ask := await review(dsh, line))} == {}


async def test_what_destroys_or_cannot_be_read_asks(dsh):
    assert [line for line in lines("destructive.txt") if not await review(dsh, line)] == []


async def test_a_question_says_that_there_is_more_only_if_there_is(dsh):
    ask = await review(dsh, "rm -rf $a $b $c $d $e $f")
    assert ask.reason == "This deletes paths that are not known before it runs."


async def test_the_rules_that_a_question_offers_settle_it(dsh):
    agent = await dsh.agent()
    for line in lines("destructive.txt"):
        entries = [Entry("allow", rule, "session") for rule in (await review(dsh, line)).rules]
        for entry in entries:
            await dsh[RULES].add(agent, entry)
        assert dsh[RULES].entries(agent) == entries
        assert not entries or not await review(dsh, line), line
        for entry in entries:
            await dsh[RULES].remove(agent, entry)


async def test_what_the_session_made_can_go_even_after_a_resume(dsh, workspace):
    asked = dsh.answer(Answer("rejected"))
    await dsh.call("bash", command="sh -c 'mkdir -p made/deep mixed && touch made/deep/a r1.csv r2.csv'")
    await dsh.call("write", file_path="written/a.txt", content="a")
    await dsh.call("bash", command="mv README.md mixed; sed -i s/mine/edited/ src/pkg/b.py")
    await dsh.resume()
    assert (await dsh.call("bash", command="rm -rf made written r*.csv")).code is None
    assert not asked
    assert not (workspace / "made").exists()
    for command in ("rm -rf mixed", "rm -rf src/pkg"):
        assert (await dsh.call("bash", command=command)).code == "DENIED"
    assert (workspace / "mixed/README.md").exists()


async def test_what_the_user_made_between_calls_is_theirs(dsh, workspace):
    await dsh.call("bash", command="true")
    for _ in range(2):  # File times are coarse, so the folder has to be well clear of both calls.
        time.sleep(0.03)
        put(workspace / "drafts/a.txt", "mine")
    assert (await dsh.call("bash", command="rm -rf drafts")).code == "DENIED"


@pytest.mark.parametrize(
    "script",
    [
        "(" * 5000 + "ls" + ")" * 5000,
        "ls;" * 6000,
        "eval " * 500 + "ls",
        "for a in 1 2 3 4; do " * 20 + "ls" + "; done" * 20,
        "for a in 1 2 3 4; do " * 20 + "x=1" + "; done" * 20,
    ],
    ids=["deep", "long", "wrapped", "loops", "loops without a command"],
)
def test_a_script_past_the_limits_is_not_trusted(script):
    assert Reading(script).doubts


NESTINGS = [
    "ls; {}", "true && {}", "ls | {}", "( {} )", "{{ {}; }}", "echo $( {} )", 'echo "$( {} )"', "cat <( {} )",
    "if true; then {}; fi", "while false; do {}; done", "for i in 1; do {}; done", "x=$( {} )", "ls\n{}",
    "bash -c {!r}", "eval {!r}", "timeout 5 env A=1 sh -c {!r}", "find . -exec sh -c {!r} ';'", "xargs bash -c {!r}",
]  # fmt: skip


@seeded
@given(st.lists(st.sampled_from(NESTINGS), max_size=5))
def test_no_nesting_hides_a_command(nestings):
    script = "touch z"
    for nesting in nestings:
        script = nesting.replace("!r", "").format(shlex.quote(script) if "!r" in nesting else script)
    assert ["touch", "z"] in [list(run.words) for run in Reading(script).runs]


PIECES = [
    "a", "é", "-r", "'b c'", '"d e"', "\\ ", "\\'", '"\\""', "''", '"\\a"', "'\\'", "$V", '"$V"', '" ${V} "', "1", "=",
    " ", " ",
]  # fmt: skip
SYNTAX = [*"$(){}`'\"\\;|&<>\n#=*  \ud800", "<<", "rm", "cd", "find", "-exec", "xargs", "git", "sh", "-c", "for"]


@settings(seeded, max_examples=100)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6))
def test_words_are_those_that_bash_sees(pieces):
    script = f"V=v; printf '%s\\n' first {''.join(pieces).replace('$V', '${V}')}"
    printed = subprocess.run(
        ["bash", "-c", script], capture_output=True, encoding="utf-8", env={"PATH": os.defpath}
    ).stdout
    reading = Reading(script)
    # Spaces around a word name no other program or flag.
    assert reading.doubts or " ".join(reading.runs[0].words[2:]).split() == printed.split()


@seeded
@given(st.lists(st.sampled_from(SYNTAX)))
def test_any_text_can_be_read(pieces):
    assert all(run.words for run in Reading("".join(pieces)).runs)


@seeded
@given(
    st.sampled_from(["", "bash(", "read(", "site(", "env:"]),
    st.text("ab.*/ '\"\\;()é:\n", max_size=12),
    st.sampled_from(["", ")"]),
)
def test_a_rule_is_refused_or_survives_being_written(start, middle, end):
    try:
        rule = parse(start + middle + end)
    except RuleError:
        return
    assert parse(str(rule)) == rule


@seeded
@given(st.lists(st.text("ab '\"\\;|$é", max_size=4), min_size=1, max_size=4))
def test_an_exact_rule_covers_its_command_and_no_longer_one(words):
    rule = parse(str(Rule("bash", tuple(words))))
    assert rule.covers(words)
    assert not rule.covers([*words, "more"])


async def test_a_tool_named_by_a_variable_does_not_get_past_a_rule(dsh):
    await dsh[RULES].add(await dsh.agent(), Entry("deny", "bash(gcc *)", "session"))
    assert "may forbid this" in (await review(dsh, "$CC a.c")).reason
