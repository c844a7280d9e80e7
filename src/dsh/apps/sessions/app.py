"""Runs one action on the library, and prints what came of it."""

import argparse
import os
import sys
import time
from pathlib import Path

from cordis import Context
from dsh.apps.sessions.options import parse
from dsh.core.agent.opening import working_folder
from dsh.core.session import SessionError
from dsh.core.ui import TableCard, printable
from dsh.core.ui.console import say, show, show_json
from dsh.features.library import LIBRARY, Entry, Format, Library
from dsh.launch import APP, HOST, Host, UsageError
from dsh.world import WORLD
from dsh.world.fs import FS

inject = [HOST, LIBRARY, FS, WORLD]

_STATES = {"ok": "", "damaged": "[damaged] ", "newer": "[from a newer dsh] "}


async def run(ctx: Context) -> int:
    host, library = ctx[HOST], ctx[LIBRARY]
    options = parse(host)
    if options.action in ("list", "search"):
        workspace = await working_folder(ctx, None) if options.here else None
        action = _list if options.action == "list" else _search
        return await action(host, library, options, workspace)
    try:
        entry = await library.find(options.id)
    except SessionError as error:
        raise UsageError(str(error)) from None
    match options.action:
        case "show" if options.json:
            show_json(entry)
        case "show":
            say((await library.export(entry.id, "markdown")).rstrip())
        case "fork":
            say(await library.fork(entry.id, through=options.through))
        case "rename":
            await library.label(entry.id, title=" ".join(options.title))
            say(f"Renamed {_named(await library.find(entry.id))}.")
        case "pin":
            await library.label(entry.id, pinned=not options.undo)
            say(f"{'Unpinned' if options.undo else 'Pinned'} {_named(entry)}.")
        case "archive":
            await library.label(entry.id, archived=not options.undo)
            say(f"{'Brought back' if options.undo else 'Archived'} {_named(entry)}.")
        case "delete":
            if entry.id != options.id and not options.yes:
                raise UsageError(f"that would delete {_named(entry)} for good. Give its whole id, or add --yes.")
            await library.delete(entry.id)
            say(f"Deleted {_named(entry)}.")
        case "export":
            await _export(host, library, options, entry)
        case "repair":
            repairs = await library.repair(entry.id, workspace=options.cwd and str((host.cwd / options.cwd).resolve()))
            say("\n".join(repairs) or f"Nothing is wrong with {_named(entry)}.")
    return 0


async def _list(host: Host, library: Library, options: argparse.Namespace, workspace: str | None) -> int:
    archived = None if options.all and not options.archived else options.archived  # `None` lists both kinds.
    limit = options.limit or None
    found = await library.listing(
        workspace=workspace, archived=archived, subagents=options.all, limit=limit and limit + 1
    )
    if options.json:
        show_json(found[:limit])
    elif found:
        folders = {folder: _shortened(host, folder) for folder in {entry.workspace for entry in found}}
        rows = [[entry.id, _when(entry), folders[entry.workspace], _marked_title(entry)] for entry in found[:limit]]
        show([TableCard(["ID", "CHANGED", "FOLDER", "TITLE"], rows)])
    else:
        print("There are no such sessions.", file=sys.stderr)
    if limit and len(found) > limit:
        print(f"These are the first {limit}. --limit 0 lists all.", file=sys.stderr)
    return 0


async def _search(host: Host, library: Library, options: argparse.Namespace, workspace: str | None) -> int:
    query = " ".join(f'"{word}"' if " " in word.strip() and '"' not in word else word for word in options.words)
    hits = await library.search(query, workspace=workspace, subagents=options.all, limit=options.limit or sys.maxsize)
    if options.json:
        show_json(hits)
        return 0
    bold, normal = ("\x1b[1m", "\x1b[0m") if sys.stdout.isatty() and not host.env.get("NO_COLOR") else ("", "")
    for hit in hits:
        entry = hit.session
        say("  ".join([entry.id, _when(entry), _shortened(host, entry.workspace), _marked_title(entry)]))
        before, match, after = map(printable, hit.snippet)
        print(f"    {before}{bold}{match}{normal}{after}")
    if not hits:
        print("No session holds that.", file=sys.stderr)
    return 0


async def _export(host: Host, library: Library, options: argparse.Namespace, entry: Entry) -> None:
    by_name: Format = "html" if Path(options.output or "").suffix.lower() in (".html", ".htm") else "markdown"
    text = await library.export(entry.id, options.format or by_name)
    if not options.output:
        sys.stdout.write(text)
        return
    path = host.cwd / options.output
    try:
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. Give --output another name.") from None
    say(f"Wrote {path}.")


def _named(entry: Entry) -> str:
    return f'{entry.id} ("{entry.title}")' if entry.title else entry.id


def _when(entry: Entry) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.modified / 1000))


def _shortened(host: Host, folder: str) -> str:
    home, folder = host.user_home, folder.replace("\n", " ")
    folder = "~" + folder[len(home) :] if f"{folder}/".startswith(f"{home}/") else folder
    return folder if len(folder) <= 30 else f"…{folder[-29:]}"


def _marked_title(entry: Entry) -> str:
    labels = "[pinned] " * entry.pinned + "[archived] " * entry.archived + "[subagent] " * bool(entry.parent)
    return _STATES[entry.state] + labels + entry.title


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))
