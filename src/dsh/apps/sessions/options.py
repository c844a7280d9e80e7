"""The command line of `dsh sessions`."""

import argparse

from dsh.launch import Host
from dsh.launch.arguments import Parser, whole_number


def parse(host: Host) -> argparse.Namespace:
    parser = Parser(host, "Find and manage stored sessions. The start of an id is enough. The default action is list.")
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)

    def action(name: str, summary: str, *, of_one: bool = True, json: bool = False) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary)
        if of_one:
            command.add_argument("id", metavar="ID")
        else:
            command.add_argument("--here", action="store_true", help="only sessions that work in this folder")
            command.add_argument("--all", action="store_true", help="leave none out: subagents' and archived ones too")
            command.add_argument(
                "-n", "--limit", type=whole_number, default=30, metavar="N", help="default: 30; 0 for all"
            )
        if json:
            command.add_argument("--json", action="store_true", help="print JSON")
        return command

    listing = action("list", "list sessions, the pinned and the latest first", of_one=False, json=True)
    listing.add_argument("--archived", action="store_true", help="only archived sessions")
    action("show", "print a conversation; with --json, the facts about it", json=True)
    search = action("search", "find the sessions that hold all of some words", of_one=False, json=True)
    search.add_argument("words", nargs="+", metavar="WORD", help="any part of a word; in one argument, a phrase")
    fork = action("fork", "copy a session, and print the copy's id")
    fork.add_argument("--through", type=whole_number, metavar="SEQ", help="copy only up to this event")
    action("rename", "give a session a title").add_argument("title", nargs="+", metavar="TITLE")
    for name, summary in {"pin": "keep a session at the top", "archive": "hide a session from the list"}.items():
        action(name, summary).add_argument("--undo", action="store_true", help="take that back")
    delete = action("delete", "delete a session for good, with its images and its subagents' sessions")
    delete.add_argument("--yes", action="store_true", help="go ahead with only the start of an id")
    export = action("export", "write a session as Markdown or as one HTML file")
    export.add_argument("--format", choices=["markdown", "html"], help="default: by the file's name, or markdown")
    export.add_argument("-o", "--output", metavar="FILE", help="a new file; default: stdout")
    repair = action("repair", "mend a damaged log, on a copy")
    repair.add_argument("--cwd", metavar="FOLDER", help="where it worked, if its header is lost")

    names_action = host.args and (not host.args[0].startswith("-") or host.args[0] in ("-h", "--help"))
    return parser.parse_args(host.args if names_action else ["list", *host.args])
