"""Provides the world, its files and its processes from another machine."""

import asyncio
import posixpath
from functools import partial
from importlib import import_module

from cordis import Context, Options
from dsh.launch import HOST, missing_extra
from dsh.safety.credentials import CREDENTIALS
from dsh.world import WORLD, World
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS

inject = [HOST, CREDENTIALS]


class Config(Options):
    #: As in `user@host:/path`. `--remote` takes its place.
    target: str = ""
    #: Over there. It runs outside the sandbox, so it is not looked for on PATH, where a project may have put one.
    python: str = "/usr/bin/python3"


async def apply(ctx: Context, config: Config) -> None:
    try:
        await asyncio.to_thread(import_module, "asyncssh")
    except ImportError:
        raise missing_extra("working over SSH", "ssh") from None
    from dsh.world.ssh.dial import Target, dial
    from dsh.world.ssh.files import RemoteFileSystem
    from dsh.world.ssh.link import Link
    from dsh.world.ssh.processes import RemoteSubprocess

    host = ctx[HOST]
    target = Target.parse(host.flags.get("remote") or config.target)
    link = Link(target.machine, partial(dial, target, config.python, host.env))
    ctx.defer(link.close, "connection")
    login = (await link.channel()).environment
    relative = target.path.removeprefix("~").lstrip("/") if target.path.partition("/")[0] == "~" else target.path
    ctx.provide(WORLD, World(posixpath.join(login.get("HOME", "/"), relative), target.machine))
    ctx.provide(FS, RemoteFileSystem(link))
    ctx.provide(SUBPROCESS, RemoteSubprocess(link, login, ctx[CREDENTIALS].is_secret))
