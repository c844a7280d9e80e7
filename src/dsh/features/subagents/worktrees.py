"""A git worktree for a subagent, inside the git directory, where the parent may write too.

Git runs outside the sandbox here, so hooks, the file monitor and filters are switched off.
"""

import os
from contextlib import suppress
from posixpath import basename, join

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.tools import ToolError
from dsh.features.subagents import Worktree
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS, Command
from dsh.world.subprocess.lookup import find_safe
from dsh.world.subprocess.reading import Kept

_INERT = ["core.hooksPath=/dev/null", "core.fsmonitor=false", "submodule.recurse=false", "protocol.allow=never"]


async def plan_worktree(ctx: Context, parent: Agent, name: str) -> Worktree:
    if ctx[SANDBOX].mode(parent) == "read-only":
        raise ToolError("no worktree can be made while the sandbox is read-only. Start the subagent without one.")
    found = await _git(ctx, parent, "rev-parse", "--path-format=absolute", "--git-common-dir", "--verify", "HEAD")
    repository, base = found.rsplit("\n", 1)
    path = await ctx[FS].resolve(f"{repository}/dsh-worktrees/{name}")
    tree = Worktree(path, f"dsh/{name}", repository, base)
    await _check_places(ctx, parent, tree)
    return tree


async def check_out(ctx: Context, parent: Agent, tree: Worktree) -> None:
    """Make the worktree, unless it is still there from the subagent's last turn."""
    if await ctx[FS].stat(tree.path):
        return
    await _check_places(ctx, parent, tree)
    is_new = not await _git(ctx, parent, "branch", "--list", tree.branch, tree=tree)
    start = ["-b", tree.branch, tree.path, tree.base] if is_new else [tree.path, tree.branch]
    await _git(ctx, parent, "worktree", "add", "--quiet", *start, tree=tree)
    ctx[SANDBOX].survey_again(parent)


async def put_away(ctx: Context, parent: Agent, tree: Worktree) -> str:
    """Remove the worktree unless it holds uncommitted work, and say where the work is."""
    fs, record = ctx[FS], f"{tree.repository}/worktrees/{basename(tree.path)}"
    # Named outright: the subagent could have changed the worktree's own pointer.
    place = [f"--git-dir={record}", f"--work-tree={tree.path}"]
    with suppress(ToolError, OSError):
        status = await _git(ctx, parent, *place, "status", "--porcelain", "--branch", "--ignore-submodules", tree=tree)
        if status == f"## {tree.branch}":
            for folder in (tree.path, record):
                await fs.remove(folder)
            ctx[SANDBOX].survey_again(parent)
            if await _git(ctx, parent, "rev-parse", "--verify", f"refs/heads/{tree.branch}", tree=tree) != tree.base:
                return f"[Its commits are on the branch {tree.branch}, for you to review and merge.]"
            await _check_places(ctx, parent, tree)
            await _git(ctx, parent, "update-ref", "-d", f"refs/heads/{tree.branch}", tree.base, tree=tree)
            return "[It changed nothing in its worktree.]"
    return f"[Its worktree, which was on the branch {tree.branch}, is kept at {tree.path}: not all is committed.]"


async def _check_places(ctx: Context, parent: Agent, tree: Worktree) -> None:
    """Git follows any link that a command has left where it is about to write."""
    policy, branch = await ctx[SANDBOX].policy(parent), f"refs/heads/{tree.branch}"
    for place in (tree.path, f"worktrees/{basename(tree.path)}", branch, f"logs/{branch}"):
        policy.check_write(await ctx[FS].resolve(join(tree.repository, place)))


async def _git(ctx: Context, parent: Agent, *arguments: str, tree: Worktree | None = None) -> str:
    policy = await ctx[SANDBOX].policy(parent)
    if not (git := await find_safe(ctx[FS], ctx[SUBPROCESS], "git", policy)):
        raise ToolError("a worktree needs git, which is not on PATH.")
    place = [argument for argument in arguments if argument.startswith(("--git-dir=", "--work-tree="))]
    cwd = tree.repository if tree else policy.workspace
    configured = (await _output(ctx, [git, *place, "config", "--null", "--name-only", "--list"], cwd)).split("\0")
    filters = {key.rpartition(".")[0] for key in configured if key.startswith("filter.")}
    settings = [tuple(setting.split("=")) for setting in _INERT]
    settings += [(f"{name}.{key}", "") for name in filters for key in ("clean", "smudge", "process", "required")]
    env = {"GIT_CONFIG_COUNT": str(len(settings)), "GIT_NO_LAZY_FETCH": "1"}
    for number, (key, value) in enumerate(settings):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return await _output(ctx, [git, *arguments], cwd, env)


async def _output(ctx: Context, argv: list[str], cwd: str, env: dict[str, str] | None = None) -> str:
    inherited = dict.fromkeys(name for name in ctx[SUBPROCESS].environment() if name.startswith("GIT_"))
    process = await ctx[SUBPROCESS].spawn(ctx, Command(argv, cwd, {**inherited, **(env or {})}, merge=True))
    output = Kept(1_000_000)
    try:
        await output.drain(process.stdout)
        if (await process.wait()).code != 0:
            raise ToolError(f"a worktree needs a git repository with a commit. git said: {output.text[-500:]}")
    finally:
        await process.stop()
    return os.fsdecode(bytes(output.data)).rstrip("\n")
