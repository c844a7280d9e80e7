"""Tells the model what the instruction files say. They are read at the start of each turn."""

from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec

from cordis import Context, Options
from dsh.core.agent import Agent, Step
from dsh.core.prompt import PROMPT
from dsh.core.session import Session
from dsh.core.tools import ToolError
from dsh.features.instructions.sources import Source, in_folder, in_home
from dsh.features.instructions.wording import Told
from dsh.launch import HOST
from dsh.safety.sandbox import SANDBOX, inside
from dsh.world.fs import FS
from dsh.world.fs.access import Files, repository_root, upwards

inject = [HOST, PROMPT, FS, SANDBOX]


class Config(Options):
    #: For all of the files together, in UTF-8.
    max_bytes: Annotated[int, msgspec.Meta(gt=0)] = 64_000


def apply(ctx: Context, config: Config) -> None:
    told: WeakKeyDictionary[Session, Told] = WeakKeyDictionary()

    async def gather(agent: Agent) -> list[Source]:
        files = Files(ctx[FS], await ctx[SANDBOX].policy(agent))
        cwd = files.policy.workspace
        sources = await in_home(ctx[HOST].home, files.policy, config.max_bytes)
        try:
            with files.explaining(cwd):
                root = await repository_root(files.fs, cwd) or cwd
        except ToolError as error:
            return [*sources, Source("The project's AGENTS.md", problem=str(error).rstrip("."))]
        for folder in reversed(upwards(cwd)):
            if inside(folder, [root]):
                sources += await in_folder(files, folder, root, config.max_bytes)
        return sources

    async def instructions(step: Step) -> str:
        session = step.agent.session
        earlier = told.get(session)
        if earlier and step.number > 1:
            return earlier.text
        now = told[session] = Told.of(await gather(step.agent), config.max_bytes)
        now.warn(session, earlier)
        return now.text

    ctx[PROMPT].fact(ctx, "instructions", instructions)
