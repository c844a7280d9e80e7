"""Confinement by Linux namespaces, made once with bubblewrap and entered for each command with nsenter.

Two idle `cat` processes hold them open, and end when our pipe to them closes:

- The *keeper* holds the session's network, process ids and devices, in a user namespace where we are root.
- A *view* holds the mounts of one policy, in a user namespace below the keeper's, where we are ourselves.

A command joins the keeper's network and process ids, then a view. From there it can neither reach into the keeper nor
into a command in another view. All goes through `fs` and `subprocess`, so it works on another machine too.
"""

import asyncio
import re
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from cordis import Context
from dsh.safety.sandbox import Policy, inside
from dsh.safety.sandbox.look import Look
from dsh.world.fs import FS
from dsh.world.shell.backends import Backend, Confined, UnavailableError, first_line
from dsh.world.shell.backends.mounts import EMPTY, PROC, mount_arguments
from dsh.world.shell.backends.sockets import HostSockets
from dsh.world.shell.commands import stop_gently
from dsh.world.subprocess import SUBPROCESS, Command, Exit, Process

_READY = b"\nready\n"
#: These would load code into the programs that run before the sandbox is entered.
_LOADER_VARIABLES = ("LD_", "GCONV_PATH")
#: Seconds.
_PATIENCE = 10
_CAP_SYS_ADMIN = 1 << 21


class _Holder(msgspec.Struct):
    process: Process
    pid: int
    ended: asyncio.Task[Exit]
    arguments: list[str]
    #: Changes if a mount falls away because the user replaced the file under it.
    mounts: bytes = b""


