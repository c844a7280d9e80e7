"""Reads the command line, runs the profile that it names, and turns an error into an exit status."""

import argparse
import asyncio
import os
import signal
from functools import partial
from pathlib import Path

from cordis import ConfigError, CordisError, describe
from cordis.errors import log, nearest
from cordis.loader import dump
from cordis.loader.documents import Document, Memo
from dsh import __version__
from dsh.launch import Host, UsageError
from dsh.launch.arguments import Parser
from dsh.launch.home import open_home
from dsh.launch.process import preload, run_app, set_up_output
from dsh.launch.profiles import Profiles

DEFAULT_PROFILE = "chat"
_SWITCHES = ("--dump-config", "--safe", "--version")


def run(argv: list[str]) -> int:
    set_up_output()
    try:
        return _run(argv)
    except SystemExit as request:  # From an app's --help.
        return int(request.code or 0)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except Exception as error:
        advice = "" if isinstance(error, CordisError) else ". This is a bug; DSH_DEBUG=1 shows where."
        log.error("%s%s", describe(error), advice, exc_info=error)
        return 2 if isinstance(error, UsageError | ConfigError) else 1


def _run(argv: list[str]) -> int:
    if argv[:1] == ["help"]:
        argv = [*argv[1:], "--help"]
    options, args = _parse(argv)
    if options.version:
        print(f"dsh-py {__version__}")
        return 0
    home = open_home(os.environ)
    Document.memo = Memo(home / "cache" / "yaml-1.pickle")
    profiles = Profiles(home)
    flags, args = _take_flags(profiles, args)
    profiles.layers = list(flags)
    if not options.profile and args in (["--help"], ["-h"]):
        from dsh.launch.usage import usage

        print(usage(profiles, home))
        return 0
    profile, args = (options.profile, args) if options.profile else _take_command(profiles, args)

    patches = [path.absolute() for path in options.patch]
    compose = partial(profiles.compose, profile, patches, safe=options.safe)
    if options.dump_config:
        print(dump(compose().rows))
        return 0
    for module, waits_after in profiles.preload(profile).items():
        preload(module, waits_after)
    host = Host(home, _working_directory(), dict(os.environ), profile, args, flags, patches, options.safe)
    return asyncio.new_event_loop().run_until_complete(run_app(host, compose))


def _parse(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The launcher's own options, and the rest."""
    parser = Parser(add_help=False)
    parser.add_argument("--profile")
    parser.add_argument("--patch", action="append", type=Path, default=[])
    for flag in _SWITCHES:
        parser.add_argument(flag, action="store_true")
    end = argv.index("--") if "--" in argv else len(argv)
    options, args = parser.parse_known_args(argv[:end])
    return options, args + argv[end:]


def _take_flags(profiles: Profiles, argv: list[str]) -> tuple[dict[str, str], list[str]]:
    """The flags that bundles declare, and the rest."""
    end = argv.index("--") if "--" in argv else len(argv)
    given = [word[2:].partition("=")[0] for word in argv[:end] if word.startswith("--")]
    if not (names := profiles.flags(given)):
        return {}, argv
    parser = Parser(add_help=False)
    for name in names:
        parser.add_argument(f"--{name}", dest=name)
    flags, args = parser.parse_known_args(argv[:end])
    return vars(flags), args + argv[end:]


def _take_command(profiles: Profiles, args: list[str]) -> tuple[str, list[str]]:
    """The profile to run, and its arguments."""
    if args and not args[0].startswith("-"):
        return args[0], args[1:]
    # As in `dsh --json headless`, which must not start a chat about "headless". Listing the commands is slow.
    words = {word for word in args if word.isalpha()}
    if words and words & set(profiles.commands()):
        # The dashes alone make any two options look alike.
        near = nearest(args[0].partition("=")[0], ["--patch", "--profile", *_SWITCHES], cutoff=0.75)
        hint = f" Did you mean '{near}'?" if near else ""
        raise UsageError(f"{args[0]} is not an option that comes before a command.{hint} Start with one, such as chat.")
    return DEFAULT_PROFILE, args


def _working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("the current folder no longer exists. Change to one that does.") from None
