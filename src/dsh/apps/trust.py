"""`dsh trust`: shows a project's own configuration, and trusts it or takes that back."""

import os
import sys

from cordis import Context
from dsh.core.ui import plain
from dsh.core.ui.console import readable, say
from dsh.launch import APP, HOST, UsageError
from dsh.launch.arguments import Parser
from dsh.safety.trust import TRUST, Trust
from dsh.safety.trust.report import NOTHING, describe
from dsh.world import WORLD
from dsh.world.fs import FS

inject = [WORLD, HOST, TRUST, FS]


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))


async def run(ctx: Context) -> int:
    parser = Parser(ctx[HOST], "Show a project's own configuration, such as its .env and plugins, and trust it.")
    parser.add_argument("folder", nargs="?", default="", metavar="FOLDER", help="the project; default: this folder")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--yes", action="store_true", help="trust it without asking")
    action.add_argument("--revoke", action="store_true", help="take back all trust in this folder and below")
    action.add_argument("--list", action="store_true", help="show all that is trusted, in every project")
    options = parser.parse_args(ctx[HOST].args)
    trust, folder = ctx[TRUST], await ctx[FS].resolve(os.path.join(ctx[WORLD].cwd, options.folder))
    if options.list:
        say("\n".join(f"{path} ({kind})" for path, kind in trust.trusted()) or "Nothing is trusted.")
    elif options.revoke:
        say("\n".join(f"{path}: not trusted." for path in await trust.revoke(folder)) or "Nothing here was trusted.")
    elif not (stat := await ctx[FS].stat(folder)) or stat.kind != "directory":
        raise UsageError(f"the folder {folder} does not exist.")
    else:
        await _review(trust, folder, agreed=options.yes)
    return 0


async def _review(trust: Trust, folder: str, *, agreed: bool) -> None:
    found = await trust.found(folder)
    pending = [content for content in found if trust.state(content) != "trusted"]
    if not found:
        say(NOTHING)
    for content in found:
        say("\n\n".join(map(plain, describe(trust, [content]))) + "\n")
        if content in pending and (agreed or await _agrees()):
            await trust.grant(content)
            say(f"{content.path} is trusted until it changes.\n")
    if pending and not agreed and not sys.stdin.isatty():
        say("Nothing has changed. To trust all of this, add --yes.")


async def _agrees() -> bool:
    if not sys.stdin.isatty():
        return False
    print("Trust it? [y/N] ", end="", flush=True)
    await readable(sys.stdin.fileno())
    return os.read(sys.stdin.fileno(), 4096).strip().lower() in (b"y", b"yes")
