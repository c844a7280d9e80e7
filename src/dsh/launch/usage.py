"""What `dsh --help` prints."""

from contextlib import suppress
from pathlib import Path

from cordis import CordisError
from dsh.launch.profiles import Profiles

_HELP = """\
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


def usage(profiles: Profiles, home: Path) -> str:
    commands = "\n".join(f"  {name:<14}  {summary}" for name, summary in profiles.commands().items())
    return _HELP.format(commands=commands, flags=_flag_lines(profiles), home=home)


def _flag_lines(profiles: Profiles) -> str:
    lines = ""
    for name in profiles.names():
        with suppress(CordisError):
            lines += "".join(f"  {f'--{name} TEXT':<14}  {summary}\n" for summary in profiles.flags([name]).values())
    return lines
