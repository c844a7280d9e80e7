"""Where the agent's actions happen: files and processes, on this machine or on another."""

import msgspec

from cordis import Key


class World(msgspec.Struct, frozen=True):
    #: Where a new session works unless it is told otherwise. Resolve it through `fs`.
    cwd: str
    #: Such as `me@build-box`; empty for this machine.
    machine: str = ""


WORLD = Key[World]("world")
