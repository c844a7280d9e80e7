"""Connecting as `ssh` would, and starting our side over there."""

import asyncio
import json
import re
import shlex
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any

import asyncssh
import msgspec

from dsh.launch import UsageError
from dsh.world.ssh import DisconnectedError
from dsh.world.ssh.frames import GREETING, unpack

#: In the order in which they import each other. Beyond the standard library they may use only what `bootstrap` gives.
_SENT = """
    fs/__init__ fs/descriptors fs/replace fs/births fs/disk
    subprocess/__init__ subprocess/family subprocess/pipes subprocess/process ssh/frames ssh/far_side
"""
_FIRST_LINE = "import json,sys;a,b=json.loads(sys.stdin.buffer.readline());exec(a);run(b)"
#: Seconds to connect, and between the signs of life of which three may go missing.
_PATIENCE, _KEEPALIVE = 15, 10


class Target(msgspec.Struct, frozen=True):
    user: str
    host: str
    path: str

    @classmethod
    def parse(cls, text: str) -> "Target":
        if not (match := re.fullmatch(r"(?:([\w.@-]+)@)?(?:\[([\w:.%]+)\]|(\w[\w.-]*))(?::(?!//)(.*))?", text.strip())):
            raise UsageError(f"'{text}' is not a place such as user@host:/path. A port goes in ~/.ssh/config.")
        return cls(match[1] or "", match[2] or match[3], match[4] or "~")

    @property
    def machine(self) -> str:
        return (f"{self.user}@" if self.user else "") + (f"[{self.host}]" if ":" in self.host else self.host)


class Line(msgspec.Struct, frozen=True):
    connection: asyncssh.SSHClientConnection
    process: asyncssh.SSHClientProcess[bytes]
    environment: dict[str, str]


async def dial(target: Target, python: str, env: Mapping[str, str]) -> Line:
    """Raises `DisconnectedError`, with the cause and the next step."""
    machine = target.machine
    try:
        async with asyncio.timeout(_PATIENCE):
            connection = await _connect(target, env)
            try:
                return await _start(connection, python)
            except BaseException:
                connection.abort()
                raise
    except asyncssh.HostKeyNotVerifiable:
        cause = f"its key is not the one in known_hosts, or none is there. Check it with: ssh {machine}"
    except asyncssh.PermissionDenied:
        cause = "it accepted no key. Add yours with ssh-add, or name it with IdentityFile in ~/.ssh/config"
    except TimeoutError:
        cause = f"it did not answer in {_PATIENCE} s"
    except (OSError, ValueError, asyncssh.Error) as error:
        cause = str(error)
    raise DisconnectedError(f"cannot connect to {machine}: {cause}")


async def _connect(target: Target, env: Mapping[str, str]) -> asyncssh.SSHClientConnection:
    config = Path(env.get("HOME") or env.get("USERPROFILE", ""), ".ssh", "config")
    options: dict[str, Any] = {"username": target.user} if target.user else {}
    if not env.get("SSH_AUTH_SOCK"):
        options["agent_path"] = None
    return await asyncssh.connect(
        target.host,
        config=[config] if config.is_absolute() and config.exists() else None,
        keepalive_interval=_KEEPALIVE,
        ignore_encrypted=True,
        encryption_algs="^aes256-gcm@openssh.com",  # Several times as fast here as the usual first choice.
        **options,
    )


async def _start(connection: asyncssh.SSHClientConnection, python: str) -> Line:
    # A login shell, so that PATH is the one that the user knows.
    inner = shlex.join(["exec", python, "-I", "-S", "-X", "utf8", "-c", _FIRST_LINE])
    command = f'exec "$SHELL" -l -c {shlex.quote(inner)}'
    process = await connection.create_process(command, encoding=None, request_pty=False)
    sources = {"dsh.world." + name.removesuffix("/__init__").replace("/", "."): _source(name) for name in _SENT.split()}
    process.stdin.write(json.dumps([_source("ssh/bootstrap"), sources]).encode() + b"\n")
    try:
        await process.stdout.readuntil(GREETING)
        (environment,) = await unpack(process.stdout.readexactly)
    except EOFError:
        said = (await process.stderr.read(100_000)).decode(errors="replace").strip().rpartition("\n")[2]
        advice = f"dsh needs Python 3.9 or later there, at {python}; the row `ssh` takes another as `python`"
        raise ValueError(f"{advice} ({said})") from None
    await process.redirect_stderr(asyncssh.DEVNULL)
    return Line(connection, process, environment)


def _source(name: str) -> str:
    return files("dsh.world").joinpath(f"{name}.py").read_text(encoding="utf-8")
