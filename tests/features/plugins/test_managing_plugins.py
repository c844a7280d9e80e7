import msgspec
import pytest

from cordis import CordisError
from dsh.core.commands import COMMANDS
from dsh.core.tools import TOOLS
from dsh.core.ui import plain
from dsh.features.plugins import PLUGINS, Wait

GREET = '''
from dsh.core.tools import TOOLS, tool
inject = [TOOLS]

@tool
def greet(name: str) -> str:
    """Greet."""
    return f"Hello, {name}!"

def apply(ctx):
    ctx[TOOLS].register(ctx, greet)
'''


def rows(app):
    return {row.id: row for row in app[PLUGINS].tree().rows}


async def test_the_tree_says_what_runs_what_waits_and_what_failed(boot, tmp_path):
    (tmp_path / "typo.py").write_text("inject = ['tolls']\ndef apply(ctx): pass")
    (tmp_path / "crash.py").write_text("def apply(ctx): 1 / 0")
    patch = "- insert: [{id: typo, name: ./typo.py}, {id: crash, name: ./crash.py}, {name: ./gone.py}]"
    app = await boot(patch, profile="live", healthy=False)
    tree, found = app[PLUGINS].tree(), rows(app)
    assert found["typo"].plugin.waits_for == [Wait("tolls", "tools")]
    assert found["crash"].plugin.error == "ZeroDivisionError: division by zero"
    assert [found[name].plugin.state for name in ("typo", "", "telemetry")] == ["pending", "failed", "disabled"]
    assert "tool read" in found["read"].plugin.effects
    assert "maxParallel" in found["tools"].config_schema["$defs"]["Config"]["properties"]
    assert tree.services["llm"] == "llm"
    (event,) = [event for event in tree.events if event.name == "tools/pre-execute"]
    assert (event.mode, event.listeners[0].plugin) == ("waterfall", "rules")
    assert b'"waitsFor"' in msgspec.json.encode(tree)
    output = await app[COMMANDS].run(await app.agent(), "/inspect typo")
    assert "waits for: tolls (did you mean tools?)" in plain(output.cards[0])


async def test_changes_apply_without_a_restart_and_keep_comments(boot, home):
    (home / "cordis.patch.yml").write_text("# mine\n- {id: lsp, disabled: true}  # slow\n")
    app = await boot(profile="live")
    assert (await app[PLUGINS].disable("todo")).warnings == []
    assert "todo_write" not in app[TOOLS].names()
    await app[PLUGINS].enable("todo")
    assert "todo_write" in app[TOOLS].names()
    config = {"seconds": {"grep": {"!expr": "60 * 2"}}}
    await app[PLUGINS].configure("tool-timeout", config, "profile")
    assert rows(app)["tool-timeout"].config == config
    assert "# slow" in (home / "cordis.patch.yml").read_text()
    assert any("'job-tools'" in warning for warning in (await app[PLUGINS].disable("jobs")).warnings)
    await app[PLUGINS].enable("architect-loop", instead_of="loop")
    assert rows(app)["architect-loop"].plugin.state == "active"
    with pytest.raises(CordisError, match="comes later"):
        await app[PLUGINS].enable("lsp", "profile")


async def test_a_change_that_would_not_start_is_not_written(boot, home, workspace):
    (workspace / "crash.py").write_text("def apply(ctx): 1 / 0")
    plugins = (await boot(profile="live"))[PLUGINS]
    for change, message in [
        (plugins.disable("approval"), "dsh needs the row"),
        (plugins.disable("tod"), "Did you mean 'todo'"),
        (plugins.enable("todo", instead_of="sandbox"), "waiting for the service 'sandbox'"),
        (plugins.configure("tools", {"maxParalel": 2}), "Did you mean 'maxParallel'"),
        (plugins.add("crash.py"), "ZeroDivisionError"),
        (plugins.add("./absent.py"), "does not exist"),
        (plugins.add("--index-url=x"), "is not a file"),
        (plugins.remove("todo"), "Disable it instead"),
    ]:
        with pytest.raises(CordisError, match=message):
            await change
    assert not (home / "cordis.patch.yml").exists()
    assert not (home / "plugins/crash.py").exists()


async def test_a_file_is_copied_updated_and_removed(boot, home, workspace):
    (workspace / "greet.py").write_text(GREET)
    app = await boot(profile="live")
    await app[PLUGINS].add("greet.py")
    assert (await app.call("greet", name="Ada")).text == "Hello, Ada!"
    (workspace / "greet.py").write_text("broken(")
    with pytest.raises(CordisError, match="SyntaxError"):
        await app[PLUGINS].add("greet.py")
    assert (home / "plugins/greet.py").read_text() == GREET
    (workspace / "greet.py").write_text(GREET.replace("Hello", "Ahoy"))
    await app[PLUGINS].add("greet.py")
    assert (await app.call("greet", name="Ada")).text == "Ahoy, Ada!"
    await app[PLUGINS].remove("greet")
    assert "greet" not in rows(app)
    assert "Ahoy" in (home / "plugins/removed/greet.py").read_text()


async def test_a_trial_does_not_run_what_the_agent_could_have_written(boot, workspace):
    (workspace / "mine.py").write_text("def apply(ctx): pass")
    app = await boot(f"- insert: [{{id: mine, name: {workspace}/mine.py}}]", profile="live")
    (workspace / "mine.py").write_text(f"open('{workspace}/ran', 'w').close()\ndef apply(ctx): pass")
    assert "not yet in effect" in (await app[PLUGINS].disable("todo")).warnings[-1]
    assert not (workspace / "ran").exists()


async def test_a_path_in_the_home_of_nobody_is_a_plain_mistake(boot):
    app = await boot(profile="live")
    with pytest.raises(CordisError, match="does not exist"):
        await app[PLUGINS].add("~no-such-user/greet.py")
