"""The `glob` and `grep` tools."""

import asyncio
import posixpath
from collections.abc import Callable
from contextlib import aclosing
from typing import Annotated

from msgspec.structs import replace

from cordis import Context
from dsh.core.data import clean
from dsh.core.tools import TOOLS, Arguments, Call, Result, ToolError, tool
from dsh.core.ui import CallView, ListCard
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.fs.access import Files, one_line
from dsh.world.fs.text import Encoding
from dsh.world.search import SEARCH, Match, Scope
from dsh.world.search.globs import Glob, split_folder

inject = [TOOLS, FS, SANDBOX, SEARCH]

MAX_PATHS = 200
MAX_MATCHES = 200
MAX_WIDTH = 400
_MAX_BYTES = 40_000
_IGNORED = "What git ignores is searched only if `path` names it."


def _view(arguments: Arguments) -> CallView:
    path = arguments.get("path")
    return CallView(arguments["pattern"] + (f" in {path}" if path else ""), "search", [path] if path else [])


@tool(view=_view, parallel=True, read_only=True, timeout=60)
async def glob(call: Call, pattern: str, path: str | None = None) -> Result:
    """Find files by a glob such as src/**/*.{ts,tsx}. One without a slash matches at any depth. Skips what git
    ignores."""
    files = Files(call.ctx[FS], await call.ctx[SANDBOX].policy(call.agent))
    fixed, rest = split_folder(pattern)
    wanted = Glob(rest)
    start = fixed if fixed.startswith("~/") else posixpath.join(path or ".", fixed)
    scope = await _scope(files, start, wanted)
    if scope.file:
        raise ToolError(f"{one_line(start.rstrip('/'))} is a file, not a folder.", "INVALID_ARGUMENTS")
    visible = _visible(scope, wanted)
    first: list[str] = []
    total = 0
    async with aclosing(call.ctx[SEARCH].files(scope)) as batches:
        async for batch in batches:
            found = list(filter(visible, batch))
            first, total = sorted(first + found)[:MAX_PATHS], total + len(found)
    if not first:
        return Result.of(f"No files match. {_IGNORED}")
    paths = [files.shown(posixpath.join(scope.folder, name)) for name in first]
    if total > len(first):
        paths.append(f"[The first {len(first)} of {total} files. Narrow the pattern or path.]")
    return Result.of("\n".join(paths), ListCard(paths))


@tool(view=_view, parallel=True, read_only=True, timeout=60)
async def grep(
    call: Call,
    pattern: str,
    path: str | None = None,
    include: Annotated[str | None, "A glob of the files to search."] = None,
) -> str:
    """Search file contents with a regular expression; (?i) ignores case. Skips what git ignores."""
    files = Files(call.ctx[FS], await call.ctx[SANDBOX].policy(call.agent))
    if "\n" in pattern or "\0" in pattern:
        raise ToolError("the pattern must be one line, since each line is matched alone.", "INVALID_ARGUMENTS")
    wanted = Glob(include or "*")
    scope = await _scope(files, path or ".", wanted)
    by_file, more = await _collect(call, scope, pattern, _visible(scope, Glob("*") if scope.file else wanted))
    blocks = await asyncio.gather(
        *(_block(files, posixpath.join(scope.folder, name), by_file[name]) for name in sorted(by_file))
    )
    if more:
        blocks.append("[There are more matches. Narrow the pattern, path or include.]")
    return "\n".join(filter(None, blocks)) or f"No matches. Binary files are skipped. {_IGNORED}"


async def _scope(files: Files, path: str, wanted: Glob) -> Scope:
    resolved = await files.resolve(path)
    stat = await files.stat(resolved)
    if stat is None:
        raise files.missing(resolved)
    if stat.kind == "directory":
        return Scope(resolved, files.policy, names=wanted.names)
    if stat.kind != "file":
        raise ToolError(f"{files.shown(resolved)}: Not a regular file.", "FS_FAILED")
    folder, name = posixpath.split(resolved)
    return Scope(folder, files.policy, file=name)


def _visible(scope: Scope, wanted: Glob) -> Callable[[str], bool]:
    prefix = scope.folder.rstrip("/") + "/"
    # It is asked of every file in the tree, so only the secrets that lie in the tree are kept.
    hides = replace(scope.policy, hidden=tuple(path for path in scope.policy.hidden if path.startswith(prefix))).hides
    screen = scope.policy.screen
    if screen and not screen.asks(posixpath.normpath(prefix + (scope.file or "")), writing=False):
        # Nobody was asked about this search, so it leaves out what they want to be asked about.
        return lambda name: wanted(name) and not hides(prefix + name) and not screen.asks(prefix + name, writing=False)
    return lambda name: wanted(name) and not hides(prefix + name)


async def _collect(
    call: Call, scope: Scope, pattern: str, visible: Callable[[str], bool]
) -> tuple[dict[str, list[Match]], bool]:
    """Matches by file, and whether the search was stopped with more to come."""
    by_file: dict[str, list[Match]] = {}
    count = size = 0
    async with aclosing(call.ctx[SEARCH].matches(scope, pattern)) as batches:
        async for batch in batches:
            for match in batch:
                if not visible(match.path):
                    continue
                if count == MAX_MATCHES or size > _MAX_BYTES:
                    return by_file, True
                by_file.setdefault(match.path, []).append(match)
                count, size = count + 1, size + min(len(match.text), 3 * MAX_WIDTH)
    return by_file, False


async def _block(files: Files, path: str, matches: list[Match]) -> str:
    """A file's name, then its lines in the form that `read` gives them."""
    lines = {m.number: m.text.decode(errors="surrogateescape").removeprefix("\ufeff").rstrip("\r") for m in matches}
    try:
        count = await _confirmed(files, path, [line[:MAX_WIDTH] for line in lines.values()])
    except ToolError:
        return ""
    shown = [f"{n}: {line[:MAX_WIDTH]}" + "… [cut]" * (len(line) > MAX_WIDTH) for n, line in lines.items()][:count]
    return str(clean("\n".join([files.shown(path), *shown]))) if shown else ""


async def _confirmed(files: Files, path: str, texts: list[str]) -> int:
    """How many of `texts`, in order, the file holds. A program can be raced into a link to a secret; `fs` cannot."""
    data = await files.read(path, 0, 1 << 16)
    decoder, window = Encoding.of(data).decoder(), ""
    position = count = 0
    while True:
        window, start = window + decoder.decode(data, not data), 0
        while count < len(texts) and (found := window.find(texts[count], start)) >= 0:
            count, start = count + 1, found
        if count == len(texts) or not data:
            return count
        window, position = window[-MAX_WIDTH:], position + len(data)
        data = await files.read(path, position, min(position, 1 << 20))


def apply(ctx: Context) -> None:
    ctx[TOOLS].register(ctx, glob)
    ctx[TOOLS].register(ctx, grep)
