"""Looking for a project's own configuration, which is usually absent, in one round trip."""

from collections.abc import Sequence
from posixpath import dirname, join

import msgspec

from dsh.core.agent import Agent
from dsh.world.fs import FileSystem, Stat
from dsh.world.fs.access import upwards


class Project(msgspec.Struct, frozen=True):
    workspace: str
    #: The repository's root; outside one, the workspace.
    root: str
    #: What may be there, nearest to the workspace first. Links in these paths are still to be resolved.
    paths: list[str]


async def workspace_of(fs: FileSystem, agent: Agent) -> str:
    known: dict[str, str] = agent.cache.setdefault("workspaces", {})
    if (cwd := agent.session.cwd) not in known:
        known[cwd] = await fs.resolve(cwd)
    return known[cwd]


async def look_for(fs: FileSystem, workspace: str, names: Sequence[str], user_home: str) -> Project:
    """`names`, such as `.claude/skills`, from the workspace up to the root. What is in `user_home` is no project's."""
    folders = upwards(workspace)
    first_parts = {".git", *map(dirname, names)}
    try:
        stats = (await fs.glance((), [join(folder, part) for folder in folders for part in first_parts])).stats
        root = next((folder for folder in folders if isinstance(stats[join(folder, ".git")], Stat)), workspace)
        paths = [join(each, name) for each in folders[: folders.index(root) + 1] if each != user_home for name in names]
        kinds = {path: stat.kind for path in paths if isinstance(stat := stats[dirname(path)], Stat)}
        stats = (await fs.glance((), list(kinds))).stats if kinds else {}
    except OSError:
        return Project(workspace, workspace, [])
    return Project(workspace, root, [path for path, kind in kinds.items() if kind == "link" or stats[path]])
