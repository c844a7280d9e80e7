"""Bringing an index up to date with the workspace.

`git add` is not used: it takes files of any size, skips a nested repository's files, and may run git inside one.
"""

import re
from contextlib import suppress

from dsh.features.checkpoints import CheckpointError
from dsh.features.checkpoints.config import MB, Config
from dsh.features.checkpoints.git import Git, TooLargeError, records, to_text
from dsh.safety.sandbox import Policy
from dsh.world.fs import FileSystem, Kind, Stat

_STATUS = ("status", "--porcelain", "-z", "-uall", "--ignored=matching", "--no-renames", "--ignore-submodules=all")
_SCAN_SECONDS = 30
_EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
#: Git enters a nested repository like any folder once the index has a path in it. The next pass drops this one.
_SEED = ".dsh-checkpoint-seed"
#: There are no commits, so a file that has not changed is listed as `A `.
_NEWS = re.compile(rb"\0(?!A )(..) ([^\0]+)")
_CLOSED_FOLDER = re.compile(rb"could not open directory '(.*?)': ", re.DOTALL)


class Scan:
    def __init__(self, git: Git, fs: FileSystem, config: Config, policy: Policy, index: str, hidden: list[str]) -> None:
        self._git, self._fs, self._config = git, fs, config
        self._policy, self._root, self._index, self._hidden = policy, policy.workspace, index, hidden
        #: What is there and not in the index, with the reason.
        self.left_out = {path + end: "secret" for path in hidden for end in ("", "/")}
        #: The size of the files that were new or had changed.
        self.added = 0
        #: Paths in the index whose files differ from it.
        self._changed: list[str] = []

    async def run(self) -> None:
        found, gone = await self._survey()
        sizes: dict[str, int] = {}
        for path, stat in found.items():
            if self._policy.hides(f"{self._root}/{path}"):  # By a rule, which git was not told of.
                self.left_out[path] = "secret"
            elif stat.size > self._config.max_file_mb * MB:
                self.left_out[path] = "too large"
            else:
                sizes[path] = stat.size
        self.added = sum(sizes.values())
        if self.added > self._config.max_new_mb * MB:
            raise TooLargeError(f"the workspace has more than {self._config.max_new_mb:g} MB to save")
        await self._drop(gone)
        try:
            await self._add(list(sizes))
        except CheckpointError:
            await self._add([path for path in sizes if await self._is_readable(path)])
        await self._drop([path for path in self._changed if path in self.left_out])

    async def _survey(self) -> tuple[dict[str, Stat], list[str]]:
        """The files that are new or have changed, and the paths in the index that are no longer files."""
        entered: set[str] = set()
        while True:
            news = await self._status()
            if len(news) > self._config.max_files:
                raise TooLargeError(f"the workspace has more than {self._config.max_files:,} files to save")
            nested = {path for path in news if path.endswith("/")}
            nested |= {
                f"{path}/" for path, state in news.items() if state == b"AT" and await self._is("directory", path)
            }
            if not (nested := nested - entered):
                break
            entered |= nested
            seeds = records(f"100644 {_EMPTY_BLOB}\t{folder}{_SEED}" for folder in nested)
            await self._git("update-index", "-z", "--add", "--replace", "--index-info", index=self._index, feed=seeds)

        self._changed = [path for path, state in news.items() if state != b"??"]
        paths = [path for path, state in news.items() if state != b"AD"]
        found: dict[str, Stat] = {}
        for start in range(0, len(paths), 2000):
            stats = await self._stats(paths[start : start + 2000])
            found |= {path: stat for path, stat in stats.items() if stat.kind in ("file", "link")}
        return found, [path for path in self._changed if path not in found]

    async def _status(self) -> dict[str, bytes]:
        secrets = [f":(exclude,literal){path}" for path in self._hidden]
        output, warnings = await self._git.with_warnings(
            *_STATUS, "--", *secrets, index=self._index, seconds=_SCAN_SECONDS
        )
        self.left_out |= {to_text(folder): "unreadable" for folder in _CLOSED_FOLDER.findall(warnings)}
        news = {}
        for state, path in _NEWS.findall(b"\0" + output):
            if state == b"!!":
                self.left_out[to_text(path)] = "ignored"
            else:
                news[to_text(path)] = state
        return news

    async def _stats(self, paths: list[str]) -> dict[str, Stat]:
        answers = (await self._fs.glance((), [f"{self._root}/{path}" for path in paths])).stats
        stats = {path: answers[f"{self._root}/{path}"] for path in paths}
        self.left_out |= {path: "unreadable" for path, stat in stats.items() if isinstance(stat, OSError)}
        return {path: stat for path, stat in stats.items() if isinstance(stat, Stat)}

    async def _is(self, kind: Kind, path: str) -> bool:
        return any(stat.kind == kind for stat in (await self._stats([path])).values())

    async def _is_readable(self, path: str) -> bool:
        if await self._is("link", path):
            return True
        with suppress(OSError):
            await self._fs.read(f"{self._root}/{path}", 0, 1)
            return True
        self.left_out[path] = "unreadable"
        return False

    async def _add(self, paths: list[str]) -> None:
        await self._update(paths, "--add", "--remove", "--replace")

    async def _drop(self, paths: list[str]) -> None:
        await self._update(paths, "--force-remove")

    async def _update(self, paths: list[str], *how: str) -> None:
        if paths:
            await self._git("update-index", "-z", *how, "--stdin", index=self._index, feed=records(paths))
