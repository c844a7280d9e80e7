import shutil
import subprocess
from pathlib import Path

import pytest

from cordis.loader import LOADER
from dsh.launch import UsageError, missing_extra
from dsh.launch.profiles import Profiles
from dsh.safety.approval import Answer
from dsh.testing import Step

EXAMPLES = Path(__file__).parents[2] / "examples"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_layers_apply_in_order_and_the_dump_names_each(cli, home, tmp_path):
    own = write(home / "profiles/headless/cordis.patch.yml", "[{id: persona, config: {text: a}, required: true}]")
    shared = write(home / "cordis.patch.yml", "[{id: persona, config: {text: b}, inject: [llm]}]")
    extra = write(tmp_path / "extra.yml", "- id: persona\n  config: {text: !expr env.WHO}")
    assert (
        "- id: persona  # bundle core\n"
        "  name: dsh.core.prompt.persona\n"
        f"  required: true  # {own}:1\n"
        f"  inject: [llm]  # {shared}:1\n"
        f'  config: {{text: !expr "env.WHO"}}  # {extra}:2\n'
    ) in cli("--patch", extra, "--profile", "headless", "--dump-config").stdout


def test_the_homes_patch_may_name_a_row_of_another_profile_but_not_a_typo(home):
    write(home / "cordis.patch.yml", "[{id: demo, disabled: true}]")
    assert Profiles(home).rows("headless")
    write(home / "cordis.patch.yml", "[{id: sandbx, disabled: true}]")
    with pytest.raises(Exception, match=r"cordis.patch.yml:1: no row has the id 'sandbx'\. Did you mean 'sandbox'"):
        Profiles(home).rows("headless")


def test_a_users_own_profile_is_a_command(cli, home, dsh_env):
    write(
        home / "profiles/pirate/profile.yml",
        "command: Arr.\nextends: [headless]\npatch: [{id: persona, config: {text: !expr env.WHO}}]",
    )
    dsh_env["WHO"] = "You are a pirate."
    assert cli("pirate", cli.script(Step(text="Ahoy."))).stdout == "Ahoy.\n"
    assert b"You are a pirate." in cli.model.exchanges[0].raw
    assert "  pirate          Arr.\n" in cli("--help").stdout


def test_an_installed_package_offers_a_bundle(cli, dsh_env, tmp_path):
    site = tmp_path / "site"
    write(site / "hello-1.dist-info/METADATA", "Name: hello\nVersion: 1\n")
    write(site / "hello-1.dist-info/entry_points.txt", "[dsh.bundles]\nhello = hello\n")
    write(site / "hello/hello.yml", "command: Say hello.\npatch: [{insert: [{name: hello}]}]")
    write(
        site / "hello/__init__.py",
        "from dsh.launch import APP\nasync def run():\n    print('Hello.')\n    return 7\n"
        "def apply(ctx):\n    ctx.provide(APP, run)\n",
    )
    dsh_env["PYTHONPATH"] = str(site)
    done = cli("hello")
    assert (done.returncode, done.stdout) == (7, "Hello.\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["headles", "x"], "there is no command or profile 'headles'. Did you mean 'headless'?"),
        (["headless", "--patch", "absent.yml", "x"], "absent.yml: cannot be read"),
        (["headless", "--jsn", "x"], "unrecognized arguments: --jsn"),
        (["base"], "has no row that provides an app"),
    ],
)
def test_a_wrong_command_line_exits_with_2(cli, arguments, message):
    done = cli(*arguments)
    assert (done.returncode, done.stdout, message in done.stderr) == (2, "", True), done.stderr


def test_the_originals_home_is_refused_and_left_untouched(cli, dsh_env, tmp_path):
    write(tmp_path / "theirs/profiles/web/package.json", "{}")
    dsh_env["DSH_HOME"] = str(tmp_path / "theirs")
    before = sorted((path, path.stat().st_mode) for path in tmp_path.glob("theirs/**/"))
    done = cli("headless", "x")
    assert (done.returncode, "is the home of another program" in done.stderr) == (2, True)
    assert sorted((path, path.stat().st_mode) for path in tmp_path.glob("theirs/**/")) == before


def test_broken_optional_plugins_are_named_and_the_rest_runs(cli, tmp_path):
    write(tmp_path / "crash.py", "raise SystemExit('at import')")
    write(tmp_path / "waits.py", "from cordis import Key\ninject = [Key('tols')]\ndef apply(ctx): ...")
    write(tmp_path / "old.py", "api = 0\ndef apply(ctx): ...")
    names = ["./crash.py", "not_installed", "./waits.py", "./old.py"]
    patch = write(tmp_path / "p.yml", "- insert:\n" + "".join(f"  - name: {name}\n" for name in names))
    done = cli("headless", "--patch", patch, cli.script(Step(text="Running.")))
    assert (done.returncode, done.stdout, "Traceback" in done.stderr) == (0, "Running.\n", False)
    for complaint in (
        "p.yml:2) failed: SystemExit: at import",
        "p.yml:3) failed: no module 'not_installed' is installed",
        "p.yml:4) is waiting for the service 'tols'. Did you mean 'tools'?",
        "p.yml:5) failed: it was written for plugin API 0",
    ):
        assert complaint in done.stderr


