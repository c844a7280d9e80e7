"""The session's MCP servers as they stand, and the user's own list of them."""

import asyncio
import shlex

from cordis import Context, CordisError
from dsh.core.ui.slots import SLOTS, Panel, Tab
from dsh.features.mcp import MCP, MCP_CHANGED, ServerConfig
from dsh.safety.trust import TRUST_CHANGED

inject = [SLOTS, MCP]


def apply(ctx: Context) -> None:
    mcp = ctx[MCP]
    logins: dict[str, asyncio.Task[None]] = {}

    async def draw(tab: Tab) -> str:
        return tab.render("settings/mcp.html", servers=await mcp.status(await tab.open()))

    async def add(tab: Tab, name: str, target: str, extras: str = "") -> None:
        target, lines = target.strip(), [line for line in extras.splitlines() if line.strip()]
        is_url = target.startswith(("http://", "https://"))
        pairs = [line.partition(":" if is_url else "=") for line in lines]
        if not all(key.strip() and found for key, found, _ in pairs):
            raise CordisError(tab.t("Write one NAME=value a line for a command, or one Header: value for a URL."))
        values = {key.strip(): value.strip() for key, _, value in pairs}
        if is_url:
            await mcp.save(name.strip(), ServerConfig("http", url=target, headers=values))
            return
        try:
            command, *args = shlex.split(target)
        except ValueError:
            raise CordisError(tab.t("Give a URL, or a command whose quotes are closed.")) from None
        await mcp.save(name.strip(), ServerConfig(None, command, args, {**values}))

    async def remove(tab: Tab, name: str) -> None:
        await mcp.save(name, None)

    async def reconnect(tab: Tab, name: str) -> None:
        await mcp.reconnect(await tab.open(), name)

    async def login(tab: Tab, name: str) -> None:
        """It does not wait for the user, who may give up and press the button again."""
        if earlier := logins.pop(name, None):
            earlier.cancel()
            await asyncio.wait([earlier])
        logins[name] = ctx.spawn(signing_in(tab, name), "signing in")

    async def signing_in(tab: Tab, name: str) -> None:
        try:
            await mcp.login(tab.workspace, name, lambda url: tab.dialog(tab.render("settings/sign_in.html", url=url)))
        except CordisError as error:
            tab.toast(f"{name}: {error}")
        tab.send("dialog", html="", holding="sign-in")
        tab.refresh("mcp")

    async def review(tab: Tab) -> None:
        await tab.act(".pick", {"slot": "settings"})
        await tab.act("composer.run", {"line": "/trust"})

    async def on_trust(path: str) -> None:
        ctx[SLOTS].refresh("mcp")

    ctx.on(TRUST_CHANGED, on_trust)
    actions = (add, remove, reconnect, login, review)
    ctx[SLOTS].add(ctx, Panel("settings", "mcp", draw, "MCP servers", 30, [MCP_CHANGED], 3, actions))
