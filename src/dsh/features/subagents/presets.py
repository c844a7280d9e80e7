"""Presets from Markdown files: front matter, and then the prompt. Claude Code's agent files work too."""

import asyncio
import os
import posixpath
import re
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from cordis import Context, did_you_mean
from dsh.core.agent import Agent
from dsh.core.tools import ToolError
from dsh.features.subagents import Preset
from dsh.launch import HOST
from dsh.safety.sandbox import MODES, SANDBOX, Policy, inside
from dsh.world.fs import FS
from dsh.world.fs.access import Files
from dsh.world.fs.project import look_for

_PROJECT_FOLDERS = (".dsh/agents", ".claude/agents")
_MAX_BYTES, _MAX_FILES = 100_000, 200
#: Claude Code's names for tools, where they are not ours in another case.
_TOOL_NAMES = {"task": "subagent", "agent": "subagent", "multi_edit": "edit", "ls": "read", "l_s": "read"}


def pick(presets: Mapping[str, Preset], name: str) -> Preset:
    if name not in presets:
        hint = did_you_mean(name, presets) or f" There are: {', '.join(presets)}."
        raise ToolError(f"there is no agent '{name}'.{hint}", "INVALID_ARGUMENTS")
    return presets[name]


async def find_presets(ctx: Context, agent: Agent) -> dict[str, Preset]:
    host = ctx[HOST]
    own = [Path(host.user_home, ".claude/agents"), host.home / "agents"]
    policy = await ctx[SANDBOX].policy(agent)
    files = await asyncio.to_thread(_read_own, own, policy) if any(map(os.path.exists, own)) else {}
    files |= {path: data async for path, data in _read_project(Files(ctx[FS], policy))}
    presets = {}
    for path, data in files.items():
        if len(data) > _MAX_BYTES:
            problems = [f"{path} was not loaded: it is past the limit of {_MAX_BYTES // 1000} kB. Shorten it."]
        else:
            preset, problems = _parse(path, data)
            presets[preset.name] = preset
        told = agent.cache.setdefault(__name__, set())
        for problem in set(problems) - told:
            agent.session.notice(problem)
            told.add(problem)
    return presets


def _read_own(folders: list[Path], policy: Policy) -> dict[str, bytes]:
    def start_of(path: Path) -> bytes:
        with path.open("rb") as file:
            return file.read(_MAX_BYTES + 1)

    def is_open(path: Path) -> bool:
        """Our own home is hidden too, but a link out of its folder gets no such favour."""
        target, folder = os.path.realpath(path), os.path.join(os.path.realpath(path.parents[1]), path.parent.name)
        return _is_markdown(target) and (inside(target, [folder]) or not policy.hides(target))

    paths = [path for folder in folders for path in sorted(folder.glob("*.md"))[:_MAX_FILES] if is_open(path)]
    return {str(path): start_of(path) for path in paths if os.path.isfile(path) and os.access(path, os.R_OK)}


def _is_markdown(target: str) -> bool:
    """A link may lead to a file such as `.env`."""
    return target.lower().endswith(".md")


async def _read_project(files: Files) -> AsyncIterator[tuple[str, bytes]]:
    project = await look_for(files.fs, files.policy.workspace, _PROJECT_FOLDERS, files.policy.user_home)
    if not project.paths:
        return
    for folder, entries in (await files.fs.glance(project.paths[::-1], [])).entries.items():  # The nearest wins.
        names = sorted(name for name in entries if name.endswith(".md")) if isinstance(entries, dict) else []
        for name in names[:_MAX_FILES]:
            try:
                path = await files.resolve(f"{folder}/{name}")
                is_open = inside(path, [project.root]) and _is_markdown(path)
                if is_open and (loaded := await files.load(path, _MAX_BYTES + 1)):
                    yield f"{folder}/{name}", loaded.data
            except ToolError:  # A secret, or not a file: not a preset.
                continue


def _parse(path: str, data: bytes) -> tuple[Preset, list[str]]:
    from dsh.core.front_matter import parse

    page = parse(data, path)
    problems = list(page.warnings)
    wanted = page.text("permission") or {"plan": "read-only"}.get(page.text("permissionMode"), "")
    permission = next((mode for mode in MODES if mode == wanted), "read-only" if wanted else None)
    if wanted and wanted != permission:
        problems.append(f"{path}: '{wanted}' is not a permission, so it is read-only.{did_you_mean(wanted, MODES)}")
    withheld = _tool_names(page.text("disallowedTools"))
    if "bash" in withheld:
        withheld += ["pwsh", "terminal_open"]
    preset = Preset(
        page.text("name") or posixpath.basename(path).removesuffix(".md"),
        page.text("description")[:500],
        page.body,
        model=model if (model := page.text("model")) not in ("", "inherit") else None,
        tools=_tool_names(page.text("tools")) if page.text("tools") else None,
        withheld_tools=withheld,
        permission=permission,
        worktree=page.flag("worktree") or page.text("isolation") == "worktree",
    )
    return preset, problems


def _tool_names(text: str) -> list[str]:
    return [_tool_name(word) for word in re.findall(r"[\w-]+", text)]


def _tool_name(word: str) -> str:
    name = word if word.startswith("mcp__") else re.sub(r"(?<=.)(?=[A-Z])", "_", word).lower()
    return _TOOL_NAMES.get(name, name)
