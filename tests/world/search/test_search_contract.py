"""What `glob` and `grep` give, whichever program does the searching."""

import os
import subprocess

import pytest
from file_support import put

from dsh.testing.fixtures import require
from dsh.world.search import SEARCH, Match


@pytest.fixture(params=["rg", "git"])
async def dsh(request, boot, world_patch):
    return await boot(world_patch() + using(request.param))


def using(program):
    require(program)
    return f"- {{id: file-search, config: {{programs: [{program}]}}}}"


def git(folder, *arguments):
    subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True)


async def globbed(dsh, pattern, **more):
    card = (await dsh.call("glob", pattern=pattern, **more)).card
    return card.items if card else []


async def grepped(dsh, pattern, **more):
    return (await dsh.call("grep", pattern=pattern, **more)).text


async def test_glob_patterns(dsh, workspace):
    for name in ("a.py", "src/b.py", "src/deep/c.py", "src/d.ts", ".github/e.yml", "app/[id]/f.tsx"):
        put(workspace / name, "")
    assert await globbed(dsh, "*.py") == ["a.py", "src/b.py", "src/deep/c.py"]
    assert await globbed(dsh, "./*.py") == ["a.py"]
    assert await globbed(dsh, "src/*.{py,ts}") == ["src/b.py", "src/d.ts"]
    assert await globbed(dsh, "**/deep/**") == ["src/deep/c.py"]
    assert await globbed(dsh, "**/*.yml") == [".github/e.yml"]
    assert await globbed(dsh, "app/[id]/*") == await globbed(dsh, "*", path="app/[id]") == ["app/[id]/f.tsx"]
    assert await globbed(dsh, "!*.py", path="src") == ["src/d.ts"]
    assert await globbed(dsh, f"{workspace}/src/?.py") == ["src/b.py"]
    assert (await dsh.call("glob", pattern="*", path="nowhere")).code == "FS_NOT_FOUND"


async def test_grep_gives_lines_by_file(dsh, workspace):
    put(workspace / "b.py", "x = 1\r\nName = 22\r\n")
    put(workspace / "src/a.txt", "\ufeffname: 日本\n--flag")
    put(workspace / "c.bin", b"name\0")
    put(workspace / "latin", b"ni\xf1o = 3\n")
    assert await grepped(dsh, "(?i)name") == "b.py\n2: Name = 22\nsrc/a.txt\n1: name: 日本"
    assert await grepped(dsh, r"\d{2}$", include="*.{py,js}") == "b.py\n2: Name = 22"
    assert await grepped(dsh, "--flag", path="src/a.txt") == "src/a.txt\n2: --flag"
    assert await grepped(dsh, ": .本") == "src/a.txt\n1: name: 日本"
    assert await grepped(dsh, "= 3") == "latin\n1: ni\ufffdo = 3"
    assert (await grepped(dsh, "absent")).startswith("No matches.")
    assert (await grepped(dsh, "a(")).startswith("Error: the search failed:")


@pytest.mark.parametrize("repository", [True, False])
async def test_ignored_files_are_skipped_unless_named(dsh, workspace, repository):
    put(workspace / ".gitignore", "*.log\nbuild/\n")
    for name in ("src/a.txt", "src/a.log", "build/out.txt", "nested/b.txt"):
        put(workspace / name, "word\n")
    git(workspace / "nested", "init")
    if repository:
        git(workspace, "init")
        put(workspace / "../.gitignore", "*\n")
        assert await globbed(dsh, "*", path="src") == ["src/a.txt"]
    assert await globbed(dsh, "**/*") == [".gitignore", "nested/b.txt", "src/a.txt"]
    assert await globbed(dsh, "*.log") == []
    assert await grepped(dsh, "word") == "nested/b.txt\n1: word\nsrc/a.txt\n1: word"
    assert await grepped(dsh, "word", path="build") == "build/out.txt\n1: word"
    assert await grepped(dsh, "word", path="src/a.log") == "src/a.log\n1: word"


