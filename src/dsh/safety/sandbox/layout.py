"""Working out the paths of a policy, through `fs`, so that it holds on whichever machine the agent works."""

import zlib
from collections.abc import Iterable, Mapping
from posixpath import basename, dirname, join, normpath

from msgspec.structs import replace

import dsh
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
    fs: FileSystem, env: Mapping[str, str], settings: SandboxSettings, *, cwd: str, our_home: str
) -> Policy:
    """The `workspace-write` policy, without grants or a temporary folder. The others are derived from it."""
    look = Look(fs)
    workspace = await fs.resolve(cwd)
    home = await fs.resolve(env.get("HOME") or "/nonexistent")

    def absolute(path: str) -> str:
        return home + path[1:] if inside(path, ["~"]) else join(workspace, path)

    async def resolved(paths: Iterable[str]) -> list[str]:
        return [await look.resolve(absolute(path)) for path in paths]

    repository = Repository(look, home)
    await repository.survey(workspace)
    # No link that a command could have made is followed to something writable.
    caches = await look.resolve(join(env.get("XDG_CACHE_HOME") or f"{home}/.cache", "dsh-py"))
    project = workspace.partition("/.git/dsh-worktrees/")[0]  # A subagent's worktree is short-lived.
    cache = f"{caches}/{basename(project)[:40]}-{zlib.crc32(project.encode(errors='replace')):08x}"
    extra = [path for path in settings.writable if not inside(normpath(absolute(path)), [workspace])]
    writable = _outermost([workspace, *repository.writable, cache, *await resolved(extra)])

    controls = [*repository.protected, *(f"{home}/{name}" for name in STARTUP_FILES.split())]
    if inside(site := await fs.resolve(dirname(dirname(dsh.__file__))), writable):
        controls += await _installation(look, site)
    links = [join(await look.resolve(dirname(path)), basename(path)) for path in map(normpath, controls)]
    protected = [path for path in (*links, *await resolved(controls)) if inside(path, writable) and path != workspace]
    hidden = await resolved([our_home, *await secret_paths(look, home, env), *settings.hidden])
    return Policy(
        mode="workspace-write",
        workspace=workspace,
        user_home=home,
        temp="",
        writable=writable,
        protected=_outermost(protected),
        hidden=_outermost(hidden),
        network=False,
        anchors=tuple(path for path in repository.anchors if inside(path, writable)),
        cache=cache,
        host_tmp=_tmp_entries([*writable, home, our_home]),
    )


async def _installation(look: Look, site: str) -> list[str]:
    """What installing dsh in the folder `site` made. A checkout has no record there: its source is there to edit."""
    metadata = f"{site}/dsh_py-{dsh.__version__}.dist-info"
    recorded = [line.partition(",")[0] for line in (await look.text(f"{metadata}/RECORD")).splitlines()]
    scripts = [normpath(join(site, path)) for path in recorded if basename(path) == "dsh"]
    return [metadata, f"{site}/dsh", f"{site}/cordis", *scripts] if recorded else []


def with_temp(policy: Policy, temp: str) -> Policy:
    writable, host_tmp = _outermost([*policy.writable, temp]), _tmp_entries([*policy.host_tmp, temp])
    return replace(policy, temp=temp, writable=writable, host_tmp=host_tmp)


def _tmp_entries(paths: Iterable[str]) -> tuple[str, ...]:
    return _outermost("/tmp/" + path.split("/")[2] for path in paths if path.startswith("/tmp/"))


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not inside(path, kept[-1:]):
            kept.append(path)
    return tuple(kept)
