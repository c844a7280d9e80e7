import asyncio
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from cordis import ConfigError, CordisError, Emit, Key
from cordis.loader import ROW_CHANGED, Document, Loader, read_rows
from cordis.loader.editing import record

PLUGINS = """
import asyncio
from cordis import Emit, Key, Plugin

LOG, SHELL, GATE = Key("log"), Key("shell"), Key("gate")

def _logger(ctx, config):
    if config == "crash":
        raise ValueError("crashed")
    ctx[LOG].append(f"+{ctx.fiber.name} {config}")
    ctx.on(Emit("roll-call"), lambda names: names.append(ctx.fiber.name))
    return lambda: ctx[LOG].append(f"-{ctx.fiber.name}")

async def meet(ctx):
    await ctx.get(GATE).wait()

logger = Plugin(_logger, inject=[LOG])
other = Plugin(_logger, inject=[LOG])
shell = lambda ctx, config: ctx.provide(SHELL, config)
user = Plugin(lambda ctx: _logger(ctx, ctx[SHELL]), inject=[LOG, SHELL])
"""


class Tree:
    def __init__(self, root, folder):
        self.path = folder / "cordis.yml"
        self.log = []
        (folder / "p.py").write_text(PLUGINS)
        root.provide(Key("log"), self.log)
        self.variables = {"platform": "linux"}
        self.loader = Loader(root, self.variables)

    def rows(self, source):
        self.path.write_text(textwrap.dedent(source).replace("@", "./p.py:"))
        document = Document.read(self.path)
        return read_rows(document.value, document.at())

    async def load(self, source):
        await self.loader.load(self.rows(source))
        return self.changes()

    async def reload(self, source):
        await self.loader.reload(self.rows(source))
        return self.changes()

    def changes(self):
        changes, self.log[:] = list(self.log), []
        return changes


@pytest.fixture
async def tree(root, tmp_path):
    return Tree(root, tmp_path)


async def test_rows_start_concurrently(tree, root):
    root.provide(Key("gate"), asyncio.Barrier(2))
    await tree.load("[{id: a, name: '@meet'}, {id: b, name: '@meet'}]")
    assert [mount.problem for mount in tree.loader.mounts.values()] == [None, None]


async def test_a_reload_touches_only_what_changed(tree):
    await tree.load("""
        - {id: same, name: '@logger'}
        - {id: tuned, name: '@logger', config: 1}
        - {id: renamed, name: '@logger'}
        - {id: needy, name: '@logger'}
        - {id: gone, name: '@logger'}
        - {name: '@logger'}
    """)
    tuned = tree.loader.mounts["tuned"].fiber
    changes = await tree.reload("""
        - {id: same, name: '@logger'}
        - {id: tuned, name: '@logger', config: 2}
        - {id: renamed, name: '@other'}
        - {id: needy, name: '@logger', inject: [shell]}
        - {name: '@logger'}
    """)
    anonymous = "./p.py:logger"
    assert set(changes) == {
        "-tuned", "+tuned 2", "-renamed", "+renamed None", "-needy", "-gone", f"-{anonymous}", f"+{anonymous} None",
    }  # fmt: skip
    assert tree.loader.mounts["tuned"].fiber is tuned


async def test_listeners_follow_row_order_whatever_was_reloaded(tree, root):
    await tree.load("[{id: a, name: '@logger'}, {id: b, name: '@logger'}, {id: c, name: '@logger'}]")
    await tree.reload("[{id: c, name: '@logger'}, {id: a, name: '@logger', config: 1}, {id: b, name: '@logger'}]")
    root.emit(Emit("roll-call"), names := [])
    assert names == ["c", "a", "b"]


async def test_a_provider_can_be_swapped_in_one_reload(tree):
    await tree.load("[{id: user, name: '@user'}, {id: old, name: '@shell', config: local}]")
    changes = await tree.reload("[{id: new, name: '@shell', config: boxed}, {id: user, name: '@user'}]")
    assert changes == ["-user", "+user boxed"]


@pytest.mark.parametrize(
    ("bad", "message", "disturbed"),
    [
        ("{id: b, name: ./missing.py}", r"row 'b' \(.*cordis.yml:1\) failed: .*missing.py does not exist", False),
        ("{id: b, name: ~nobody-here/b.py}", "b.py does not exist", False),
        ("{id: b, name: '@logger', config: crash}", "row 'b' .* failed: ValueError: crashed", True),
        ("{id: b, name: '@logger', config: !expr nope}", "cordis.yml:1: in the config of 'b'", True),
    ],
)
async def test_a_failed_reload_restores_the_previous_tree(tree, bad, message, disturbed):
    await tree.load("[{id: a, name: '@logger', config: 1}, {id: b, name: '@logger', config: 1}]")
    before = tree.loader.rows
    with pytest.raises(CordisError, match=message):
        await tree.reload(f"[{{id: c, name: '@logger'}}, {bad}]")
    assert bool(tree.changes()) is disturbed
    running = {key: (mount.fiber.active, mount.fiber.config) for key, mount in tree.loader.mounts.items()}
    assert (running, tree.loader.rows) == ({"a": (True, 1), "b": (True, 1)}, before)


async def test_reloads_run_one_after_another(tree):
    versions = [tree.rows(f"[{{id: a, name: '@logger', config: {number}}}]") for number in (1, 2, 3)]
    await asyncio.gather(*map(tree.loader.reload, versions))
    assert tree.changes() == ["+a 1", "-a", "+a 2", "-a", "+a 3"]


