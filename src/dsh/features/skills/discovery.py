"""Finding skills. Of two with one name, the first found holds."""

import asyncio
import os
import re
from pathlib import Path, PurePosixPath

from dsh.core.front_matter import parse
from dsh.core.tools import ToolError
from dsh.features.skills import Skill
from dsh.safety.sandbox import Policy, inside
from dsh.world.fs import Stat
from dsh.world.fs.access import Files, one_line
from dsh.world.fs.project import Project

MAX_BYTES = 200_000
MAIN_FILE = "SKILL.md"


def is_closed(policy: Policy, user_folder: str, resolved: str) -> bool:
    """The user's folder of skills may lie in a hidden home. A link out of it gets no such favour."""
    if inside(resolved, [str(Path(user_folder).parent.resolve() / Path(user_folder).name)]):
        return bool(policy.screen and policy.screen.denies(resolved, writing=False))
    return policy.hides(resolved)


class Discovery:
    def __init__(self, files: Files, parsed: dict[str, tuple[str, Skill | None, list[str]]]) -> None:
        self.skills: dict[str, Skill] = {}
        self.warnings: list[str] = []
        self._files = files
        #: By path, and kept between turns: the file's version, and what came of reading it.
        self._parsed = parsed

    async def in_project(self, project: Project) -> None:
        for folder in project.paths:
            try:
                folder = await self._resolve(folder, project)
                with self._files.explaining(folder):
                    entries = await self._files.fs.entries(folder)
                    paths = _candidates(folder, list(entries))
                    stats = (await self._files.fs.glance((), paths)).stats
            except ToolError as error:
                if error.code != "FS_NOT_FOUND":
                    self._refuse(folder, error)
                continue
            for path in paths:
                if stats[path] or entries[path.removeprefix(f"{folder}/").partition("/")[0]] == "link":
                    try:
                        await self._from_project(path, stats[path], project)
                    except ToolError as error:
                        self._refuse(path, error)

    async def in_user_folders(self, user_folders: list[str]) -> None:
        if user_folders:
            await asyncio.to_thread(lambda: list(map(self._from_user_folder, user_folders)))

    async def _resolve(self, path: str, project: Project) -> str:
        if not inside(resolved := await self._files.resolve(path), [project.root]):
            raise ToolError("it links to something outside the project.")
        return resolved

    async def _from_project(self, path: str, stat: Stat | OSError | None, project: Project) -> None:
        target = path
        if not isinstance(stat, Stat) or stat.kind == "link":
            target = await self._resolve(path, project)
            stat = await self._files.stat(target)
        self._files.policy.check_read(target)
        if stat and not self._recall(path, stat.version) and (loaded := await self._files.load(target, MAX_BYTES + 1)):
            self._learn(path, target, stat.version, loaded.data, None)

    def _from_user_folder(self, user_folder: str) -> None:
        try:
            paths = _candidates(user_folder, os.listdir(user_folder))
        except OSError as error:
            self._refuse(user_folder, error)
            return
        for path in filter(os.path.isfile, paths):
            try:
                target, status = os.path.realpath(path), os.stat(path)
                version = f"{target} {status.st_ctime_ns} {status.st_size}"
                if is_closed(self._files.policy, user_folder, target):
                    self._refuse(path, "it leads to a secret, or a rule forbids reading it.")
                elif not self._recall(path, version):
                    with open(target, "rb") as file:
                        self._learn(path, target, version, file.read(MAX_BYTES + 1), user_folder)
            except OSError as error:
                self._refuse(path, error)

    def _recall(self, path: str, version: str) -> bool:
        known, skill, warnings = self._parsed.get(path, (None, None, []))
        if known == version:
            self.warnings += warnings
            if skill:
                self.skills.setdefault(skill.name, skill)
        return known == version

    def _learn(self, path: str, target: str, version: str, data: bytes, user_folder: str | None) -> None:
        if not target.lower().endswith(".md"):
            self._refuse(path, "it links to a file that is not Markdown, and may hold secrets.")
        elif len(data) > MAX_BYTES:
            self._refuse(path, f"it is past the limit of {MAX_BYTES // 1000} kB. Move detail to files beside it.")
        else:
            self._parsed[path] = version, *_read(path, target, data, user_folder)
            self._recall(path, version)

    def _refuse(self, path: str, reason: object) -> None:
        self.warnings.append(f"{one_line(path)} was not loaded: {reason}")


def _candidates(folder: str, names: list[str]) -> list[str]:
    wanted = sorted(name for name in names if not name.startswith(".") and name.lower() != "readme.md")
    return [f"{folder}/{name}" if name.endswith(".md") else f"{folder}/{name}/{MAIN_FILE}" for name in wanted]


def _read(path: str, target: str, data: bytes, user_folder: str | None) -> tuple[Skill | None, list[str]]:
    file, shown = PurePosixPath(path), one_line(path)
    page = parse(data, shown)
    if not page.body and not page.text("description"):
        return None, [f"{shown} was not loaded: it is empty."]
    name = page.text("name")
    if not re.fullmatch(r"[\w:-]{1,64}", name):
        name = re.sub(r"[^\w:-]+", "-", file.parent.name if file.name == MAIN_FILE else file.stem)
    description = page.text("description") or page.body.partition("\n")[0].lstrip("# ")
    description = f"{description} {page.text('when_to_use')}".strip()[:1024]
    audience = not page.flag("disable-model-invocation"), page.flag("user-invocable", True)
    unused = [f"{shown}: hooks in a skill are not run. Move them to a hooks file."] if "hooks" in page.fields else []
    skill = Skill(name, description, target, page.body, user_folder, page.text("argument-hint"), *audience)
    return skill, [*page.warnings, *unused]
