"""Opens the user's browser. Other users can read its command line, so that holds a ticket and never the token."""

import hmac
import ipaddress
import os
import secrets
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_TICKET_SECONDS = 300
_ESTABLISHED = "01"


class Ticket:
    """Good once, for a few minutes, and only from a socket that this user owns: whoever reads it gains nothing."""

    def __init__(self) -> None:
        self._code, self._until = "", 0.0

    def issue(self) -> str:
        self._code, self._until = secrets.token_urlsafe(16), time.monotonic() + _TICKET_SECONDS
        return self._code

    def redeem(self, code: str, peer: Sequence[Any], server: Sequence[Any]) -> bool:
        is_good = time.monotonic() < self._until and hmac.compare_digest(code.encode(), self._code.encode())
        if not is_good or _owner(peer, server) != os.geteuid():
            return False
        self._until = 0
        return True


def open_browser(link: str, ticket: Ticket, env: Mapping[str, str]) -> None:
    import webbrowser

    if sys.platform == "linux" and not any(map(env.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return
    # macOS's default browser gets its link by an Apple event, through the input of osascript.
    if sys.platform != "darwin" or env.get("BROWSER"):
        link = f"{link.partition('#')[0]}#ticket={ticket.issue()}"
    threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


def _owner(peer: Sequence[Any], server: Sequence[Any]) -> int | None:
    """The user at the other end of a connection, if that is on this machine and Linux tells."""
    table = Path("/proc/net/tcp6" if ":" in peer[0] else "/proc/net/tcp")
    # A socket that has been closed is listed as root's, whoever had it.
    wanted = [_as_listed(*peer[:2]), _as_listed(*server[:2]), _ESTABLISHED]
    rows = map(str.split, table.read_text().splitlines()) if table.exists() else ()
    return next((int(row[7]) for row in rows if row[1:4] == wanted), None)


def _as_listed(host: str, port: int) -> str:
    words = memoryview(ipaddress.ip_address(host).packed).cast("I")
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