async def test_groups_nest_and_disable_their_children(tree):
    source = """
        - id: outer
          group: true
          disabled: %s
          config:
            - {id: a, name: '@logger'}
            - {id: inner, group: true, config: [{id: b, name: '@logger', config: %d}]}
    """
    assert await tree.load(source % ("false", 1)) == ["+a None", "+b 1"]
    assert await tree.reload(source % ("false", 2)) == ["-b", "+b 2"]
    assert await tree.reload(source % ("true", 2)) == ["-a", "-b"]


async def test_consumers_reload_only_when_their_provider_changes(tree):
    source = """
        - {id: outer, name: '@shell', config: outer}
        - {id: team, name: '@shell', config: team, isolate: {shell: team}}
        - id: group
          group: true
          isolate: {shell: %s}
          intercept: {shell: {slow: true}}
          config: [%s]
        - {id: elsewhere, group: true, config: [%s]}
    """
    user, own = "{id: user, name: '@user'}", "{id: own, name: '@shell', config: own}"
    assert await tree.load(source % ("false", "", user)) == ["+user outer"]
    assert await tree.reload(source % ("false", user, "")) == []
    assert tree.loader.mounts["user"].fiber.ctx.intercepted(Key("shell")) == {"slow": True}
    assert await tree.reload(source % ("team", user, "")) == ["-user", "+user team"]
    assert await tree.reload(source % ("true", f"{user}, {own}", "")) == ["-user", "+user own"]
    assert await tree.reload(source % ("renamed", f"{user}, {own}", "")) == []


async def test_expressions_are_evaluated_for_each_start_and_each_decision(tree):
    source = """
        - {id: shell, name: '@shell', config: %s}
        - id: group
          group: true
          config:
            - {id: a, name: '@logger', inject: [shell], config: !expr "shell + ' on ' + platform"}
            - {id: b, name: '@logger', disabled: !expr platform == 'linux'}
    """
    assert await tree.load(source % "bash") == ["+a bash on linux"]
    tree.variables["platform"] = "win32"
    assert set(await tree.reload(source % "pwsh")) == {"-a", "+a pwsh on win32", "+b None"}


@pytest.mark.parametrize("source", ["__import__('os')", "platform.__class__", "open('x')", "9**9**9"])
async def test_expressions_cannot_reach_out(tree, source):
    with pytest.raises(ConfigError, match=r"cordis\.yml:1: !expr .* failed"):
        await tree.load(f"""[{{name: '@logger', disabled: !expr "{source}"}}]""")


async def test_a_rows_own_changes_are_written_back(tree, root):
    root.on(ROW_CHANGED, lambda change: record(tree.path, change))
    await tree.load("""
        # Keep me.
        - {id: a, name: '@logger', config: 1}
        - {id: group, group: true, config: [{id: b, name: '@logger', config: !expr platform}]}
        - {id: c, name: '@logger'}
    """)
    await tree.loader.mounts["a"].fiber.update(2)
    await tree.loader.mounts["b"].fiber.dispose()
    tree.changes()
    saved = tree.path.read_text()
    assert await tree.reload(saved) == []
    a, group, _ = tree.loader.rows
    assert (a.config, group.children[0].disabled, "# Keep me." in saved, "!expr" in saved) == (2, True, True, True)
    await root.fiber.dispose()
    assert tree.path.read_text() == saved


async def test_problems_are_reported_by_row_and_the_kernel_stays_silent(tree, caplog):
    await tree.load("""
        - {id: shell, name: '@shell'}
        - {id: waits, name: '@logger', inject: [shel]}
        - {id: crashes, name: '@logger', config: crash}
    """)
    _, waits, crashes = (mount.problem for mount in tree.loader.mounts.values())
    assert waits.endswith("cordis.yml:3) is waiting for the service 'shel'. Did you mean 'shell'?")
    assert crashes.endswith("cordis.yml:4) failed: ValueError: crashed")
    assert caplog.messages == []


@pytest.fixture
def example(tmp_path):
    return Path(shutil.copytree(Path(__file__).parents[3] / "examples/kernel", tmp_path / "example"))


def run_cordis(folder):
    return subprocess.run([sys.executable, "-m", "cordis", "cordis.yml"], cwd=folder, capture_output=True, text=True)


def test_a_plugin_list_runs_without_an_agent(example):
    done = run_cordis(example)
    assert (done.returncode, done.stdout, done.stderr) == (0, "Hello, world!\n", "")


def test_a_consumer_without_its_service_waits_and_the_process_ends(example):
    (example / "cordis.yml").write_text("- name: ./hello.py")
    done = run_cordis(example)
    assert (done.returncode, done.stdout) == (0, "")
    assert "waiting for the service 'greeter'" in done.stderr


def test_a_timer_keeps_the_process_running_until_a_signal(example):
    (example / "cordis.yml").write_text("- name: ./beat.py")
    (example / "beat.py").write_text(
        "from cordis.timers import interval\n"
        "def apply(ctx):\n"
        "    interval(ctx, 0.1, lambda: print('beat', flush=True))\n"
        "    return lambda: print('bye')\n"
    )
    with subprocess.Popen([sys.executable, "-m", "cordis"], cwd=example, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "beat\n"
        process.send_signal(signal.SIGTERM)
        assert (process.stdout.read().endswith("bye\n"), process.wait()) == (True, 143)
