"""Finding a program that dsh itself runs, outside the sandbox."""

from collections.abc import Iterable
from contextlib import suppress

from dsh.safety.sandbox import Policy, inside
from dsh.world.fs import FileSystem
from dsh.world.subprocess import Subprocess


def is_safe(program: str, policy: Policy) -> bool:
    """It must not be one that the agent could have put there, as in `.venv/bin`."""
    return "/" in policy.writable or not inside(program, (policy.workspace, policy.temp, *policy.writable))


async def find_safe(fs: FileSystem, subprocess: Subprocess, name: str, policy: Policy) -> str | None:
    """The resolved path of the first safe program of that name on PATH."""
    usual = (await subprocess.which(name) or "").rpartition("/")[0]  # It saves a trip for each folder before it.
    for folder in [usual, *subprocess.environment().get("PATH", "/usr/bin:/bin").split(":")]:
        if not folder.startswith("/"):
            continue
        with suppress(OSError):
            program = await fs.resolve(f"{folder}/{name}")
            if (stat := await fs.stat(program)) and stat.kind == "file":
                # The entry is judged too: a link that the agent made could lead to any installed program.
                entry = f"{await fs.resolve(folder)}/{name}"
                if all(is_safe(path, policy) for path in (f"{folder}/{name}", entry, program)):
                    return program
    return None


async def projects_last(fs: FileSystem, subprocess: Subprocess, projects: Iterable[str]) -> dict[str, str]:
    """PATH, ordered so that what an agent puts in a folder such as `.venv/bin` stands in for no installed program."""

    async def resolved(path: str) -> str:
        with suppress(OSError):
            return await fs.resolve(path)
        return path

    env = subprocess.environment()
    # The user's own programs are in their home, and have to come before the system's.
    roots = {await resolved(project) for project in projects} - {await resolved(env.get("HOME") or "/")}
    folders = env.get("PATH", "/usr/bin:/bin").split(":")
    last = {f for f in folders if not f.startswith("/") or inside(f, roots) or inside(await resolved(f), roots)}
    return {"PATH": ":".join(sorted(folders, key=last.__contains__))} if last else {}
