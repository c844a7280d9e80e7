import subprocess

import pytest
import yaml

from cordis import ConfigError
from dsh.core.settings import SETTINGS

WRITER = """
import sys
from dsh.core.settings import SETTINGS
from dsh.launch import APP, HOST

inject = [HOST, SETTINGS]

def apply(ctx):
    async def run():
        print("ready", flush=True)
        sys.stdin.read()
        for count in range(5):
            await ctx[SETTINGS].write(["counts", f"{ctx[HOST].args[0]}-{count}"], count)
        return 0

    ctx.provide(APP, run)
"""


def test_eight_processes_that_write_at_once_lose_no_key_and_no_comment(cli, home, tmp_path):
    (home / "settings.yml").write_text("# Mine.\ncounts:\n  first: 0  # Keep this.\n")
    (tmp_path / "writer.py").write_text(WRITER)
    (patch := tmp_path / "patch.yml").write_text("- insert: [{ id: writer, name: ./writer.py }]")
    writers = [cli.start("--profile", "base", "--patch", patch, f"w{n}", stdin=subprocess.PIPE) for n in range(8)]
    assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 8
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait() == 0, writer.stderr.read()
    text = (home / "settings.yml").read_text()
    assert yaml.safe_load(text)["counts"] == {"first": 0} | {f"w{n}-{c}": c for n in range(8) for c in range(5)}
    assert text.startswith("# Mine.\ncounts:\n  first: 0  # Keep this.\n")


@pytest.mark.parametrize("typo", ["sandbox: [oops\n", "sandbox: { mdoe: read-only }\n", "just words\n"])
async def test_a_file_with_a_typo_is_never_overwritten(boot, home, typo):
    dsh = await boot()
    (home / "settings.yml").write_text(typo)
    with pytest.raises(ConfigError, match=r"settings\.yml:\d"):
        await dsh[SETTINGS].write(["model"], "deepseek-official/deepseek-flash")
    assert (home / "settings.yml").read_text() == typo


async def test_a_file_with_a_mark_and_windows_line_endings_keeps_its_comments(boot, home):
    (home / "settings.yml").write_bytes("\ufeff# 我的\r\nsandbox:\r\n  mode: read-only  # Careful.\r\n".encode())
    dsh = await boot()
    await dsh[SETTINGS].write(["sandbox", "hidden"], ["private"])
    text = (home / "settings.yml").read_text("utf-8-sig")
    assert yaml.safe_load(text) == {"sandbox": {"mode": "read-only", "hidden": ["private"]}}
    assert "# 我的" in text
    assert "# Careful." in text
