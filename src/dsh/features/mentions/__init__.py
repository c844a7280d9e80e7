"""Mentions: `@path` in a person's prompt attaches a file, an image or a folder's listing."""

from typing import Protocol

from cordis import Key
from dsh.core.agent import Agent


class Mentions(Protocol):
    async def complete(self, agent: Agent, prefix: str, limit: int = 20) -> list[str]:
        """What could stand after `@` in place of `prefix`, best first, and quoted where needed. Folders end in `/`."""


MENTIONS = Key[Mentions]("mentions")
