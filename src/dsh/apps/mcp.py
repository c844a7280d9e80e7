"""`dsh mcp`: adds, lists, removes and signs in to MCP servers."""

import argparse
import os
import sys
import threading
import webbrowser
from pathlib import Path

from cordis import Context
from dsh.core.ui import printable
from dsh.core.ui.console import show
from dsh.features.mcp import HOME_FILE, MCP, ServerConfig
from dsh.features.mcp.report import report
from dsh.launch import APP, HOST, Host, UsageError
from dsh.launch.arguments import Parser
from dsh.world import WORLD

inject = [HOST, MCP, WORLD]


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))


async def run(ctx: Context) -> int:
    host, mcp = ctx[HOST], ctx[MCP]
    options, command = _parse(host)
    workspace, name = ctx[WORLD].cwd, options.name
    match options.action:
        case "add":
            await mcp.save(name, _config(options, command, host.cwd))
            print(f"Added {name} to {host.home / HOME_FILE}. To try it: dsh mcp list")
        case "remove":
            await mcp.save(name, None)
            print(f"Removed {name}.")
        case "login":
            await mcp.login(workspace, name, _show)
            print(f"Signed in to {name}.")
        case "logout":
            await mcp.logout(workspace, name)
            print(f"Deleted the tokens for {name}.")
        case _:
            servers = await mcp.check(workspace)
            show(report(servers, name))
            return int(
                any(server.state in ("failed", "needs-login") for server in servers if name in ("", server.name))
            )
    return 0


def _parse(host: Host) -> tuple[argparse.Namespace, list[str]]:
    parser = Parser(host, "Manage the MCP servers that every project has.")
    parser.set_defaults(name="")
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    usage = "dsh mcp add NAME [-H 'NAME: VALUE'] URL\n       dsh mcp add NAME [-e NAME=VALUE] -- COMMAND [ARGUMENT ...]"
    add = actions.add_parser("add", help="add a server", usage=usage)
    add.add_argument("name", metavar="NAME")
    add.add_argument(
        "-e", "--env", action="append", default=[], help="a variable; '${NAME}' is filled in at each start"
    )
    add.add_argument("-H", "--header", action="append", default=[], help="a header; '${NAME}' works here too")
    add.add_argument("--transport", choices=["stdio", "http", "sse"], help="default: http for a URL, else stdio")
    add.add_argument("--cwd", default="", help="where the command runs; . is whichever project dsh works in")
    listing = actions.add_parser("list", help="connect to each server, and show how that went")
    listing.add_argument("name", nargs="?", default="", metavar="NAME", help="also show this server's tools")
    for action, summary in ("remove", "remove a server"), ("login", "sign in with OAuth"), ("logout", "sign out"):
        actions.add_parser(action, help=summary).add_argument("name", metavar="NAME")
    split = host.args.index("--") if "--" in host.args else len(host.args)
    options, words = parser.parse_known_args(host.args[:split])
    if flag := next((word for word in words if word.startswith("-") or options.action != "add"), None):
        parser.error(f"{flag} is not expected" + ". Put -- before the server's command" * (options.action == "add"))
    return options, [*words, *host.args[split + 1 :]]


def _config(options: argparse.Namespace, words: list[str], cwd: Path) -> ServerConfig:
    if not words or not options.name.strip():
        raise UsageError("give a name, then a URL or a command: dsh mcp add NAME -- COMMAND")
    env, headers = _pairs(options.env, "="), _pairs(options.header, ":")
    if words[0].startswith(("http://", "https://")):
        if env or options.cwd or words[1:] or options.transport == "stdio":
            raise UsageError("a server at a URL takes only --header and --transport http or sse.")
        return ServerConfig(options.transport or "http", url=words[0], headers=headers)
    if headers or options.transport in ("http", "sse"):
        raise UsageError(f"{words[0]} is not a URL that starts with https:// or http://.")

    def anchored(word: str) -> str:
        """The server will not start in this folder."""
        is_path = (
            word == "."
            or word.startswith(("./", "../"))
            or (not {"/", "."}.isdisjoint(word) and os.path.isfile(cwd / word))
        )
        return os.path.normpath(cwd / word) if is_path and not options.cwd else word

    command, *args = map(anchored, words)
    return ServerConfig(command=command, args=args, env={**env}, cwd=options.cwd)


def _pairs(given: list[str], separator: str) -> dict[str, str]:
    parts = [pair.partition(separator) for pair in given]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UsageError(f"write each {'variable' if separator == '=' else 'header'} as NAME{separator}VALUE.")
    return {name.strip(): value.strip() for name, _, value in parts}


def _show(url: str) -> None:
    print(f"To sign in, open this in a browser:\n{printable(url)}", flush=True)
    if sys.stdout.isatty():  # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
