"""From a command line to a running app, and from its end to an exit status."""

import argparse
import asyncio
import gc
import importlib
import io
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from cordis import ConfigError, CordisError, describe, did_you_mean
from cordis.errors import log
from cordis.loader import dump
from cordis.loader.documents import Document, Memo
from dsh import __version__
from dsh.core.ui import printable
from dsh.launch import APP, Compose, Host, UsageError
from dsh.launch.arguments import Parser
from dsh.launch.boot import boot
from dsh.launch.home import open_home
from dsh.launch.profiles import Profiles

DEFAULT_PROFILE = "chat"

HELP = """\
usage: dsh [--continue | --resume]   chat in this terminal; more in: dsh chat --help
       dsh COMMAND [ARGUMENTS]

A coding agent in which everything is a plugin. Try it without a key: dsh demo

commands (each has its own --help):
{commands}

options, for any command:
  --profile NAME  the same as giving NAME as the command
  --patch FILE    apply a patch on top of the profile; can be repeated
  --dump-config   print the rows that would run, and the layer that set each
  --safe          start without plugins that are not part of dsh
  --version       print the version
{flags}
Settings, keys and sessions are kept in {home} (DSH_HOME). DSH_DEBUG=1 shows tracebacks."""


def run(argv: list[str]) -> int:
    _set_up_output()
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
    if not options.profile and args and not args[0].startswith("-"):
        options.profile = args.pop(0)
    if (
        not options.profile
        and (words := {word for word in args if word.isalpha()})
        and words & set(profiles.commands())
    ):
        hint = did_you_mean(args[0].partition("=")[0], ["--patch", "--profile", "--dump-config", "--safe", "--version"])
        raise UsageError(f"{args[0]} is not an option that comes before a command.{hint} Start with one, such as chat.")
    if not options.profile and args in (["--help"], ["-h"]):
        commands = "\n".join(f"  {name:<14}  {summary}" for name, summary in profiles.commands().items())
        print(HELP.format(commands=commands, flags=_flag_lines(profiles), home=home))
        return 0
    options.profile = options.profile or DEFAULT_PROFILE

    patches = [path.absolute() for path in options.patch]
    compose = partial(profiles.compose, options.profile, patches, safe=options.safe)
    if options.dump_config:
        print(dump(compose().rows))
        return 0
    for module, waits_after in profiles.preload(options.profile).items():
        _preload(module, waits_after)
    host = Host(home, _working_directory(), dict(os.environ), options.profile, args, flags, patches, options.safe)
    return asyncio.new_event_loop().run_until_complete(_serve(host, compose))


def _parse(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """The launcher's own options, and the rest."""
    parser = Parser(add_help=False)
    parser.add_argument("--profile")
    parser.add_argument("--patch", action="append", type=Path, default=[])
    for flag in ("--dump-config", "--safe", "--version"):
        parser.add_argument(flag, action="store_true")
    end = argv.index("--") if "--" in argv else len(argv)
    options, args = parser.parse_known_args(argv[:end])
    return options, args + argv[end:]


def _take_flags(profiles: Profiles, argv: list[str]) -> tuple[dict[str, str], list[str]]:
    """The flags that bundles declare, and the rest."""
    end = argv.index("--") if "--" in argv else len(argv)
    if not (names := profiles.flags(word[2:].partition("=")[0] for word in argv[:end] if word.startswith("--"))):
        return {}, argv
    parser = Parser(add_help=False)
    for name in names:
        parser.add_argument(f"--{name}", dest=name)
    flags, args = parser.parse_known_args(argv[:end])
    return vars(flags), args + argv[end:]


def _flag_lines(profiles: Profiles) -> str:
    lines = ""
    for name in profiles.names():
        with suppress(CordisError):
            lines += "".join(f"  {f'--{name} TEXT':<14}  {summary}\n" for summary in profiles.flags([name]).values())
    return lines


def _preload(module: str, waits_after: str | None) -> None:
    thread = threading.Thread(target=importlib.import_module, args=[module], daemon=True)
    thread.start()
    # Two threads that both run Python only slow each other down.
    while waits_after and waits_after not in sys.modules and thread.is_alive():
        thread.join(0.002)


def _working_directory() -> Path:
    try:
        return Path.cwd()
    except FileNotFoundError:
        raise UsageError("the current folder no longer exists. Change to one that does.") from None


async def _serve(host: Host, compose: Compose) -> int:
    """Run the app. The first signal cancels it and lets everything unload; a second one does not wait."""
    received: list[int] = []
    task = asyncio.current_task()

    def count(number: int, frame: object) -> None:
        if received:
            os._exit(128 + number)
        received.append(number)

    if task and os.name == "posix":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
                signal.signal(number, count)  # Unlike the loop's handler, this runs while the loop is blocked.
    try:
        async with boot(host, compose) as root:
            if not (app := root.get(APP)):
                raise UsageError(f"the profile '{host.profile}' has no row that provides an app. See: dsh --help")
            gc.freeze()
            gc.set_threshold(10_000)  # Nearly all of a step's objects are freed without the collector.
            gc.enable()
            status = await app()
    except asyncio.CancelledError:
        if not received:
            raise
    return 128 + received[0] if received else status


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = super().format(record) if os.environ.get("DSH_DEBUG") else record.getMessage()
        return f"dsh: {printable(text)}"


def _set_up_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    handler = logging.StreamHandler()
    handler.setFormatter(_Plain())
    logging.getLogger().addHandler(handler)
    log.setLevel(logging.DEBUG if os.environ.get("DSH_DEBUG") else logging.WARNING)