async def test_odd_names_stay_on_one_line(dsh, workspace):
    for name in ("-n", "a:1:b", "new\nline", os.fsdecode(b"\xfe"), "日 本"):
        put(workspace / name, "word\n")
    shown = ["-n", "a:1:b", "new\\nline", "日 本", "\\xfe"]
    assert await globbed(dsh, "*") == shown
    assert (await grepped(dsh, "word")).split("\n")[::2] == shown
    assert await grepped(dsh, "word", path="-n") == "-n\n1: word"


async def test_output_is_bounded(dsh, workspace):
    for n in range(300):
        put(workspace / f"many/{n:03}", "word\n")
    put(workspace / "long", "é" * 1_500_000 + "needle")
    put(workspace / "late.bin", "needle\n" + "x\n" * 100_000 + "\0")
    os.mkfifo(workspace / "pipe")
    assert (await globbed(dsh, "many/*"))[-2:] == [
        "many/199",
        "[The first 200 of 300 files. Narrow the pattern or path.]",
    ]
    text = await grepped(dsh, "word")
    assert text.count("1: word") == 200
    assert "There are more matches" in text
    assert (await grepped(dsh, "needle")).endswith("long\n1: " + "é" * 400 + "… [cut]")
    assert await grepped(dsh, "x", path="pipe") == "Error: pipe: Not a regular file."


async def test_secrets_are_never_found(dsh, workspace, user_home):
    key = put(user_home / ".ssh/id_canary", "canary-4417\n")
    put(user_home / "notes", "canary in the open\n")
    (workspace / "link").symlink_to(key)
    (workspace / "folder").symlink_to(key.parent)
    assert await grepped(dsh, "canary", path="~") == f"{user_home}/notes\n1: canary in the open"
    assert await globbed(dsh, "~/**/*canary*") == await globbed(dsh, "*canary*") == []
    assert (await grepped(dsh, "canary")).startswith("No matches.")
    for path in ("link", "folder", "~/.ssh"):
        assert (await dsh.call("grep", pattern="canary", path=path)).code == "SECRET"
    assert (await dsh.call("glob", pattern="folder/*")).code == "SECRET"


async def test_a_line_that_the_file_does_not_hold_is_dropped(boot, workspace, monkeypatch):
    dsh = await boot()

    async def raced(scope, pattern):
        yield [Match("decoy", 1, b"canary-4417")]

    put(workspace / "decoy", "harmless\n")
    monkeypatch.setattr(dsh.ctx[SEARCH], "matches", raced)
    assert (await grepped(dsh, "canary")).startswith("No matches.")


@pytest.mark.parametrize("program", ["rg", "git"])
async def test_nothing_that_a_repository_or_the_environment_supplies_is_run(boot, workspace, dsh_env, program):
    trap = put(workspace / f"bin/{program}", f"#!/bin/sh\n: > {workspace}/ran\n")
    trap.chmod(0o755)
    put(workspace / "a", "word\n")
    put(workspace / ".gitattributes", "* diff=trap filter=trap\n")
    git(workspace, "init")
    git(workspace, "add", ".")
    for name in ("core.fsmonitor", "core.pager", "diff.trap.textconv", "filter.trap.clean"):
        git(workspace, "config", name, str(trap))
    dsh_env |= {
        "PATH": f"{trap.parent}:bin:{os.environ['PATH']}",
        "RIPGREP_CONFIG_PATH": str(put(workspace / "rc", f"--pre={trap}")),
    }
    dsh = await boot(using(program))
    assert await grepped(dsh, "word") == "a\n1: word"
    assert await globbed(dsh, "a") == ["a"]
    assert not (workspace / "ran").exists()


async def test_without_ripgrep_git_is_used(boot, workspace, user_home, dsh_env):
    folder = user_home / "bin"
    folder.mkdir()
    put(workspace / "a", "word\n")
    dsh_env["PATH"] = str(folder)
    dsh = await boot()
    assert "needs rg or git" in await grepped(dsh, "word")
    (folder / "git").symlink_to(require("git"))
    assert await grepped(dsh, "word") == "a\n1: word"
