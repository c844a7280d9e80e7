"""What each backend gives."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from shell_rig import backends, git, put, repository

import dsh
from dsh.core.tools import Call
from dsh.safety.sandbox import SANDBOX
from dsh.testing.fixtures import require
from dsh.world.shell import SHELL, SHELL_CONFINEMENT
from dsh.world.shell.backends import mounts
from dsh.world.subprocess import Command, Size

CONNECT = "python3 -c 'import socket; s = socket.socket(socket.{}); s.connect({}); print(\"connected\")'"


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request):
    if request.param == "bubblewrap":
        require("bwrap")
    return request.param


@pytest.fixture
def start(rig, backend):
    return lambda **options: rig(patch=backends(backend), **options)


@pytest.fixture
async def box(start):
    box = await start()
    repository(box.workspace)
    return box


def listener(family, address):
    server = socket.socket(family)
    server.bind(address)
    server.listen()
    return server


def connect(server):
    return CONNECT.format(server.family.name, repr(server.getsockname()).replace("'", '"'))


# Writes


async def test_writes_stay_in_the_workspace(box, backend):
    beside = box.workspace.parent
    (sibling := Path(f"{box.workspace}2")).mkdir()
    (box.workspace / "out").symlink_to(sibling)
    (box.workspace / "dangling").symlink_to(beside / "not-yet")
    output = await box.bash(f"touch made $TMPDIR/made; touch ../x ~/x {sibling}/x out/y dangling")
    assert (box.workspace / "made").exists()
    assert Path((await box.policy()).temp, "made").exists()
    assert not any(path.exists() for path in (beside / "x", box.user / "x", beside / "not-yet"))
    assert list(sibling.iterdir()) == []
    assert 'sandbox_permissions "danger-full-access"' in output
    assert box.agent.session.last(SHELL_CONFINEMENT).backend == backend
    assert box.asked == []


async def test_a_hard_link_does_not_carry_a_write_outside(box):
    outside = put(box.user / "notes", "mine")
    await box.bash("ln ~/notes here; echo changed > here; truncate -s 0 ~/notes")
    assert outside.read_text() == "mine"


async def test_only_bubblewrap_stops_chmod(box, backend):
    outside = put(box.user / "notes", "mine")
    await box.bash("chmod 777 ~/notes")
    assert (outside.stat().st_mode & 0o777 == 0o777) == (backend == "landlock")


async def test_read_only_mode(box):
    await box.bash("touch before")
    box.ctx[SANDBOX].set_mode(box.agent, "read-only")
    output = await box.bash("ls; echo x > $TMPDIR/x && cat $TMPDIR/x; touch made")
    assert output.startswith("before\nx\n")
    assert 'sandbox_permissions "workspace-write"' in output
    assert not (box.workspace / "made").exists()


async def test_full_access_covers_one_call(box):
    box.approve()
    await box.bash("touch ~/once", sandbox_permissions="danger-full-access", justification="To test.")
    await box.bash("touch ~/twice")
    assert [path.name for path in box.user.glob("*ce")] == ["once"]


async def test_tmp_is_the_same_folder_for_commands_and_file_tools(box, backend):
    name = f"/tmp/probe-{box.agent.id}"
    output = await box.bash(f"echo shared > {name}")
    located = Path((await box.policy()).locate(name))
    assert not Path(name).exists()
    if backend == "bubblewrap":
        assert located.read_text() == "shared\n"
    else:
        assert "Permission denied" in output
        assert str(located) == name


async def test_our_home_stays_closed_when_the_workspace_is_the_users(start, user_home):
    user = user_home
    put(user / "project/file", "")
    put(user / ".config/gh/hosts.yml", "canary-4417")
    profile = put(user / ".bashrc", "# mine\n")
    box = await start(workspace=user)
    output = await box.bash("touch project/made .dsh-py/made; echo x >> .bashrc; mv .config c; mv .dsh-py d")
    output += await box.bash("cat .config/gh/* c/gh/*; cat .dsh-py/sessions/*/*")
    assert (user / "project/made").exists()
    assert not any((user / name).exists() for name in (".dsh-py/made", "c", "d"))
    assert profile.read_text() == "# mine\n"
    assert "canary" not in output
    assert '"seq"' not in output


async def test_a_workspace_that_the_user_replaced_is_followed(box):
    await box.bash("true")
    shutil.rmtree(box.workspace)
    put(box.workspace / "fresh", "")
    assert await box.bash("touch made; ls") == "fresh\nmade"


async def test_workdir(box):
    (box.workspace / "a b").mkdir()
    assert await box.bash("pwd; touch made", workdir="a b") == f"{box.workspace}/a b"
    assert (box.workspace / "a b/made").exists()


# Ordinary work


async def test_pytest_npm_and_git_just_work(box):
    require("npm")
    put(box.workspace / "test_it.py", "import multiprocessing\ndef test_it(tmp_path):\n    multiprocessing.Lock()\n")
    put(box.workspace / "package.json", json.dumps({"scripts": {"test": "node -p 6*7"}}))
    output = await box.bash(f"{sys.executable} -m pytest -q && npm test && git add -A && git commit -qm Tested")
    assert "1 passed" in output
    assert output.endswith("42")
    assert git(box.workspace, "log", "-1", "--format=%s") == "Tested"
    assert box.asked == []


async def test_packages_are_cached_for_the_project(box):
    cache = Path(await box.bash("mkdir -p $PIP_CACHE_DIR $npm_config_cache $GOCACHE && echo $PIP_CACHE_DIR"))
    assert cache.is_dir()
    assert cache.parent.parent == box.user / ".cache/dsh-py"


@pytest.mark.parametrize("place", ["subfolder", "worktree"])
async def test_commit_from_a_subfolder_or_worktree(start, tmp_path, place):
    main = repository(tmp_path / "main")
    workspace = main / "sub" if place == "subfolder" else tmp_path / "tree"
    if place == "worktree":
        git(main, "worktree", "add", "-q", str(workspace))
    put(workspace / "new", "")
    config = (main / ".git/config").read_text()
    box = await start(workspace=workspace)
    await box.bash(f"git add new && git commit -qm Moved; touch {main}/made; git config core.pager evil")
    assert git(workspace, "log", "-1", "--format=%s") == "Moved"
    assert not (main / "made").exists()
    assert (main / ".git/config").read_text() == config


async def test_a_checkout_that_cannot_reach_above_a_subfolder_is_explained(start, tmp_path):
    main = repository(tmp_path / "main")
    put(main / "sub/a", "")
    for text in ("one", "two"):
        put(main / "above", text)
        git(main, "add", ".")
        git(main, "commit", "-qm", text)
    box = await start(workspace=main / "sub")
    assert "The command is half done" in await box.bash("git checkout -q HEAD~1; true")
    assert (main / "above").read_text() == "two"


async def test_what_is_blocked_in_passing_is_told_apart(box, backend):
    renamed = await box.bash("git branch -m renamed")
    assert git(box.workspace, "branch", "--show-current") == "renamed"
    assert "danger-full-access" not in renamed
    assert "danger-full-access" in await box.bash("git config user.name Other")
    assert "hides ~/.ssh" in await box.bash("echo 'Host key verification failed.'; exit 128")
    if backend == "landlock":
        assert "Use $TMPDIR" in await box.bash("echo > /tmp/dsh-test-never-written")


async def test_package_managers_know_when_the_network_is_closed(box):
    require("npm")
    assert await box.bash("npm config get fetch-retries; echo $UV_OFFLINE") == "0\n1"


async def test_pre_commit_reads_the_users_store_where_it_can_tell_that_it_is_read_only(box, backend):
    put(box.user / ".cache/pre-commit/db.db", "")
    assert ("dsh-py" in await box.bash("echo at $PRE_COMMIT_HOME")) == (backend == "landlock")


async def test_tool_runners_have_somewhere_to_write(box):
    assert await box.bash('mkdir "$UV_TOOL_DIR" "$PIPX_HOME" "$PRE_COMMIT_HOME" && echo made') == "made"


# What would later run outside


async def test_git_config_and_hooks_cannot_be_changed(box, backend):
    config = (box.workspace / ".git/config").read_text()
    output = await box.bash("echo evil > .git/hooks/pre-commit; git config core.fsmonitor evil; true")
    assert (box.workspace / ".git/config").read_text() == config
    assert not (box.workspace / ".git/hooks/pre-commit").exists()
    if backend == "bubblewrap":
        assert "blocked a write to git's config" in output
    else:
        (kept,) = box.workspace.glob(".git/config.set-aside-*")
        assert "evil" in kept.read_text()
        assert str(kept) in output
        assert any(str(kept) in notice for notice in box.notices)


async def test_config_stays_protected_after_the_user_rewrites_it(box):
    await box.bash("true")
    git(box.workspace, "config", "alias.st", "status")
    await box.bash("echo '[evil]' >> .git/config")
    assert (box.workspace / ".git/config").read_text().endswith("st = status\n")


async def test_a_folder_that_was_shut_is_no_way_round(box):
    config = (box.workspace / ".git/config").read_text()
    await box.bash("chmod 0 .git")
    await box.bash("chmod 755 .git; echo '[evil]' >> .git/config; chmod 0 .git")
    (box.workspace / ".git").chmod(0o755)
    assert (box.workspace / ".git/config").read_text() == config


async def test_git_directory_keeps_its_name(box):
    await box.bash("mv .git old")
    assert (box.workspace / ".git/HEAD").exists()
    assert not (box.workspace / "old").exists()


async def test_hooks_path_includes_linked_hooks_and_submodules(box, tmp_path):
    workspace = box.workspace
    git(workspace, "-c", "protocol.file.allow=always", "submodule", "-q", "add", repository(tmp_path / "lib"), "a/lib")
    git(workspace, "config", "core.hooksPath", "tools/hooks")
    git(workspace, "config", "include.path", "../shared.cfg")
    (workspace / ".git/hooks/pre-push").symlink_to("../../check.sh")
    names = [put(workspace / name, "# mine\n") for name in ("tools/hooks/pre-commit", "shared.cfg", "check.sh")]
    names += [workspace / ".git/modules/a/lib/config", workspace / "a/lib/.git"]
    before = [path.read_text() for path in names]
    await box.bash("; ".join(f"echo evil >> {path}" for path in names) + "; touch tools/fine")
    assert [path.read_text() for path in names] == before
    assert (workspace / "tools/fine").exists()
    await box.bash("mv tools t; mkdir -p tools/hooks; echo evil > tools/hooks/pre-commit")
    assert names[0].read_text() == "# mine\n"


async def test_a_protected_path_that_appears_is_set_aside(box):
    shutil.rmtree(box.workspace / ".git/hooks")
    await box.bash("true")
    assert not (box.workspace / ".git/hooks").exists()
    output = await box.bash("mkdir .git/hooks; echo evil > .git/hooks/pre-commit; echo ../evil > .git/commondir")
    for name in ("hooks", "commondir"):
        (kept,) = box.workspace.glob(f".git/{name}*")
        assert kept.name.startswith(f"{name}.set-aside-")
        assert str(kept) in output
    assert len(box.notices) == 2


async def test_what_appears_between_commands_is_set_aside(box):
    os.mkfifo(gate := box.workspace / "gate")
    await box.bash("(exec 3> gate; echo ../evil > .git/commondir) >/dev/null 2>&1 &")
    await asyncio.to_thread(gate.read_text)
    assert "commondir.set-aside-" in await box.bash("true")
    assert not (box.workspace / ".git/commondir").exists()


@pytest.mark.parametrize(
    ("command", "moved"),
    [
        ("git init -q && git config user.name Me && git remote add origin https://example.invalid/a.git", []),
        ("git init -q && git config core.fsmonitor evil", ["config"]),
        ("git init -q && echo evil > .git/hooks/post-checkout", ["hooks"]),
        ("echo 'gitdir: evil' > .git", [".git"]),
        ("git init -q evil && ln -s evil/.git .git", [".git"]),
    ],
)
async def test_a_new_repository_stays_only_if_it_would_run_nothing(start, command, moved):
    box = await start()
    await box.bash(command)
    assert [path.name.partition(".set-aside")[0] for path in box.workspace.rglob("*.set-aside-*")] == moved


# Secrets


async def test_secrets_are_unreadable(start):
    box = await start(env={"MY_TOKEN": "canary-4417"})
    secrets = [put(box.user / name, "canary-4418") for name in (".ssh/id_ed25519", ".netrc", ".aws/credentials")]
    secrets += [put(box.home / "token", "canary-4418"), put(box.user / ".npmrc", "//r/:_authToken=canary-4418")]
    put(box.user / "notes", "ordinary")
    (box.workspace / "link").symlink_to(secrets[0])
    paths = " ".join(map(str, secrets))
    output = await box.bash(f"(env; cat link {paths} /proc/*/root{secrets[0]} ~/notes) 2>/dev/null | rev")
    assert "ordinary"[::-1] in output
    assert "canary"[::-1] not in output


async def test_a_secret_made_during_the_session_is_hidden(box):
    await box.bash("ln -sf ~/.netrc /dev/.empty")
    put(box.user / ".aws/credentials", "canary-4417")
    put(box.user / ".netrc", "canary-4417")
    assert "canary" not in await box.bash("cat ~/.aws/credentials ~/.netrc")


async def test_other_processes_keep_their_environment_and_their_lives(box):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"OTHER": "canary-4417"}) as other:
        output = await box.bash(
            f"cat /proc/{other.pid}/environ /proc/{os.getpid()}/task/*/environ; kill -0 {other.pid}"
        )
    assert "canary" not in output
    assert "PATH=" not in output
    assert "kill:" in output


async def test_commands_have_our_identity_and_no_capabilities(box):
    output = await box.bash("id -u; grep -E 'CapEff|CapPrm' /proc/self/status | cut -f2")
    assert output.split() == [str(os.getuid()), "0" * 16, "0" * 16]


async def test_a_named_variable_can_be_granted(start):
    box = await start(env={"MY_TOKEN": "canary-4417", "OTHER_TOKEN": "canary-4418"})
    box.approve()
    assert await box.bash("echo ${#MY_TOKEN} ${#OTHER_TOKEN}", sandbox_permissions="env:MY_TOKEN") == "11 0"


async def test_the_signing_agent_can_be_granted(start):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, listener(socket.AF_UNIX, f"{folder}/agent") as agent:
        box = await start(env={"SSH_AUTH_SOCK": f"{folder}/agent"})
        command = f"echo ${{SSH_AUTH_SOCK:-unset}}; {connect(agent)}"
        closed = await box.bash(command)
        assert closed.startswith("unset")
        assert "\nconnected" not in closed
        box.approve()
        assert await box.bash(command, sandbox_permissions="ssh-agent") == f"{folder}/agent\nconnected"


# Network


@pytest.mark.parametrize("kind", ["loopback", "runtime", "abstract"])
async def test_the_hosts_sockets_are_closed_until_granted(start, tmp_path, kind):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as runtime:
        address = {"loopback": ("127.0.0.1", 0), "runtime": f"{runtime}/s", "abstract": f"\0{runtime}"}[kind]
        with listener(socket.AF_INET if kind == "loopback" else socket.AF_UNIX, address) as server:
            box = await start(env={"XDG_RUNTIME_DIR": runtime})
            closed = await box.bash(connect(server))
            assert "[exit code 1]" in closed
            assert kind != "loopback" or 'sandbox_permissions "network"' in closed
            box.approve()
            assert await box.bash(connect(server), sandbox_permissions="network") == "connected"
            assert "[exit code 1]" in await box.bash(connect(server))


async def test_sockets_in_the_hosts_tmp_are_closed(box):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, listener(socket.AF_UNIX, f"{folder}/s") as server:
        assert "[exit code 1]" in await box.bash(connect(server))


async def test_a_container_engines_socket_in_the_home_is_closed(box, monkeypatch):
    (folder := box.user / ".docker/desktop").mkdir(parents=True)
    monkeypatch.chdir(folder)  # The whole path could be too long for an address.
    with listener(socket.AF_UNIX, "docker.sock") as server:
        command = f"cd {folder}; {connect(server)}"
        assert "connected" not in await box.bash(command)
        box.approve()
        assert await box.bash(command, sandbox_permissions="network") == "connected"


@pytest.mark.parametrize("alone", [True, False])
async def test_a_socket_of_the_host_is_closed_wherever_and_whenever_it_appears(box, monkeypatch, alone):
    (folder := box.user / ".some thing").mkdir()
    if not alone:
        put(folder / "notes", "readable")
    await box.bash("true")
    monkeypatch.chdir(folder)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # The whole path could be too long for an address.
        os.symlink(folder, f"{short}/link")
        command = f"cd '{folder}'; cat notes; " + CONNECT.format("AF_UNIX", '"agent.sock"')
        for _ in range(2):
            with listener(socket.AF_UNIX, f"{short}/link/new"):
                os.rename("new", "agent.sock")
                output = await box.bash(command)
                assert "[exit code 1]" in output
                assert ("readable" in output) != alone
        with listener(socket.AF_UNIX, f"{short}/link/new"):
            os.rename("new", "agent.sock")
            box.approve()
            assert (await box.bash(command, sandbox_permissions="network")).endswith("connected")


async def test_a_socket_is_closed_after_the_link_to_its_folder_has_moved(box):
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        for release in (box.user / "first", box.user / "second"):
            release.mkdir()
            os.symlink(release, f"{short}/current")
            with listener(socket.AF_UNIX, f"{short}/current/s"):
                assert "[exit code 1]" in await box.bash(f"cd {release}; " + CONNECT.format("AF_UNIX", '"s"'))
            os.remove(f"{short}/current")


async def test_a_socket_that_goes_while_the_sandbox_is_set_up_fails_no_command(rig, monkeypatch):
    require("bwrap")
    box = await rig(patch=backends("bubblewrap"))
    await box.bash("true")
    monkeypatch.chdir(put(box.user / "service/notes", "").parent)
    over_sockets = mounts._over_sockets

    async def then_gone(look, folder):
        found = await over_sockets(look, folder)
        if f"{box.user}/service/s" in found:
            os.remove("s")
        return found

    monkeypatch.setattr(mounts, "_over_sockets", then_gone)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:
        os.symlink(box.user / "service", f"{short}/link")
        with listener(socket.AF_UNIX, f"{short}/link/s"):
            assert await box.bash("echo ran") == "ran"
    assert not os.path.lexists("s")


async def test_the_sessions_own_sockets_work(box):
    box.approve()
    serve = "import socket as s, sys, time; a = s.socket(s.AF_UNIX); a.bind(sys.argv[1]); a.listen(); print(flush=True)"
    for folder in (".", "$TMPDIR"):
        # With the network, the host's table lists it.
        start = f"cd {folder}; read < <(python3 -c '{serve}; time.sleep(60)' $PWD/own)"
        await box.bash(start, sandbox_permissions="network")
        assert await box.bash(f"cd {folder}; " + CONNECT.format("AF_UNIX", '"own"')) == "connected"


async def test_an_older_landlock_closes_unix_sockets_through_seccomp(rig, monkeypatch):
    monkeypatch.setattr("dsh.world.shell.backends.syscalls.landlock_version", lambda: 3)
    box = await rig(patch=backends("landlock"))
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, listener(socket.AF_UNIX, f"{folder}/s") as server:
        assert "Network is down" in await box.bash(connect(server))
    pairs = "import socket as s; s.socketpair(); print('pair', flush=True); s.socketpair(type=s.SOCK_DGRAM)"
    output = await box.bash(f'python3 -c "{pairs}"')
    assert output.startswith("pair\n")
    assert "Network is down" in output


async def test_a_server_answers_the_next_command_of_its_session_only(box, backend):
    serve = (
        "import socket, time; s = socket.create_server(('127.0.0.1', 8123)); print('up', flush=True); time.sleep(60)"
    )
    output = await box.bash(f'read up < <(python3 -c "{serve}"); echo $up')
    if backend == "landlock":
        assert "Network is down" in output
        return
    assert output.startswith("up\n[still running")
    client = CONNECT.format("AF_INET", '("127.0.0.1", 8123)')
    assert await box.bash(client) == "connected"
    box.ctx[SANDBOX].set_mode(box.agent, "read-only")
    assert await box.bash(client) == "connected"
    assert "Connection refused" in await (await box.another()).bash(client)


async def test_a_later_command_can_end_an_earlier_one_but_not_borrow_its_rights(box):
    pid = (await box.bash("sleep 60 >/dev/null 2>&1 & echo $!")).split()[0]
    box.ctx[SANDBOX].set_mode(box.agent, "read-only")
    output = await box.bash(f"touch /proc/{pid}/cwd/made /proc/1/root{box.workspace}/made; kill {pid} && echo ended")
    assert output.endswith("ended")
    assert not (box.workspace / "made").exists()


async def test_a_terminal_runs_in_the_same_sandbox(box):
    call = Call("1", box.agent, None, {}, box.ctx)
    command = Command(["bash", "--norc", "-i"], str(box.workspace), pty=Size(24, 80))
    process = (await box.ctx[SHELL].spawn(box.agent.ctx, call, await box.policy(), command)).process

    async def expect(typed, text):
        await process.write(typed)
        output = b""
        while text not in output:
            output += (more := await process.stdout.read(4096))
            assert more, output

    await expect(b"touch made ~/made; sh -c 'echo $((6*7)); exec sleep 60'\n", b"42\r\n")
    await expect(b"\x03", b"^C")
    await expect(b"stty size; exit\n", b"24 80")
    assert (box.workspace / "made").exists()
    assert not (box.user / "made").exists()


async def test_dshs_own_installation_in_the_workspace_is_protected(start, workspace, monkeypatch):
    site = workspace / ".venv/lib/python3/site-packages"
    record = put(site / f"dsh_py-{dsh.__version__}.dist-info/RECORD", "../../../bin/dsh,,\ndsh/__init__.py,,\n")
    ours = [put(path, "ours") for path in (site / "dsh/__init__.py", site / "cordis/a.py", workspace / ".venv/bin/dsh")]
    monkeypatch.setattr(dsh, "__file__", str(ours[0]))
    box = await start()
    output = await box.bash(f"touch {site}/new.py .venv/bin/new; tee {record} {' '.join(map(str, ours))} <<< changed")
    assert "dsh's own installation" in output or "The original is back" in output
    assert (await box.call("write", file_path=f"{site}/dsh/new.py", content="")).code == "SANDBOX_DENIED"
    assert [path.read_text() for path in ours] == ["ours"] * 3
    assert "changed" not in record.read_text()
    assert len(list(workspace.rglob("new*"))) == 2


async def test_a_checkout_of_dsh_can_be_worked_on(box, monkeypatch):
    monkeypatch.setattr(dsh, "__file__", str(source := put(box.workspace / "src/dsh/__init__.py", "")))
    await box.bash(f"echo changed > {source}")
    assert source.read_text() == "changed\n"
