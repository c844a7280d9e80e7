"""The project's folder, and the choice of another: in the system's dialog if there is one, else in the page."""

import posixpath
from urllib.parse import urlencode

from cordis import Context, CordisError
from dsh.core.agent.opening import NEEDS, working_folder
from dsh.core.ui.slots import FOLDER_PICKER, SLOTS, Panel, Tab
from dsh.features.library import LIBRARY
from dsh.launch import HOST
from dsh.world import WORLD
from dsh.world.fs import FS

inject = [SLOTS, HOST, *NEEDS]

_MAX_LISTED = 500


def apply(ctx: Context) -> None:
    world = ctx[WORLD]

    async def resolved(path: str) -> str:
        if not world.machine and (path := path.strip()).partition("/")[0] == "~":
            path = ctx[HOST].env.get("HOME", "~") + path[1:]
        return await working_folder(ctx, path)

    async def choose(tab: Tab) -> None:
        start = tab.workspace if tab.workspace and await ctx[FS].stat(tab.workspace) else world.cwd
        if not (picker := ctx.get(FOLDER_PICKER)) or world.machine:
            await browse(tab, start)
        elif picked := await picker(start):
            await use(tab, picked)

    async def browse(tab: Tab, path: str) -> None:
        folder, library = await resolved(path), ctx.get(LIBRARY)
        try:
            entries = await ctx[FS].entries(folder)
        except OSError as error:
            raise CordisError(f"{folder} cannot be listed: {error.strerror}.") from None
        names = sorted(
            (name for name, kind in entries.items() if kind == "directory" and name[0] != "."), key=str.lower
        )
        used = dict.fromkeys(entry.workspace for entry in await library.listing(limit=200)) if library else {}
        recent = [workspace for workspace in used if workspace][:4]
        shown = {name: posixpath.join(folder, name) for name in names[:_MAX_LISTED]}
        tab.dialog(tab.render("folders.html", folder=folder, up=posixpath.dirname(folder), shown=shown, recent=recent))

    async def use(tab: Tab, path: str) -> None:
        await tab.go(f"/?{urlencode({'folder': await resolved(path)})}")
        tab.dialog("")

    def draw(tab: Tab) -> str:
        return tab.render("folder.html", machine=world.machine)

    ctx[SLOTS].add(ctx, Panel("status", "folders", draw, order=10, actions=[choose, browse, use]))
