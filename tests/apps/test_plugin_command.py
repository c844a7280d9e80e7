import json
import subprocess
import sys
import zipfile

from dsh.testing import Step


def wheel(folder, version, *, body, requires="dsh-py", entry_point=True):
    """Built by hand, so that installing it needs no registry."""
    path, info = folder / f"dsh_extra-{version}-py3-none-any.whl", f"dsh_extra-{version}.dist-info"
    files = {
        "dsh_extra/__init__.py": body,
        "dsh_extra/extra.yml": "patch: [{insert: [{id: extra, name: dsh_extra}]}]",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: dsh-extra\nVersion: {version}\nRequires-Dist: {requires}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "[dsh.bundles]\nextra = dsh_extra\n" * entry_point,
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in {**files, f"{info}/RECORD": "".join(f"{name},,\n" for name in files)}.items():
            archive.writestr(name, text)
    return path


def states(cli, *options):
    return {row["id"]: row["plugin"]["state"] for row in json.loads(cli("plugin", "list", "--json", *options).stdout)}


def test_a_new_plugin_passes_its_test(cli, workspace):
    assert cli("plugin", "new", "word-count").returncode == 0
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=workspace / "word-count", capture_output=True)
    assert b"1 passed" in tested.stdout
    assert "File exists" in cli("plugin", "new", "word-count").stderr
    assert "small letters" in cli("plugin", "new", "../up").stderr


def test_a_package_is_added_kept_from_a_bad_update_and_removed(cli, home, workspace, dsh_env):
    dsh_env.update(PIP_NO_INDEX="1", UV_OFFLINE="1", PIP_FIND_LINKS=str(workspace), UV_FIND_LINKS=str(workspace))
    wheel(workspace, "1", body="def apply(ctx): pass")
    added = cli("plugin", "add", "dsh_extra", "--for", "headless")
    assert added.stdout == "Added extra for headless.\n", added.stderr
    assert "extra" not in states(cli)
    for update, message in [
        (wheel(workspace, "2", body="1 / 0"), "ZeroDivisionError"),
        (wheel(workspace, "3", body="", requires="msgspec<0.2"), "fit the versions"),
    ]:
        assert message in cli("plugin", "add", update, "--for", "headless").stderr
    assert states(cli, "--for", "headless")["extra"] == "active"
    assert cli("headless", cli.script(Step(text="Fine."))).stdout == "Fine.\n"

    cli("plugin", "disable", "extra", "--for", "headless")
    assert cli("plugin", "remove", "dsh-extra", "--for", "headless").returncode == 0
    assert "extra" not in states(cli, "--for", "headless")
    assert not list(home.glob("profiles/headless/packages/**/dsh_extra/*.py"))


def test_a_broken_set_up_can_be_mended(cli, home):
    (home / "gate.py").write_text("raise RuntimeError('boom')")
    patch = "- insert: [{id: gate, name: ./gate.py, required: true}]\n"
    (home / "cordis.patch.yml").write_text(patch + "- {id: long-gone, disabled: true}\n")
    listed = cli("plugin", "list")
    assert (listed.returncode, "cordis.patch.yml:2: no row has the id" in listed.stderr) == (1, True)
    assert cli("plugin", "remove", "long-gone").returncode == 0
    assert "gate: failed\n  error: RuntimeError: boom" in cli("inspect", "headless", "--show", "gate").stdout
    assert cli("headless", "hi").returncode == 2
    assert cli("plugin", "disable", "gate").returncode == 0
    assert cli("headless", cli.script(Step(text="Fine."))).stdout == "Fine.\n"
