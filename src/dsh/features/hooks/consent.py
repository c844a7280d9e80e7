"""What has to be adopted or trusted before a file's hooks run. They run outside the sandbox."""

import re
import shlex
from functools import lru_cache
from posixpath import basename, dirname, join, normpath

from cordis import Context
from dsh.core.data import encode
from dsh.core.ui import Card, TextCard
from dsh.features.hooks import Hook, HookFile
from dsh.features.hooks.report import table
from dsh.safety.sandbox import inside
from dsh.safety.trust import TRUST, Content
from dsh.world.fs import FS
from dsh.world.fs.project import Project
from dsh.world.subprocess import SUBPROCESS

_MAX_BYTES, _MAX_SHOWN = 1_000_000, 20_000
_SCRIPTS = (".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".ps1", ".lua")
_INTERPRETER = r"\.|source|(ba|z|da)?sh|python[\d.]*|node|deno|bun|tsx|ruby|perl|php|pwsh|lua"
_EFFECT = "Trusting it runs these hooks outside the sandbox, with all of your rights."
_SCRIPTS_EFFECT = "Your own hooks name these files of the project. Trusting it lets them run, outside the sandbox."


def adoption(file: HookFile) -> Content:
    """Only the hooks count, since the other settings in such a file change often."""
    return Content("adopted hooks", file.path, {file.path: encode(file.hooks)}, _EFFECT)


def project_folder(file: HookFile, project: Project) -> str:
    return dirname(dirname(file.path)) if file.origin == "project" else project.workspace


class Consent:
    def __init__(self, ctx: Context, project: Project) -> None:
        self._fs, self._trust, self._project = ctx[FS], ctx[TRUST], project
        self._user_home = ctx[SUBPROCESS].environment().get("HOME", "/nonexistent")

    def is_adopted(self, file: HookFile) -> bool:
        return file.origin != "user" or self._trust.state(adoption(file)) == "trusted"

    async def state(self, file: HookFile) -> str:
        if file.disables or not file.hooks:
            return "off: disableAllHooks is set" if file.disables else "off"
        if not self.is_adopted(file):
            return "off until you run `dsh hooks adopt`"
        if (content := await self.in_project(file)) and self._trust.state(content) != "trusted":
            return f"{'off' if file.origin == 'project' else 'partly off'} until you run `dsh trust`"
        return "on"

    async def in_project(self, file: HookFile) -> Content | None:
        """What the project has a say in: its own hooks, and its scripts that any hook names."""
        if file.disables or not file.hooks:
            return None
        scripts = await self.scripts(file, file.hooks)
        cards: list[Card] = [table(file.hooks), *(_card(path, data) for path, data in scripts.items())]
        if file.origin == "project":
            return Content("hooks", file.path, {**scripts, file.path: encode(file.hooks)}, _EFFECT, cards)
        kind = f"scripts for {file.path}"
        return Content(kind, self._project.workspace, scripts, _SCRIPTS_EFFECT, cards) if scripts else None

    async def scripts(self, file: HookFile, hooks: list[Hook]) -> dict[str, bytes]:
        """The project's files that the hooks would run, as they are now."""
        project, folder = self._project, project_folder(file, self._project)
        named = {
            path for hook in hooks for path in _named(hook, folder, project.workspace, project.root, self._user_home)
        }
        paths = {path for path in named if inside(normpath(path), [project.root])}
        # A script can import its neighbours.
        for own in {dirname(path) for path in paths if re.search(r"/\.(claude|codex|dsh)/", path)}:
            paths |= {join(own, name) for name in await self._names(own) if name.endswith(_SCRIPTS)}
        return {path: data for path in sorted(paths) if (data := await self._witness(path)) is not None}

    async def _names(self, folder: str) -> list[str]:
        try:
            return list(await self._fs.entries(await self._fs.resolve(folder)))
        except OSError:
            return []

    async def _witness(self, path: str) -> bytes | None:
        """The content; or, for what is large or may be a secret, something else that changes with it."""
        try:
            if not inside(resolved := await self._fs.resolve(path), [self._project.root]):
                return encode(f"a link to {resolved}")
            loaded = await self._fs.load(resolved, _MAX_BYTES)
        except OSError:
            return None
        is_script = resolved.endswith(_SCRIPTS) or loaded.data.startswith(b"#!")
        return loaded.data if loaded.whole and is_script else f"not shown; version {loaded.stat.version}".encode()


def _card(path: str, data: bytes) -> Card:
    more = "\n[There is more: read the file itself.]" * (len(data) > _MAX_SHOWN)
    return TextCard(f"--- {path}\n{data[:_MAX_SHOWN].decode('utf-8-sig', 'replace').rstrip()}{more}")


@lru_cache(512)
def _named(hook: Hook, folder: str, workspace: str, root: str, user_home: str) -> frozenset[str]:
    """Where the programs and scripts in a hook's command may be. What it only writes to is left out."""
    from dsh.safety.rules.scripts.reading import Reading
    from dsh.safety.rules.syntax import UNKNOWN

    text = hook.command if hook.args is None else shlex.join([hook.command, *hook.args])
    # A variable or a substitution at the start of a path is taken for any folder of the project.
    text = re.sub(r"\$\{?HOME\b\}?", "~", text)
    paths: set[str] = set()
    for run in Reading(text).runs:
        program, *arguments = run.words or [""]
        operands = [word.rpartition("=")[2] for word in arguments if "=" in word or not word.startswith("-")]
        words = [word for word in operands if word.endswith(_SCRIPTS)] + [program] * ("/" in program)
        words += operands[:1] if re.fullmatch(_INTERPRETER, basename(program)) else []
        for word in words:
            for way in (word, join(*(move.target for move in run.moves), word)):
                *unknown, rest = re.split(rf"{UNKNOWN}|\$PWD|\$\{{?\w+_PROJECT_DIR\}}?", way)
                rest = user_home + rest[1:] if rest.startswith("~/") else rest
                bases = {folder, workspace, root} if unknown else {workspace}
                paths |= {join(base, rest.lstrip("/") if unknown else rest.removeprefix("./")) for base in bases}
    return frozenset(paths)
