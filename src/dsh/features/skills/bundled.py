"""Bringing a skill's scripts and references within the reach of the agent's tools."""

import asyncio
import os
from pathlib import Path

from dsh.core.tools import ToolError
from dsh.features.skills import Skill
from dsh.features.skills.discovery import MAIN_FILE, is_closed
from dsh.safety.sandbox import Policy
from dsh.world.fs.access import Files

MAX_FILES, MAX_BYTES = 2000, 50_000_000


async def reachable_folder(files: Files, skill: Skill) -> tuple[str, str]:
    """The skill's folder, or a copy where that is hidden or on another machine; and a remark for the model."""
    folder, name = os.path.split(skill.path)
    if not skill.user_folder or name != MAIN_FILE or await files.load_directly(skill.path, 1):
        return folder, ""
    copy = f"{files.policy.temp}/skills/{skill.name}"
    try:
        for path, data, mode in await asyncio.to_thread(_contents, Path(folder), skill.user_folder, files.policy):
            await files.write(f"{copy}/{path}", data, mode=mode)
    except (OSError, ToolError) as error:
        return copy, f"Its files could not be copied there, so tell the user if you need them: {error}"
    return copy, "That is a temporary copy; if it has gone, load the skill again."


def _contents(folder: Path, user_folder: str, policy: Policy) -> list[tuple[Path, bytes, int]]:
    contents: list[tuple[Path, bytes, int]] = []
    size = 0
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
        for path in (Path(parent, name) for name in names):
            if path.is_file() and not is_closed(policy, user_folder, str(path.resolve())):
                status = path.stat()
                if (size := size + status.st_size) > MAX_BYTES or len(contents) == MAX_FILES:
                    raise ToolError(f"they are past the limit of {MAX_FILES} files or {MAX_BYTES // 10**6} MB.")
                contents.append((path.relative_to(folder), path.read_bytes(), 0o600 | status.st_mode & 0o100))
    return contents
