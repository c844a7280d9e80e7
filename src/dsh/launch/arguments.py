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
