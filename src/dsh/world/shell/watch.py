"""Guarding the closed paths that a mount cannot: those that do not exist yet, and links."""

from __future__ import annotations

import re
from posixpath import basename, dirname

from dsh.core.data import new_id
from dsh.safety.sandbox import Policy, inside
from dsh.safety.sandbox.look import Look
from dsh.world.fs import FileSystem, Kind

#: The lines that `git init`, a clone over HTTPS or SSH, and naming an author put in a config. None runs a program.
_PLAIN_CONFIG = (
    r'(?i)\[(?:core|user|extensions|(?:remote|branch) "[\w./-]+")\]'
    r"|(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf"
    r"|objectformat|refstorage|name|email|fetch|merge) = [^\\]*|remote = [\w-]+|url = (?:https://|git@)[\w./:@~-]+|"
)


def aside(path: str) -> str:
    return f"{path}.set-aside-{new_id()[:6]}"


class Watch:
    def __init__(self, fs: FileSystem, policy: Policy, absent: list[str], links: dict[str, str]) -> None:
        self._fs = fs
        self._anchors = policy.anchors
        self._absent = absent
        self._links = links

    @classmethod
    async def begin(cls, fs: FileSystem, look: Look, policy: Policy) -> Watch:
        secrets = [path for path in policy.hidden if inside(path, policy.writable)]
        paths = list(dict.fromkeys([*policy.anchors, *policy.protected, *secrets]))
        kinds = await look.existing([*policy.protected, *secrets])
        kinds |= {path: kind for path in policy.anchors if (kind := await look.kind_alone(path))}
        links = {path: await look.resolve(path) for path, kind in kinds.items() if kind == "link"}
        return cls(fs, policy, [path for path in paths if path not in kinds and not look.shut_in(path)], links)

    async def check(self, look: Look) -> list[str]:
        """Set aside what has appeared, and say so."""
        notes = []
        for path, target in list(self._links.items()):
            if await look.resolve(path) != target:
                del self._links[path]
                self._absent.append(path)
                notes.append(f"A command removed or changed the protected link {path}, which led to {target}.")
        for path in self._absent:
            found = await self._appeared(look, path)
            if found and not await self._harmless(look, *found):
                notes.append(await self._set_aside(found[0]))
                look.forget()
        if shut := next(filter(look.shut_in, self._absent), None):
            notes.append(f"{dirname(shut)} cannot be entered, so it was not checked. Inspect it before you use it.")
        return notes

    async def _appeared(self, look: Look, path: str) -> tuple[str, Kind] | None:
        """The path itself, or a link that now stands in for a folder on the way to it."""
        if not await look.kind(path) and await look.resolve(path) == path:
            return None
        while (kind := await look.kind(path)) is None:
            path = dirname(path)
        return path, kind

    async def _harmless(self, look: Look, path: str, kind: Kind) -> bool:
        """A new repository is ordinary work, as long as it would run nothing."""
        if path in self._anchors:
            return kind == "directory"
        if dirname(path) not in self._absent or dirname(path) not in self._anchors:
            return False
        if basename(path) == "hooks" and kind == "directory":
            return bool(hooks := await look.entries(path)) and all(name.endswith(".sample") for name in hooks)
        if basename(path) == "config" and kind == "file":
            config = await look.text(path)
            return 0 < len(config) < 10_000 and all(re.fullmatch(_PLAIN_CONFIG, s.strip()) for s in config.split("\n"))
        return False

    async def _set_aside(self, path: str) -> str:
        problem = f"A command created {path}, which needs approval because it could take effect outside the sandbox."
        try:
            await self._fs.rename(path, kept := aside(path))
        except OSError as error:
            return f"{problem} It could not be moved ({error.strerror}): inspect it before running git here."
        return f"{problem} It was moved to {kept}."
