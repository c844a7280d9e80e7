"""Instruction files in folders below the workspace. Each folder's become a fact once a file in it is touched."""

from contextlib import suppress
from posixpath import dirname, relpath

import msgspec

from cordis import Context, Next, Options
from dsh.core.agent import PRE_STEP, Agent, Entering, Proposal
from dsh.core.data import Data
from dsh.core.prompt import PROMPT
from dsh.core.session import EventType
from dsh.features.instructions.sources import NAMES, in_folder
from dsh.features.instructions.wording import Told
from dsh.safety.sandbox import SANDBOX, inside
from dsh.world.fs import FS, Stat
from dsh.world.fs.access import FS_OBSERVED, Files, Sighting, one_line, repository_root, upwards

inject = [PROMPT, FS, SANDBOX]

#: What is in these was written for another project's agents.
_FOREIGN = {"node_modules", "site-packages", ".git"}


class Config(Options):
    #: For the files of one folder, in UTF-8.
    max_bytes: int = 32_000


class Entered(Data):
    #: Every folder so far whose instructions apply.
    folders: list[str]


FOLDERS_ENTERED = EventType("instructions/folders", Entered)


class _Trail(msgspec.Struct):
    owner: Context
    touched: set[str] = set()
    #: Looked at in this turn.
    checked: set[str] = set()
    told: dict[str, Told] = {}


def apply(ctx: Context, config: Config) -> None:
    def trail_of(agent: Agent) -> _Trail:
        trail: _Trail | None = agent.cache.get(FOLDERS_ENTERED.name)
        if not trail or trail.owner is not ctx:
            trail = agent.cache[FOLDERS_ENTERED.name] = _Trail(ctx)
        return trail

    def note(file: Sighting) -> None:
        trail = trail_of(file.agent)
        if (folder := dirname(file.path)) not in trail.checked:
            trail.touched.add(folder)

    async def tell(agent: Agent, trail: _Trail, files: Files, folder: str) -> None:
        workspace, earlier = files.policy.workspace, trail.told.get(folder)
        root = await repository_root(files.fs, workspace) or workspace
        found = await in_folder(files, folder, root, config.max_bytes) if inside(folder, [workspace]) else []
        trail.told[folder] = Told.of(found, config.max_bytes)
        trail.told[folder].warn(agent.session, earlier)
        if not earlier:
            name = f"instructions for {one_line(folder)}/"
            agent.ctx.defer(ctx[PROMPT].fact(ctx.scoped(agent.id), name, lambda _: trail.told[folder].text).undo)

    async def update(agent: Agent, trail: _Trail, again: list[str]) -> None:
        files = Files(ctx[FS], await ctx[SANDBOX].policy(agent))
        workspace = files.policy.workspace
        reached = {folder for touched in trail.touched for folder in upwards(touched)} - trail.checked
        paths = [
            f"{folder}/{name}"
            for folder in reached - {workspace, *trail.told, *again}
            if inside(folder, [workspace]) and _FOREIGN.isdisjoint(relpath(folder, workspace).split("/"))
            for name in NAMES
        ]
        stats = (await files.fs.glance((), paths)).stats if paths else {}
        new = sorted({dirname(path) for path, stat in stats.items() if isinstance(stat, Stat)})
        if new:
            agent.session.append(FOLDERS_ENTERED, Entered([*_entered(agent), *new]))
        for folder in [*again, *new]:
            await tell(agent, trail, files, folder)
        trail.checked |= reached
        trail.touched.clear()

    async def before_step(proposal: Proposal, next: Next[Entering]) -> Entering:
        agent, again = proposal.step.agent, []
        trail = trail_of(agent)
        if proposal.step.number == 1:
            trail.checked.clear()
            again = _entered(agent)
        entering = await next()
        if trail.touched or again:
            with suppress(OSError):  # The files are out of reach, which tools will report. The next step tries again.
                await update(agent, trail, again)
        return entering

    ctx.on(FS_OBSERVED, note)
    ctx.on(PRE_STEP, before_step, priority=20)  # Around the listener that attaches files.


def _entered(agent: Agent) -> list[str]:
    return (agent.session.last(FOLDERS_ENTERED) or Entered([])).folders
