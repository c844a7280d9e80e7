import json
import sys

from dsh.testing import Step
from dsh.testing.fixtures import require


def doctor(cli, *options):
    done = cli("doctor", "--json", *options)
    findings = json.loads(done.stdout)
    assert all(finding["remedy"] for finding in findings if finding["state"] != "ok")
    assert done.returncode == any(finding["state"] == "failed" for finding in findings)
    return {finding["subject"]: finding for finding in findings}


def test_a_sound_set_up_passes_and_no_session_is_left(cli, home, model):
    require("bwrap")
    require("rg")
    found = doctor(cli)
    assert {name: found[name]["state"] for name in found} == dict.fromkeys(
        ["rows", "key", "endpoint", "sandbox", "search"], "ok"
    )
    assert len(model.exchanges) == 1
    assert not list(home.glob("sessions/**/*.jsonl"))


def test_each_failure_has_a_remedy(cli, home, dsh_env):
    del dsh_env["DEEPSEEK_API_KEY"]
    (home / "gate.py").write_text("raise RuntimeError('boom')")
    (home / "check.py").write_text(
        "from dsh.features.explain import DOCTOR_CHECK, Finding\n"
        "def apply(ctx): ctx.on(DOCTOR_CHECK, lambda c: c.findings.append(Finding('tea', 'warning', 'Cold.', 'Boil.')))"
    )
    (home / "cordis.patch.yml").write_text(
        "- insert: [{id: gate, name: ./gate.py, required: true}, {name: ./check.py}]\n"
        "- {id: shell, config: {backends: []}}\n"
        "- {id: file-search, config: {programs: []}}\n"
    )
    (home / "mcp.json").write_text('{"mcpServers": {"ghost": {"command": "no-such-program-here"}}}')
    found = doctor(cli)
    assert [name for name in found if found[name]["state"] == "failed"] == ["rows", "key", "sandbox", "search", "mcp"]
    assert "dsh plugin disable gate" in found["rows"]["remedy"]
    assert "dsh login" in found["key"]["remedy"]
    assert found["tea"]["text"] == "Cold."


def test_doctor_warns_of_an_installation_that_the_agent_can_write(cli, home):
    (home / "settings.yml").write_text(f"sandbox: {{writable: [{sys.prefix}]}}")
    assert "outside the sandbox" in doctor(cli, "--no-request")["install"]["text"]


def test_doctor_outlives_broken_files(cli, home, model):
    (home / "cordis.patch.yml").write_text("- [oops\n")
    assert "cordis.patch.yml:2" in doctor(cli, "--no-request")["patch"]["text"]
    assert not model.exchanges
    (home / "settings.yml").write_text("model: [\n")
    assert "settings.yml:2" in cli("doctor").stdout


def test_why_answers_from_the_log(cli):
    calls = [("write", {"file_path": "a", "content": "x"}), ("bash", {"command": "sudo true"})]
    ran = cli("headless", "--json", cli.script(Step(calls=calls), Step(text="Done.")))
    session = json.loads(ran.stdout.splitlines()[0])["sessionId"]
    assert [call["outcome"] for call in json.loads(cli("why", "--json").stdout)["calls"]] == ["ran", "refused"]
    assert "first request" in cli("why", session[:-2]).stdout
    assert "nobody was there to answer" in cli("why", session, "2").stdout
    assert "[result of " in cli("why", session, "--step", "1.2").stdout
    assert "no call '3'" in cli("why", session, "3").stderr


def test_a_patch_applies_to_the_profile_that_is_checked(cli, tmp_path):
    (tmp_path / "none.yml").write_text("- {id: shell, config: {backends: []}}")
    assert "No backend works" in doctor(cli, "--no-request", "--patch", tmp_path / "none.yml")["sandbox"]["text"]
