"""The workspace as a tree, and one file's text. It sees what the agent sees, so no secret."""

import asyncio

from cordis import Context, CordisError
from dsh.core.agent import AGENT_STATUS
from dsh.core.data import clean
from dsh.core.tools import ToolError
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.checkpoints import CHECKPOINT_CLOSED
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.fs.access import Files
from dsh.world.fs.text import Encoding, is_binary, size_in_words, with_plain_endings

inject = [SLOTS, FS, SANDBOX, CREDENTIALS]

_MAX_NAMES, _MAX_BYTES, _MAX_LINES = 500, 300_000, 5000

#: How deep it is, its name (a folder's ends in a slash; none stands for those left out), and its path.
Row = tuple[int, str, str]


def apply(ctx: Context) -> None:
    async def draw(tab: Tab) -> str:
        files = Files(ctx[FS], await ctx[SANDBOX].policy(await tab.open()))
        if path := tab.state.get("files/shown"):
            return await viewer(tab, files, path)
        opened = tab.state.setdefault("files/opened", set())
        return tab.render("files.html", rows=await _rows(files, "", opened), opened=opened)

    async def viewer(tab: Tab, files: Files, path: str) -> str:
        try:
            if not (loaded := await files.load(await files.resolve(path), _MAX_BYTES)):
                raise CordisError(tab.t("This file no longer exists."))
            text = Encoding.of(loaded.data).shown(loaded.data, whole=loaded.whole)
            if is_binary(text):
                raise CordisError(tab.t("This is not text ({size}).", size=size_in_words(loaded.stat.size)))
        except CordisError as error:
            return tab.render("file.html", path=path, lines=[], remark=str(error))
        lines = await asyncio.to_thread(_coloured, ctx[CREDENTIALS].mask(clean(with_plain_endings(text))), path)
        remark = "" if loaded.whole and len(lines) <= _MAX_LINES else tab.t("Only the start of this file is shown.")
        return tab.render("file.html", path=path, lines=lines[:_MAX_LINES], remark=remark)

    def toggle(tab: Tab, path: str) -> None:
        tab.state["files/opened"] = tab.state.get("files/opened", set()) ^ {path}

    def show(tab: Tab, path: str = "") -> None:
        tab.state["files/shown"] = path

    follows = (CHECKPOINT_CLOSED, AGENT_STATUS)
    ctx[SLOTS].add(ctx, Panel("side", "files", draw, "Files", 20, follows, actions=[toggle, show]))


async def _rows(files: Files, folder: str, opened: set[str]) -> list[Row]:
    try:
        names = [name for name in await files.names(await files.resolve(f"./{folder}")) if name != ".git/"]
    except ToolError:
        if not folder:
            raise
        return []
    rows: list[Row] = []
    for name in sorted(names, key=lambda name: (not name.endswith("/"), name.lower()))[:_MAX_NAMES]:
        rows.append((folder.count("/"), name, folder + name))
        if folder + name in opened:
            rows += await _rows(files, folder + name, opened)
    if len(names) > _MAX_NAMES:
        rows.append((folder.count("/"), "", folder))
    return rows


def _coloured(text: str, path: str) -> list[str]:
    from markupsafe import Markup

    from dsh.core.ui.markdown import highlighted_lines

    return [Markup(line) for line in highlighted_lines(text, path)]
