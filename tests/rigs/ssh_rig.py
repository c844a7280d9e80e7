"""A real sshd on loopback, whose machine is this one with the test's own home and environment."""

import getpass
import os
import shlex
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

import asyncssh
import pytest
import yaml

from dsh.launch.profiles import BUILT_IN
from dsh.testing.fixtures import require


class Sshd:
    def __init__(self, folder, port):
        self.folder, self.port = folder, port

    def admit(self, home, env):
        """Make `box` a name for it in `home`, and `env` what a login there gets."""
        (home / ".ssh").mkdir(exist_ok=True)
        (home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{self.port} {(self.folder / 'host.pub').read_text()}")
        (home / ".ssh/config").write_text(
            f"Host box\n HostName 127.0.0.1\n Port {self.port}\n User {getpass.getuser()}\n SetEnv TEST_HOME={home}\n"
            f" IdentityFile {self.folder}/user\n IdentitiesOnly yes\n UserKnownHostsFile {home}/.ssh/known_hosts\n"
        )
        exports = (f"export {name}={shlex.quote(value)}\n" for name, value in env.items() if "DEEPSEEK" not in name)
        (home / ".profile").write_text("echo Welcome\n" + "".join(exports))

    def patch(self, workspace):
        rows = yaml.safe_load((BUILT_IN / "remote.yml").read_text())["patch"]
        return yaml.safe_dump([*rows, {"id": "ssh", "config": {"target": f"box:{workspace}"}}])


@contextmanager
def serving(folder):
    for name in ("host", "user"):
        key = asyncssh.generate_private_key("ssh-ed25519")
        key.write_private_key(folder / name)
        key.write_public_key(folder / f"{name}.pub")
        (folder / name).chmod(0o600)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        f"StrictModes no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n"
        f"SetEnv HOME={folder}\nAcceptEnv TEST_HOME\n"
        'ForceCommand HOME=$TEST_HOME exec sh -c "$SSH_ORIGINAL_COMMAND"\n'
    )
    if os.getuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    command = [require("/usr/sbin/sshd"), "-D", "-e", "-f", folder / "config"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert "listening" in (line := server.stderr.readline()), line
            server.stderr.close()  # It ignores SIGPIPE.
            yield Sshd(folder, port)
        finally:
            server.terminate()


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("sshd")) as server:
        yield server


@pytest.fixture
def remote_patch(sshd, dsh_env, user_home, workspace):
    def patch(env=()):
        sshd.admit(user_home, {**dsh_env, **dict(env)})
        return sshd.patch(workspace)

    return patch


@pytest.fixture(params=["local", "ssh"])
def world_patch(request):
    """Gives the patch that puts the agent in each world."""
    return request.getfixturevalue("remote_patch") if request.param == "ssh" else lambda env=(): ""
