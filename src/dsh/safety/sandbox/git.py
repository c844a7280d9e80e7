"""A workspace's git directories, and the parts of them that decide what git runs. Git itself is never run here."""

import re
from collections.abc import Iterator
from posixpath import dirname, join

from dsh.safety.sandbox.look import Look

_CONTROLS = ("config", "config.worktree", "hooks", "commondir")


def _values(config: str, key: str) -> Iterator[str]:
    for quoted, bare in re.findall(rf'(?im)(?:^|\])[ \t]*{key}[ \t]*=[ \t]*(?:"(.*?)"|([^#;\n]*))', config):
        if value := quoted or bare.strip():
            yield value


class Repository:
    """Paths in `protected` and `anchors` need not exist."""

    def __init__(self, look: Look, user_home: str) -> None:
        self._look = look
        self._user_home = user_home
        self.writable: list[str] = []
        self.protected: list[str] = []
        self.anchors: list[str] = []

    async def survey(self, workspace: str) -> None:
        top = workspace
        while top != "/" and not await self._look.kind(join(top, ".git")):
            top = dirname(top)
        if top != workspace:
            # A repository that appeared here would be the one that git finds.
            await self._checkout(workspace)
        if directory := await self._checkout(top):
            self.writable.append(directory)

    async def _checkout(self, top: str) -> str | None:
        """Protect the repository of a working tree. Gives its git directory, if that is really its own."""
        entry = join(top, ".git")
        self.anchors.append(entry)
        kind = await self._look.kind(entry)
        if kind in (None, "directory"):
            await self._directory(entry, top)
            return entry if kind else None
        self.protected.append(entry)
        pointer = (await self._look.text(entry)).removeprefix("gitdir:").strip()
        directory = await self._look.resolve(join(top, pointer or ".git"))
        # Anyone can write a pointer. Only a directory that points back becomes writable.
        if await self._named_in(directory, "gitdir") == entry:
            common = dirname(dirname(directory))
            if await self._named_in(directory, "commondir") == common:
                await self._directory(common, top)
                return common
        await self._directory(directory, top)
        return directory if await self._working_tree(directory) == top else None

    async def _directory(self, directory: str, top: str) -> None:
        if join(directory, "config") in self.protected:
            return
        self.protected += [join(directory, name) for name in _CONTROLS]
        hooks = await self._look.resolve(join(directory, "hooks"))
        self.protected += [
            join(hooks, name) for name, kind in (await self._look.entries(hooks)).items() if kind == "link"
        ]
        home = self._user_home
        for config in (join(directory, "config"), f"{home}/.gitconfig", f"{home}/.config/git/config"):
            await self._config(config, top)
        for name in await self._look.entries(join(directory, "worktrees")):
            self.protected += [join(directory, "worktrees", name, file) for file in ("commondir", "config.worktree")]
            await self._config(join(directory, "worktrees", name, "config.worktree"), top)
        await self._config(join(directory, "config.worktree"), top)
        await self._submodules(join(directory, "modules"))
        for path in _values(await self._look.text(join(top, ".gitmodules")), "path"):
            await self._nested(await self._look.resolve(join(top, path)))

    async def _nested(self, tree: str) -> None:
        if join(tree, ".git") not in self.anchors and await self._look.kind(join(tree, ".git")):
            await self._checkout(tree)

    async def _submodules(self, folder: str) -> None:
        entries = await self._look.entries(folder)
        if "HEAD" in entries:
            tree = await self._working_tree(folder)
            await self._directory(folder, tree or folder)
            await self._nested(tree or folder)
            return
        for name, kind in entries.items():
            if kind == "directory":
                await self._submodules(join(folder, name))

    async def _config(self, path: str, top: str) -> None:
        config = await self._look.text(path)
        self.protected += [self._expand(value, top) for value in _values(config, "hooksPath")]
        for value in _values(config, "path"):
            if (included := await self._look.resolve(self._expand(value, dirname(path)))) not in self.protected:
                self.protected.append(included)
                await self._config(included, top)

    def _expand(self, path: str, base: str) -> str:
        return self._user_home + path[1:] if path.startswith("~/") else join(base, path)

    async def _working_tree(self, directory: str) -> str | None:
        tree = next(_values(await self._look.text(join(directory, "config")), "worktree"), None)
        return tree and await self._look.resolve(join(directory, tree))

    async def _named_in(self, directory: str, file: str) -> str:
        return await self._look.resolve(join(directory, (await self._look.text(join(directory, file))).strip()))
