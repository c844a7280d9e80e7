"""Tells the model what the instruction files say. They are read at the start of each turn."""

from collections.abc import Iterator
from typing import Annotated
from weakref import WeakKeyDictionary

import msgspec

from cordis import Context, Options
from dsh.core.agent import Agent, Step
from dsh.core.prompt import PROMPT
from dsh.core.session import Session
from dsh.core.tools import ToolError
from dsh.features.instructions.sources import Source, in_folder, in_home
from dsh.launch import HOST
from dsh.safety.sandbox import SANDBOX, inside
from dsh.world.fs import FS
from dsh.world.fs.access import Files, repository_root, upwards

inject = [HOST, PROMPT, FS, SANDBOX]

_PREAMBLE = "Follow these instruction files. A later one overrides an earlier one, and the user overrides them all."


class Config(Options):
    #: For all of the files together, in UTF-8.
    max_bytes: Annotated[int, msgspec.Meta(gt=0)] = 64_000


class _Told(msgspec.Struct):
    text: str
    warnings: list[str]


def _distinct(sources: list[Source]) -> list[Source]:
    first: dict[str, Source] = {}
    for source in sources:
        if source.text:
            first.setdefault(source.text, source)
    return list(first.values())


def _within(sources: list[Source], room: int) -> list[Source]:
    """The largest files are cut, so that one of them cannot crowd out the rest."""
    sizes = sorted(len(source.text.encode()) for source in sources)
    while sizes and sizes[0] * len(sizes) <= room:
        room -= sizes.pop(0)
    if not sizes:
        return sources
    share = room // len(sizes)
    return [
        Source(source.path, data[:share].decode(errors="ignore"), whole=False) if len(data) > share else source
        for source, data in ((source, source.text.encode()) for source in sources)
    ]


def _worded(sources: list[Source]) -> str:
    blocks = [
        f'<file path="{source.path}">\n{source.text}\n'
        + "[Cut here. Read the rest.]\n" * (not source.whole)
        + "</file>"
        for source in sources
    ]
    return "\n\n".join([_PREAMBLE, *blocks]) if blocks else ""


def _warnings(found: list[Source], kept: list[Source], limit: int) -> Iterator[str]:
    for source in found:
        if source.problem:
            yield f"{source.path} was not loaded: {source.problem}."
        elif "\ufffd" in source.text:
            yield f"{source.path} has characters that could not be read. Save it as UTF-8."
    for source in kept:
        if not source.whole:
            yield f"Only the start of {source.path} was loaded: instruction files may total {limit} bytes."


def apply(ctx: Context, config: Config) -> None:
    told: WeakKeyDictionary[Session, _Told] = WeakKeyDictionary()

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
        found = await gather(step.agent)
        kept = _within(_distinct(found), config.max_bytes)
        now = told[session] = _Told(_worded(kept), list(_warnings(found, kept, config.max_bytes)))
        for warning in now.warnings:
            if not earlier or warning not in earlier.warnings:
                session.notice(warning)
        return now.text

    ctx[PROMPT].fact(ctx, "instructions", instructions)
