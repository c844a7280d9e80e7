"""The chat as people use it, in tmux."""

import os
import re
import signal
import threading

import pytest
from tmux_rig import ARMED, tmux_pane

from dsh.testing import Step

DONE = Step(text="All done.")
REPLY = """# Findings

The **cause** is in `List<T>`, 中文也可以.

- one
- two

```python
def add(a, b):
    return a + b
```

| Name | Size |
|---|---|
| a.py | 3 |

The end."""


@pytest.fixture
def pane(cli, workspace, dsh_env):
    with tmux_pane(cli, workspace, dsh_env) as pane:
        yield pane


def networked(command):
    return Step(calls=[("bash", {"command": command, "sandbox_permissions": "network", "justification": "To fetch."})])


def heard(cli):
    return "\n".join(message.text for message in cli.model.exchanges[-1].history)


def test_without_a_terminal_it_points_to_headless(cli):
    done = cli()
    assert (done.returncode, "dsh headless" in done.stderr) == (2, True)
    assert re.search(r"^  chat .*^  headless ", cli("--help").stdout, re.MULTILINE | re.DOTALL)


def test_a_turn_is_drawn_once_and_can_be_carried_on(pane, cli, workspace, home):
    (workspace / "a.py").write_text("one\ntwo\n")
    calls = [
        ("todo_write", {"todos": [{"content": "Mend it", "status": "in_progress"}]}),
        ("read", {"file_path": "a.py"}),
        ("edit", {"file_path": "a.py", "old_string": "two", "new_string": "二"}),
        ("bash", {"command": "echo li''ve; until [ -e go ]; do sleep 0.02; done"}),
    ]
    pane.start()
    pane.say(cli.script(Step(calls=calls), Step(text=REPLY, piece=9, delay=0.01)) + " 修好它")
    pane.see("  live", "0 of 1 done: Mend it", "Esc stops")
    (workspace / "go").touch()
    shown = pane.idle("The end.", "$0.")
    for once in (
        "修好它",
        "✓ edit a.py",
        "+二",
        "Findings",
        "List<T>, 中文也可以",
        "return a + b",
        "The end.",
        "Ask anything",
    ):
        assert shown.count(once) == 1, shown
    assert "deepseek-flash · workspace-write · context" in shown
    assert re.search(r"\x1b\[32m\+二.*\x1b\[\d+mdef", pane.text("-e"), re.DOTALL)

    pane.tmux("resize-window", "-x", "50", "-y", "20")
    pane.say("/new")
    pane.idle("/new", "context 0%\n")
    pane.press("C-d")
    pane.see("exit 0, restored")
    assert len(list(home.glob("sessions/*.jsonl"))) == 1

    pane.start("--continue")
    pane.idle("修好它", "+二", "The end.")
    pane.press("Up", "Up")
    pane.see("修好它\n  deepseek-flash")
    pane.press("C-c", "C-c")
    pane.see("Ctrl-C again")
    pane.press("C-c")
    pane.see("To carry on", "exit 0, restored")


def test_approvals_questions_and_a_plan(pane, cli, workspace):
    hold = threading.Event()
    first = networked("touch first")
    first.hold = hold
    question = {"question": "Which?", "options": [{"label": "Red"}, {"label": "Blue"}], "multi_select": True}
    asking = Step(calls=[("ask_user_question", {"questions": [question]})])
    pane.start()
    pane.say(cli.script(first, networked("touch second"), networked("touch third"), asking, DONE))
    pane.see("Esc stops")
    pane.type("1")
    pane.see("› 1")
    hold.set()
    pane.see(ARMED, "$ touch first", "always in this project  network")
    pane.press("Enter")  # Meant for the half-written message.
    pane.type("use the cache")
    pane.see("› use the cache")
    pane.press("Enter")
    pane.see(ARMED, "$ touch second")
    pane.say("2")
    pane.see(ARMED, "[ ] Blue")
    pane.press("Down", "Space", "Down", "Space", "Enter")
    pane.see("All done.", "Which? Red; Blue", "› 1\n")
    assert sorted(path.name for path in workspace.iterdir()) == ["second", "third"]
    assert "They said: use the cache" in cli.model.exchanges[-1].results[0]

    pane.press("C-u")
    pane.say(
        "/plan " + cli.script(Step(calls=[("exit_plan_mode", {"plan": "1. **Paint** it"})]), Step(text="Painted."))
    )
    pane.see(ARMED, "Paint it")
    pane.press("Enter")
    pane.idle("Painted.", "workspace-write")
    assert "approved" in cli.model.exchanges[-1].results[-1]


