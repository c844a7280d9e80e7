"""The `read` tool."""

import asyncio
from typing import Annotated

from msgspec import Meta

from cordis import Context
from dsh.core import images
from dsh.core.data import clean
from dsh.core.llm import Text
from dsh.core.tools import TOOLS, Arguments, Call, Result, ToolError, tool
from dsh.core.ui import CallView
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS, Loaded
from dsh.world.fs.access import FS_OBSERVED, Files, Sighting, digest_of, one_line
from dsh.world.fs.page import MAX_LINES, Page
from dsh.world.fs.text import Encoding, EncodingName, has_strays, is_binary, size_in_words, usual_ending

inject = [TOOLS, FS, SANDBOX]

_PIECE = 1 << 19
_Count = Annotated[int, Meta(ge=0)]


def _view(arguments: Arguments) -> CallView:
    return CallView(arguments["file_path"], "read", [arguments["file_path"]])


@tool(view=_view, parallel=True, read_only=True, spill=False, timeout=60)
async def read(
    call: Call,
    file_path: str,
    offset: Annotated[_Count | None, "First line, from 1."] = None,
    limit: Annotated[_Count | None, "Number of lines."] = None,
    encoding: EncodingName = None,
) -> Result:
    """Read a text file as numbered lines (up to 2000), view an image, or list a folder."""
    files = Files(call.ctx[FS], await call.ctx[SANDBOX].policy(call.agent))
    path, head = await files.load_directly(file_path, _PIECE) or (await files.resolve(file_path), None)
    page = Page(offset or 1, limit or MAX_LINES)
    try:
        head = head or await files.load(path, _PIECE)
    except ToolError as error:
        if error.code != "FS_IS_DIRECTORY":
            raise
        return Result.of(await _listing(files, path, page))
    if head is None:
        call.agent.ctx.emit(FS_OBSERVED, Sighting(call.agent, path))
        raise files.missing(path)
    if images.is_image(head.data):
        result = await _image(call, files, path, head)
    else:
        result = Result.of(await _text(files, path, head, Encoding.of(head.data, encoding), page))
    digest = digest_of(head.data) if head.whole else ""
    call.agent.ctx.emit(FS_OBSERVED, Sighting(call.agent, path, head.stat.version, digest))
    return result


async def _text(files: Files, path: str, head: Loaded, encoding: Encoding, page: Page) -> str:
    decoder = encoding.decoder()
    text = decoder.decode(head.data[len(encoding.mark) :], head.whole)
    size = size_in_words(head.stat.size)
    if is_binary(text) or text.startswith("%PDF-"):
        return f"{files.shown(path)} is a binary file of {size}. Use bash to inspect it."
    ending = usual_ending(text)[-1]
    text = text.replace(ending, "\n")
    page.feed(text)
    position, ended = len(head.data), head.whole
    while not ended and not page.more:
        piece = await files.read(path, position, _PIECE * 2)
        position, ended = position + len(piece), not piece
        page.feed(decoder.decode(piece, ended).replace(ending, "\n"))
    total = text.count("\n") + (not text.endswith("\n"))
    shown = _finished(page, f"of {total}" if head.whole else f"of a {size} file")
    if page.cut:
        shown += "\n[Long lines were cut. Read one with limit=1, or use bash.]"
    if has_strays(shown):
        shown = f"{clean(shown)}\n[\ufffd marks bytes that are not {encoding.codec}. Give `encoding` to see them.]"
    return shown or "[The file is empty.]"


async def _listing(files: Files, path: str, page: Page) -> str:
    names = await files.names(path)
    page.feed("\n".join(map(one_line, names)))
    return _finished(page, f"of {len(names)}") or "[The folder is empty.]"


def _finished(page: Page, total: str) -> str:
    page.finish()
    if not page.lines and page.number > 1:
        raise ToolError(f"offset {page.first} is past the end: the last line is {page.number - 1}.", "FS_PAST_END")
    rest = f"[Lines {page.first}-{page.number - 1} {total}. Continue with offset={page.number}.]"
    return "\n".join([*page.lines, rest] if page.more else page.lines)


async def _image(call: Call, files: Files, path: str, head: Loaded) -> Result:
    try:
        images.check_size(head.stat.size)
        data = head.data if head.whole else await files.read(path, 0, head.stat.size)
        picture = await asyncio.to_thread(images.prepare, data)
    except images.ImageError as error:
        raise ToolError(f"{files.shown(path)}: {error}", "BAD_IMAGE") from None
    return Result([Text(f"{files.shown(path)}: {picture.caption}"), picture.attach(call.agent.session)])


def apply(ctx: Context) -> None:
    ctx[TOOLS].register(ctx, read)
