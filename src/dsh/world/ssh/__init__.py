"""Files and processes on another machine, over SSH.

The other side is our own local providers, sent over the connection and run from memory by that machine's Python. So
both worlds behave alike, down to links that are never followed, and one channel carries any number of processes.
"""

import errno

from dsh.core.tools import ToolError


class DisconnectedError(ToolError, ConnectionError):
    """It is an `OSError` to what uses `fs` and `subprocess`, and a clear failure wherever a tool lets it pass."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "DISCONNECTED")
        self.errno, self.strerror = errno.ECONNRESET, message.rstrip(".")

    def __str__(self) -> str:
        return f"{self.strerror}."