def test_steering_queueing_stopping_and_retries(pane, cli):
    hold = threading.Event()
    pane.start()
    pane.say(cli.script(Step(text="Looking around now.", calls=[("glob", {"pattern": "*"})], hold=hold), DONE))
    pane.see("Esc stops")
    pane.type("afterwards\t")
    pane.see("queued: afterwards")
    pane.say("go left")
    pane.see("steering: go left")
    hold.set()
    pane.idle("The script is over.")
    assert ["go left" in each.raw.decode() for each in cli.model.exchanges] == [False, True, True]
    assert ["afterwards" in each.raw.decode() for each in cli.model.exchanges] == [False, False, True]

    pane.say(cli.script(Step(text=" ".join(f"w{n}." for n in range(200)), faults=["429", "stall"])))
    pane.see("Trying again in")
    pane.see("w90.")
    pane.tmux("resize-window", "-x", "50", "-y", "30")
    assert pane.see("w11.\nw12.").count("w0.") == 1
    pane.say("unsent")
    pane.see("steering: unsent")
    pane.press("Escape")
    pane.see("■ Stopped.", "› unsent\n  deepseek-flash")


def test_input_pastes_completion_shell_and_history(pane, cli, workspace, home, dsh_env):
    (workspace / "notes.txt").write_text("canary-71")
    pane.start()
    pane.type("/perm")
    pane.see("Show or change the sandbox")
    pane.type("\t")
    pane.see("› /permission")
    pane.say(" read-only")
    pane.see("read-only · context")
    pane.say("!echo $((6 * 7)); exit 3")
    pane.idle("  42\n")
    pane.paste(f"{cli.script(DONE)}\n/quit\n{dsh_env['DEEPSEEK_API_KEY']}\x1b[31m\n")
    pane.type("see @not")
    pane.see("notes.txt")
    assert not cli.model.exchanges
    pane.type("\t")
    pane.see("@notes.txt")
    pane.press("C-j")
    pane.say("last")
    pane.idle("All done.")
    assert all(text in heard(cli) for text in ("42", "\n/quit\n", "@notes.txt\nlast", "canary-71"))
    history = home / "history"
    assert (history.stat().st_mode & 0o777, "[masked secret" in history.read_text()) == (0o600, True)
    assert dsh_env["DEEPSEEK_API_KEY"] not in history.read_text()
    pane.say("/hlep")
    pane.see("✗ there is no command /hlep", "› /hlep")
    pane.press("C-u")
    pane.say("/quit")
    pane.see("exit 0, restored")


def test_a_first_run_the_picker_and_going_back(pane, cli, workspace, dsh_env):
    write = Step(calls=[("write", {"file_path": "new.txt", "content": "x"})])
    cli("headless", "About pears " + cli.script(write, Step(text="Pears are green.")))
    cli("headless", "About plums " + cli.script(Step(text="Plums are blue.")))
    key = dsh_env.pop("DEEPSEEK_API_KEY")
    pane.start("--resume", ready="About plums")
    pane.type("green")
    pane.see("❯ About pears", gone="About plums")
    pane.press("Enter")
    pane.see("Pears are green.", "no API key")
    pane.say(key)
    assert key not in pane.idle("Stored the key")
    pane.say("/rewind 1")
    pane.see(ARMED, "Go ahead")
    pane.press("Enter")
    pane.see("]]\n  deepseek-flash")
    assert not (workspace / "new.txt").exists()
    pane.press("C-u")
    pane.say("/resume")
    pane.see("Carry on which session?")
    pane.type("plums")
    pane.see("❯ About plums", "› plums")
    pane.press("Enter")
    pane.idle("Plums are blue.")
    pane.say(cli.script(DONE))
    pane.idle("All done.")
    assert key in cli.model.exchanges[-1].headers.values()


