"""`dsh plugin`: makes, adds, lists, enables, disables and removes plugins."""

import argparse
import sys

from cordis import Context
from cordis.errors import log
from dsh.core.ui import TextCard, printable
from dsh.core.ui.console import say, show, show_json
from dsh.features.plugins import Changed
from dsh.features.plugins.manager import Manager
from dsh.features.plugins.report import listing
from dsh.features.plugins.scaffold import scaffold
from dsh.features.plugins.tree import snapshot
from dsh.features.plugins.trial import examined, subject
from dsh.launch import APP, HOST, Host
from dsh.launch.arguments import Parser

inject = [HOST]

_DONE = {"add": "Added", "remove": "Removed", "enable": "Enabled", "disable": "Disabled"}


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx[HOST]))


async def run(host: Host) -> int:
    options = _parse(host)
    if options.action == "new":
        folder = scaffold(host.cwd, options.name)
        print(f"Made {folder}.\nTest it:  cd {folder.name} && pytest   (needs dsh-py's `testing` extra)")
        print(f"Use it:   dsh plugin add ./{folder.name}")
        return 0
    if options.action not in _DONE:
        return await _list(host, options)
    changed = await _change(host, options)
    if options.json:
        show_json(changed)
        return 0
    what = ", ".join(changed.rows) if options.action == "add" and changed.rows else options.name
    say(f"{_DONE[options.action]} {what} for {options.profile or 'every profile'}.")
    for warning in changed.warnings:
        log.warning("%s", warning)
    return 0


async def _change(host: Host, options: argparse.Namespace) -> Changed:
    manager = Manager(*subject(host, options.profile), "profile" if options.profile else "home")
    match options.action:
        case "add":
            print(printable(f"Adding {options.name}. It runs outside the sandbox, with your rights."), file=sys.stderr)
            return await manager.add(options.name)
        case "remove":
            return await manager.remove(options.name)
        case "enable":
            return await manager.enable(options.name, options.instead_of)
        case _:
            return await manager.disable(options.name)


async def _list(host: Host, options: argparse.Namespace) -> int:
    async with examined(host, options.profile) as found:
        rows = snapshot(found.root).rows
    rows = [row for row in rows if options.all or not row.built_in or row.plugin.state != "active"]
    if options.json:
        show_json(rows)
    elif options.all:
        show(listing(rows))
    else:
        show([*listing(rows), TextCard("With --all, dsh's own running rows are listed too.")])
    return found.warn_of_mistake()


def _parse(host: Host) -> argparse.Namespace:
    parser = Parser(host, "Manage plugins. A change after which dsh would not start is refused.")
    parser.set_defaults(profile=None, all=False, json=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("new", help="make a folder with a plugin and its test").add_argument("name", metavar="NAME")
    for action, metavar, summary in [
        ("add", "SOURCE", "install or update a file, a folder, a git URL or a package"),
        ("remove", "ROW", "take out an added row or package"),
        ("list", "", "show added, disabled and troubled rows"),
        ("enable", "ROW", "turn a row on"),
        ("disable", "ROW", "turn a row off"),
    ]:
        command = actions.add_parser(action, help=summary)
        command.add_argument("--for", dest="profile", metavar="PROFILE", help="one profile; default: every one")
        command.add_argument("--json", action="store_true", help="print JSON")
        if metavar:
            command.add_argument("name", metavar=metavar)
    actions.choices["list"].add_argument("--all", action="store_true", help="dsh's own rows too")
    actions.choices["enable"].add_argument("--instead-of", metavar="ROW", help="a row to disable in the same step")
    return parser.parse_args(host.args)
