"""Working out the paths of a policy, through `fs`, so that it holds on whichever machine the agent works."""

import zlib
from collections.abc import Iterable, Mapping
from posixpath import basename, dirname, join, normpath

from cordis import Options
from dsh.safety.sandbox import Mode, Policy, inside
from dsh.safety.sandbox.git import Repository
from dsh.safety.sandbox.look import Look
from dsh.safety.sandbox.secrets import STARTUP_FILES, secret_paths
from dsh.world.fs import FileSystem


class SandboxSettings(Options):
    #: For new sessions.
    mode: Mode = "workspace-write"
    #: More folders that `workspace-write` may change.
    writable: tuple[str, ...] = ()
    #: More paths that no tool may read.
    hidden: tuple[str, ...] = ()


async def survey(
    fs: FileSystem, env: Mapping[str, str], settings: SandboxSettings, *, cwd: str, temp: str, our_home: str
) -> Policy:
    """The `workspace-write` policy, without grants. The others are derived from it."""
    look = Look(fs)
    workspace = await fs.resolve(cwd)
    home = await fs.resolve(env.get("HOME") or "/nonexistent")

    async def resolved(paths: Iterable[str]) -> list[str]:
        full = (home + path[1:] if inside(path, ["~"]) else join(workspace, path) for path in paths)
        return [await look.resolve(path) for path in full]

    repository = Repository(look, home)
    await repository.survey(workspace)
    # The last part is not resolved: a link put there must not move what is writable.
    caches = await look.resolve(join(env.get("XDG_CACHE_HOME") or f"{home}/.cache", "dsh-py"))
    cache = f"{caches}/{basename(workspace)[:40]}-{zlib.crc32(workspace.encode(errors='replace')):08x}"
    writable = _outermost([workspace, *repository.writable, temp, cache, *await resolved(settings.writable)])

    controls = [*repository.protected, *(f"{home}/{name}" for name in STARTUP_FILES.split())]
    links = [join(await look.resolve(dirname(path)), basename(path)) for path in map(normpath, controls)]
    protected = [path for path in (*links, *await resolved(controls)) if inside(path, writable) and path != workspace]
    hidden = await resolved([our_home, *await secret_paths(look, home, env), *settings.hidden])
    in_tmp = [path for path in (*writable, home, our_home) if path.startswith("/tmp/")]
    return Policy(
        mode="workspace-write",
        workspace=workspace,
        user_home=home,
        temp=temp,
        writable=writable,
        protected=_outermost(protected),
        hidden=_outermost(hidden),
        network=False,
        anchors=tuple(path for path in repository.anchors if inside(path, writable)),
        cache=cache,
        host_tmp=_outermost("/tmp/" + path.split("/")[2] for path in in_tmp),
    )


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not inside(path, kept[-1:]):
            kept.append(path)
    return tuple(kept)
