"""The home: where dsh keeps settings, keys, profiles and sessions."""

import os
from collections.abc import Mapping
from pathlib import Path

from dsh.launch import UsageError


def open_home(env: Mapping[str, str]) -> Path:
    """Find the home, and make it if it is new. It is closed to other users."""
    default = Path(env.get("HOME") or Path.home(), ".dsh-py")
    home = Path(os.path.expanduser(env.get("DSH_HOME") or default)).resolve()
    try:
        if any(home.glob("profiles/*/package.json")):
            raise UsageError(
                f"{home} is the home of another program, the TypeScript dsh, and was left untouched. "
                "Unset DSH_HOME, or set it to another folder."
            )
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.stat().st_mode & 0o077:
            home.chmod(0o700)
    except OSError as error:
        raise UsageError(f"{home} cannot be the home: {error.strerror}. Set DSH_HOME to a folder of yours.") from None
    return home