class Bubblewrap:
    name = "bubblewrap"
    private_tmp = True
    refusal = r"Read-only file system|Device or resource busy|\bEROFS\b"

    def __init__(self, ctx: Context, owner: Context) -> None:
        self._fs, self._subprocess, self._owner = ctx[FS], ctx[SUBPROCESS], owner
        environment = self._subprocess.environment()
        self._loader = {name: value for name, value in environment.items() if name.startswith(_LOADER_VARIABLES)}
        self._programs: dict[str, str] = {}
        self._sockets = HostSockets(self._fs)
        self._keeper: _Holder | None = None
        self._uid = self._gid = ""
        self._administrator = False
        self._views: dict[tuple[str, bool], _Holder] = {}

    async def confine(self, policy: Policy, command: Command, look: Look) -> Confined:
        keeper, view = await self._holders(policy, look)
        nsenter = [await self._program("nsenter", policy), "--preserve-credentials"]
        shared = ("pid", "ipc") if policy.network else ("pid", "ipc", "net")
        argv = [*nsenter, *(f"--{name}=/proc/{keeper.pid}/ns/{name}" for name in shared)]
        if not self._administrator:
            # Only the keeper's user namespace gives us the right to join its others.
            argv += [f"--user=/proc/{keeper.pid}/ns/user", *nsenter]
        argv += [f"--target={view.pid}", "-U", "-m", "-w"]
        if self._uid == "0":
            argv += [await self._program("setpriv", policy), "--no-new-privs", "--bounding-set=-all"]
        given = {name: value for name, value in command.env.items() if name.startswith(_LOADER_VARIABLES)}
        loader = {**self._loader, **given}
        if loader or command.cwd != policy.workspace:
            # nsenter would look a directory up outside the sandbox.
            argv += [await self._program("env", policy), f"--chdir={command.cwd}"]
            argv += [f"{name}={value}" for name, value in loader.items() if value is not None]
        env = {**command.env, **dict.fromkeys(loader)}
        return Confined(replace(command, argv=[*argv, *command.argv], cwd="/", env=env))

    async def close(self) -> None:
        held = [*self._views.values(), *([self._keeper] if self._keeper else [])]
        self._views, self._keeper = {}, None
        await asyncio.gather(*(holder.process.stop() for holder in held))

    async def _holders(self, policy: Policy, look: Look) -> tuple[_Holder, _Holder]:
        if self._keeper and self._keeper.ended.done():
            await self.close()
        keeper, mounts = await self._keeper_and_mounts(policy, look)
        start = [await self._program("nsenter", policy), "--preserve-credentials", f"--target={keeper.pid}", "-U", "-m"]
        start += [await self._program("bwrap", policy), "--unshare-user", "--uid", self._uid, "--gid", self._gid]
        key = policy.mode, policy.network
        view = self._views.get(key)
        if view and (view.arguments != start + mounts or view.mounts != await self._mounts(view.pid)):
            await self._views.pop(key).process.stop()
        while key not in self._views:
            try:
                self._views[key] = await self._hold(policy, start + mounts, "")
            except UnavailableError:
                look.forget()  # A socket may have gone before it could be covered.
                failed, mounts = mounts, await self._mount_arguments(policy, look)
                if set(failed) <= set(mounts):
                    raise
        return keeper, self._views[key]

    async def _keeper_and_mounts(self, policy: Policy, look: Look) -> tuple[_Holder, list[str]]:
        if self._keeper:
            return self._keeper, await self._mount_arguments(policy, look)
        starting = asyncio.create_task(self._start_keeper(policy))
        try:
            mounts = await self._mount_arguments(policy, look)
        finally:
            self._keeper = await starting
        return self._keeper, mounts

    async def _mount_arguments(self, policy: Policy, look: Look) -> list[str]:
        socket_folders = [] if policy.network else await self._sockets.folders()
        mounts = await mount_arguments(policy, look, self._subprocess.environment(), socket_folders)
        return [*mounts, "--chdir", policy.workspace]

    async def _start_keeper(self, policy: Policy) -> _Holder:
        arguments = [await self._program("bwrap", policy), "--unshare-user", "--uid", "0", "--gid", "0"]
        arguments += ["--unshare-net", "--unshare-pid", "--unshare-ipc", "--as-pid-1"]
        arguments += ["--dev-bind", "/", "/", "--dev", "/dev", "--proc", PROC]
        # No command can signal the first process of its namespace. Ignoring CHLD makes it reap orphans.
        keeper = await self._hold(policy, arguments, f"trap '' CHLD; : >{EMPTY};")
        maps = [await self._fs.read(f"/proc/{keeper.pid}/{name}", 0, 4096) for name in ("uid_map", "gid_map")]
        self._uid, self._gid = (mapping.split()[1].decode() for mapping in maps)
        status = await self._fs.read(await self._fs.resolve("/proc/self/status"), 0, 1 << 16)
        capabilities = int(status.partition(b"CapEff:")[2].split()[0], 16)
        self._administrator = self._uid == "0" and bool(capabilities & _CAP_SYS_ADMIN)
        return keeper

    async def _hold(self, policy: Policy, arguments: list[str], setup: str) -> _Holder:
        bash, cat = await self._program("bash", policy), await self._program("cat", policy)
        argv = [*arguments, "--cap-drop", "ALL", "--die-with-parent", "--info-fd", "1"]
        argv += [bash, "--norc", "-pc", f'{setup} exec "$0" >&2', cat]
        command = Command(argv, "/", dict.fromkeys(self._loader), stdin=True, merge=True)
        process = await self._subprocess.spawn(self._owner, command)
        output = b""
        try:
            with suppress(BrokenPipeError):
                await process.write(_READY)
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE):
                    while not output.endswith(_READY) and (more := await process.stdout.read(4096)):
                        output += more
            if not (output.endswith(_READY) and (pid := re.search(rb'"child-pid": *(\d+)', output))):
                raise UnavailableError(first_line(re.sub(rb"(?s)\{.*\}", b"", output)))
            mounts = await self._mounts(int(pid[1]))
            return _Holder(process, int(pid[1]), asyncio.create_task(process.wait()), arguments, mounts)
        except BaseException:
            process.close_stdin()
            await stop_gently(process)
            raise

    async def _mounts(self, pid: int) -> bytes:
        try:
            return await self._fs.read(f"/proc/{pid}/mountinfo", 0, 1 << 22)
        except OSError:
            return b""

    async def _program(self, name: str, policy: Policy) -> str:
        """Never one that a command could have put there, as in the project's own `.venv/bin`."""
        if name not in self._programs:
            open_to_commands = [root for root in (policy.workspace, *policy.writable) if root != "/"]
            for candidate in (name, f"/usr/bin/{name}", f"/bin/{name}"):
                if path := await self._subprocess.which(candidate):
                    folder = await self._fs.resolve(path.rpartition("/")[0])
                    if not any(inside(each, open_to_commands) for each in (folder, await self._fs.resolve(path))):
                        self._programs[name] = f"{folder}/{name}"
                        break
            else:
                raise UnavailableError(f"{name} is not installed")
        return self._programs[name]


def create(ctx: Context, owner: Context) -> Backend:
    return Bubblewrap(ctx, owner)
