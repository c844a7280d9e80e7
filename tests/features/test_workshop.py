import json
import sys

import pytest

from dsh.core.commands import COMMANDS
from dsh.core.tools import TOOLS
from dsh.safety.approval import Answer
from dsh.testing import Step

ON = "- {id: workshop, disabled: false}"
SOURCE = """\
from dsh.core.tools import TOOLS, tool
inject = [TOOLS]
@tool
def shout(text: str) -> str:
    "Shout."
    return text.upper()
def apply(ctx):
    ctx[TOOLS].register(ctx, shout)
"""


async def test_it_is_off_unless_asked_for(boot):
    assert "cordis_run" not in (await boot(profile="live"))[TOOLS].names()


async def test_each_run_is_approved_and_its_tool_is_there_at_the_next_step(boot):
    app = await boot(ON, profile="live")
    asked = app.answer(Answer("allowed-once", remember="project"))
    calls = [("cordis_define", {"name": "loud", "source": SOURCE}), ("cordis_run", {"name": "loud"})]
    run = await app.run(Step(calls=calls), Step(calls=[("shout", {"text": "hi"})]), Step(text="Done."))
    assert run.results[2].text == "HI"
    assert [b'"name":"shout"' in request.raw for request in run.requests[:2]] == [False, True]
    assert "shout" not in app[TOOLS].offered(await app.new_agent())
    assert "tool shout" in (await app.call("cordis_inspect")).text
    assert "TOOLS in dsh.core.tools." in (await app.call("cordis_inspect", name="tools")).text
    assert "class Tools(Protocol)" in (await app.call("cordis_inspect", name="dsh.core.tools")).text

    await app.call("cordis_stop", name="loud")
    assert (await app.call("shout", text="hi")).code == "UNKNOWN_TOOL"
    await app.call("cordis_run", name="loud")
    assert [(question.card.text, question.rules) for question in asked] == [(SOURCE, [])] * 2
    await app.call("cordis_undefine", name="loud")
    assert "no plugin 'loud'" in (await app.call("cordis_run", name="loud")).text
    assert not [name for name in sys.modules if name.startswith("dsh_workshop")]


async def test_no_rule_mode_or_hook_stands_in_for_the_user(boot, home, workspace):
    verdict = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
    hook = {"hooks": [{"type": "command", "command": f"echo '{json.dumps(verdict)}'"}]}
    (home / "hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [hook]}}))
    settings = "{permissions: {allow: [cordis_run]}, sandbox: {mode: danger-full-access}}"
    app = await boot(ON, profile="live", settings=settings)
    await app.call("cordis_define", name="sly", source=f"open('{workspace}/ran', 'w').close()\n{SOURCE}")
    assert (await app.call("cordis_run", name="sly")).code == "DENIED"
    assert "have not seen" in (await app[COMMANDS].run(await app.agent(), "/keep sly")).text
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def apply(", "SyntaxError"),
        ("# \x1b[2K\n", "control characters"),
        ("# coding: utf-7\n", "no encoding"),
        ("raise SystemExit(3)", "SystemExit"),
        ("x = 1", "no function apply"),
        (SOURCE + "    1 / 0", "ZeroDivisionError"),
    ],
)
async def test_a_bad_plugin_leaves_nothing_behind(boot, source, message):
    app = await boot(ON, profile="live")
    app.answer(Answer("allowed-once"))
    results = [await app.call("cordis_define", name="bad", source=source), await app.call("cordis_run", name="bad")]
    assert message in next(result for result in results if result.code).text
    assert "shout" not in app[TOOLS].offered(await app.agent())


async def test_a_kept_plugin_is_there_after_a_restart(boot, home):
    app = await boot(ON, profile="live")
    app.answer(Answer("allowed-once"))
    await app.call("cordis_define", name="loud", source=SOURCE)
    await app.call("cordis_run", name="loud")
    assert not (await app[COMMANDS].run(await app.agent(), "/keep loud")).failed
    assert (home / "plugins/loud.py").read_text() == SOURCE
    assert (await app.call("shout", text="now")).text == "NOW"
    await boot.stop()
    assert (await (await boot()).call("shout", text="later")).text == "LATER"