def test_a_broken_required_plugin_stops_the_start_and_safe_mode_leaves_it_out(cli, tmp_path):
    write(tmp_path / "guard.py", "def apply(ctx): 1 / 0")
    patch = write(tmp_path / "p.yml", "[{insert: [{id: guard, name: ./guard.py, required: true}]}]")
    done = cli("headless", "--patch", patch, "x")
    assert (done.returncode, cli.model.exchanges) == (2, [])
    assert "cannot start without guard" in done.stderr
    assert cli("headless", "--safe", "--patch", patch, cli.script(Step(text="Safe."))).stdout == "Safe.\n"


async def test_a_misspelt_option_stops_the_start(boot):
    with pytest.raises(UsageError, match=r"patch-1.yml:3: .*unknown key 'maxParalel'\. Did you mean 'maxParallel'"):
        await boot("- id: tools\n  config:\n    maxParalel: 2")


async def test_a_built_in_rows_own_change_goes_to_the_profiles_patch(boot, home):
    app = await boot()
    await app[LOADER].mounts["persona"].fiber.update({"text": "Changed."})
    assert next(row for row in Profiles(home).rows("base") if row.id == "persona").config == {"text": "Changed."}


def test_a_patch_adds_a_tool_from_a_file(cli, tmp_path):
    shutil.copy(EXAMPLES / "greet.py", tmp_path)
    patch = write(tmp_path / "p.yml", "- insert:\n    - {id: greet, name: ./greet.py}")
    cli("headless", "--patch", patch, cli.script(Step(calls=[("greet", {"name": "Ada"})]), Step(text="Done.")))
    assert cli.model.exchanges[-1].results == ["Hello, Ada!"]


def test_a_patch_replaces_the_model_adapter(cli, tmp_path, dsh_env):
    del dsh_env["DEEPSEEK_API_KEY"]
    patch = f"[{{id: llm-messages, disabled: true}}, {{insert: [{{name: {EXAMPLES}/parrot_model.py}}]}}]"
    done = cli("headless", "--patch", write(tmp_path / "p.yml", patch), "Polly")
    assert (done.stdout, cli.model.exchanges) == ("You said: Polly\n", [])


def test_a_patch_swaps_the_sandboxed_shell_for_the_local_one(cli, tmp_path, user_home):
    task = cli.script(Step(calls=[("bash", {"command": f"touch {user_home}/outside"})]), Step(text="Done."))
    cli("headless", task)
    assert not (user_home / "outside").exists()
    patch = write(tmp_path / "p.yml", "[{id: shell, disabled: true}, {insert: [{name: dsh.world.shell.local}]}]")
    cli("headless", "--patch", patch, task)
    assert (user_home / "outside").exists()


async def test_the_example_gate_asks_only_about_its_files(boot, workspace):
    app = await boot(f"[{{insert: [{{name: {EXAMPLES}/ask_before_editing.py, config: {{patterns: ['*.toml']}}}}]}}]")
    asked = app.answer(Answer("rejected"))
    for name in ("a.txt", "b.toml"):
        await app.call("write", file_path=name, content="x")
    assert ([path.name for path in workspace.iterdir()], len(asked)) == (["a.txt"], 1)


def test_a_misspelt_launcher_option_is_named(cli):
    ran = cli("--pach", "x.yml", "headless", "hello")
    assert (ran.returncode, "Did you mean '--patch'?" in ran.stderr) == (2, True)


def test_help_is_a_word_too(cli):
    assert cli("help", "login").stdout.startswith("usage: dsh login")


def test_an_extra_is_to_be_installed_as_dsh_was(monkeypatch, tmp_path):
    monkeypatch.setattr("sys.prefix", str(tmp_path))
    assert str(missing_extra("This", "ssh")).endswith("run: pip install '.[ssh]'")
    (tmp_path / "uv-receipt.toml").touch()
    assert str(missing_extra("This", "ssh")).endswith("run: uv tool install '.[ssh]'")


def test_the_homes_patch_may_name_a_row_that_only_a_flag_brings(home):
    write(home / "cordis.patch.yml", "- {id: ssh, config: {python: /opt/python3}}")
    profiles = Profiles(home)
    assert "ssh" not in [row.id for row in profiles.rows("headless")]
    profiles.layers = ["remote"]
    assert [row.config for row in profiles.rows("headless") if row.id == "ssh"] == [{"python": "/opt/python3"}]


@pytest.mark.parametrize(
    ("line", "status", "said"), [("headless - <&-", 2, "dsh: the task is empty.\n"), ("--version >&- 2>&-", 0, "")]
)
def test_a_closed_stream_is_an_empty_one(cli, dsh_env, workspace, line, status, said):
    command = ["sh", "-c", f'"$@" {line}', "sh", *cli.argv]
    done = subprocess.run(command, env=dsh_env, cwd=workspace, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, said)


def test_an_apps_option_before_its_command_is_not_taken_for_a_typo(cli):
    said = cli("--json", "headless", "hello").stderr
    assert ("comes before a command" in said, "Did you mean" in said) == (True, False)