def test_nothing_sends_escapes_and_a_signal_restores_the_terminal(pane, cli, workspace, tmp_path):
    title = "\x1b]2;taken\x07\x1b[31m\x9b31m"
    (tmp_path / "noisy.py").write_text(
        "import logging\nfrom dsh.core.tools import TOOLS_RESULT\n"
        "def apply(ctx):\n    ctx.on(TOOLS_RESULT, lambda _: logging.getLogger().warning('a warning'))\n"
    )
    (tmp_path / "patch.yml").write_text("[{insert: [{name: ./noisy.py}]}]")
    calls = [("write", {"file_path": "a", "content": title}), ("bash", {"command": f"cat a # {title}"})]
    child = cli.script(Step(calls=[("bash", {"command": "sleep 30"})]))
    delegate = Step(
        text=f"Red{title} [link](http://a/{title})", calls=[("subagent", {"description": "Dig", "prompt": child})]
    )
    pane.start("--patch", str(tmp_path / "patch.yml"), NO_COLOR="1")
    pane.say(cli.script(Step(calls=calls), delegate))
    shown = pane.see("subagent Dig  bash sleep 30")
    assert "cat a # \\x1b]2;taken" in shown
    assert "\ndsh: a warning\n" in shown
    assert "taken" not in pane.tmux("display", "-p", "#{pane_title}")
    assert not re.search(r"\x1b\[(\d+;)*[349][0-8]", pane.text("-e"))
    os.kill(pane.pid, signal.SIGTERM)
    pane.see("exit 143, restored")
    assert pane.tmux("display", "-p", "#{cursor_flag}#{wrap_flag}") == "11\n"


def test_trust_is_asked_for_before_a_projects_configuration_is_used(pane, cli, workspace):
    (workspace / ".env").write_text("GREETING=trusted-ahoy\n")
    pane.start()
    pane.say(cli.script(Step(calls=[("bash", {"command": "echo $GREETING"})]), DONE))
    pane.see(ARMED, "GREETING", "Leave it off")
    pane.say("1")
    pane.idle("  trusted-ahoy\n", "All done.")


def test_a_new_session_keeps_the_chosen_mode_and_not_that_of_plan_mode(pane):
    pane.start("--permission", "danger-full-access")
    pane.say("/plan")
    pane.idle("· plan mode ·")
    pane.say("/new")
    pane.see("· danger-full-access · context", gone="· plan mode ·")


def test_a_compaction_is_reported_once(pane, cli):
    pane.start()
    pane.say(cli.script(Step(text="Long. " * 400 + "The end.")))
    pane.idle("The end.")
    pane.say("/compact")
    assert pane.idle("Compacted from").lower().count("summarised") == 1


def test_a_crash_restores_the_terminal(pane, tmp_path):
    (tmp_path / "crash.py").write_text(
        "from dsh.apps.chat.view import View\ndef apply(ctx):\n    View.live = lambda *_: 1 / 0\n"
    )
    (tmp_path / "patch.yml").write_text("[{insert: [{name: ./crash.py}]}]")
    pane.start("--patch", str(tmp_path / "patch.yml"), ready="exit 1, restored")
    assert "This is a bug" in pane.text()


def test_losing_a_plugin_that_it_runs_on_ends_the_chat_cleanly(pane, home):
    pane.start()
    (home / "cordis.patch.yml").write_text("[{id: commands, disabled: true}]")
    assert "runs on was removed" in pane.see("exit 1, restored")


def test_a_dumb_terminal(pane, cli, workspace):
    pane.start(TERM="dumb", ready=">")
    pane.say(cli.script(networked("touch ran"), Step(text=REPLY)))
    pane.see("a number, or say why not:")
    pane.say("1")
    pane.see("The end.\n>")
    assert ((workspace / "ran").exists(), "\x1b" in pane.text("-e")) == (True, False)
    pane.say(cli.script(Step(text="Slowly\n\n" * 40, faults=["stall"])))
    pane.see("Slowly")
    pane.press("C-c")
    pane.see("Stopped.")
    pane.press("C-d")
    pane.see("exit 0, restored")


def test_the_chat_carries_on_through_a_reload_of_a_service_that_it_needs(pane, cli, home):
    pane.start("--permission", "read-only")
    pane.say(cli.script(Step(text="The first answer.")))
    pane.idle("The first answer.")
    pane.type("half written")
    (home / "cordis.patch.yml").write_text("- {id: sandbox, inject: [llm]}\n")
    pane.see("is being reloaded", "› half written")
    pane.say(" " + cli.script(DONE))
    pane.idle("All done.", "read-only")
    assert "half written" in heard(cli)
    assert "The first answer." in heard(cli)
    assert len(list(home.glob("sessions/*.jsonl"))) == 1
