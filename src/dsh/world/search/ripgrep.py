"""Search with ripgrep."""

from collections.abc import AsyncGenerator

from dsh.world.fs import FS
from dsh.world.fs.access import repository_root
from dsh.world.search import Match, Scope
from dsh.world.search.engine import LINE_BYTES, Engine, Records

# Its complaints about files are turned off, since they could name or quote a secret.
_ALWAYS = ["--no-config", "--hidden", "--glob=!.git", "--null", "--no-messages", "--no-ignore-messages", "--no-mmap"]
_LINES = ["--line-number", "--with-filename", "--crlf", f"--max-columns={LINE_BYTES}", "--max-columns-preview"]


class Ripgrep(Engine):
    async def files(self, scope: Scope) -> AsyncGenerator[list[str]]:
        records = Records("./")
        async with self.running(["--files", *await self._selecting(scope)], scope.folder) as output:
            async for chunk in output:
                yield records.paths(chunk)

    async def matches(self, scope: Scope, pattern: str) -> AsyncGenerator[list[Match]]:
        records = Records("./")
        arguments = [*_LINES, "--engine=auto", "--regexp", pattern, *await self._selecting(scope)]
        async with self.running(arguments, scope.folder) as output:
            async for chunk in output:
                yield records.matches(chunk, b":")

    async def _selecting(self, scope: Scope) -> list[str]:
        arguments = list(_ALWAYS)
        if not await repository_root(self.ctx[FS], scope.folder):
            arguments += ["--no-require-git", "--no-ignore-parent"]
        if scope.names:  # As a type, because --glob would bring ignored files back.
            arguments += [*(f"--type-add=wanted:{name}" for name in scope.names), "--type=wanted"]
        return [*arguments, f"./{scope.file or ''}"]
