"""Command lines of apps."""

import argparse
from typing import Any, NoReturn

from dsh.launch import Host, UsageError


class Parser(argparse.ArgumentParser):
    """Raises `UsageError` for a mistake. Without `host`, it is what argparse makes for a subcommand."""

    def __init__(self, host: Host | None = None, description: str | None = None, **options: Any) -> None:
        options.setdefault("prog", f"dsh {host.profile}" if host else "dsh")
        super().__init__(description=description, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message.rstrip('.')}. See: {self.prog} --help")


def whole_number(text: str) -> int:
    """An argument's `type`: 0 or more, and small enough to be stored."""
    if not text.isdecimal() or len(text) > 12:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)
