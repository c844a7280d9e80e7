"""Search with `git grep`. Git is told that there is no repository, so it reads no repository's config or index."""

import posixpath
from collections.abc import AsyncGenerator

from dsh.world.fs import FS
from dsh.world.fs.access import repository_root
from dsh.world.search import Match, Scope
from dsh.world.search.engine import Engine, Records

_GREP = ["-c", "core.excludesFile=.git/info/exclude", "grep", "--no-index", "--null"]


class Git(Engine):
    async def files(self, scope: Scope) -> AsyncGenerator[list[str]]:
        cwd, prefix, selection = await self._selecting(scope)
        records = Records(prefix)
        # `ls-files` needs a repository. This lists the files without a text that no file has.
        arguments = [*_GREP, "--files-without-match", "--fixed-strings", "-e", "\x01dsh\x02absent\x03", *selection]
        async with self.running(arguments, cwd) as output:
            async for chunk in output:
                yield records.paths(chunk)

    async def matches(self, scope: Scope, pattern: str) -> AsyncGenerator[list[Match]]:
        cwd, prefix, selection = await self._selecting(scope)
        records = Records(prefix)
        arguments = [*_GREP, "-I", "--line-number", "--perl-regexp", "-e", f"(*ANYCRLF){pattern}", *selection]
        async with self.running(arguments, cwd) as output:
            async for chunk in output:
                yield records.matches(chunk, b"\0")

    async def _selecting(self, scope: Scope) -> tuple[str, str, list[str]]:
        """Where to run, what then stands before each path, and the arguments that pick the files."""
        if scope.file:
            return scope.folder, "", ["--", f":(literal){scope.file}"]
        # From the top, so that the ignore files above the folder count; unless they ignore the folder itself.
        cwd = await repository_root(self.ctx[FS], scope.folder) or scope.folder
        prefix = "" if cwd == scope.folder else posixpath.relpath(scope.folder, cwd) + "/"
        if prefix and not await self._holds_files(cwd, prefix):
            cwd, prefix = scope.folder, ""
        escaped = "".join("\\" * (char in "*?[\\") + char for char in prefix)
        return cwd, prefix, ["--exclude-standard", "--", *(f":(glob){escaped}**/{n}" for n in scope.names or ["*"])]

    async def _holds_files(self, cwd: str, prefix: str) -> bool:
        arguments = [*_GREP, "--exclude-standard", "--files-with-matches", "-e", "", "--", f":(literal){prefix}"]
        async with self.running(arguments, cwd) as output:
            return bool(await anext(output, b""))
