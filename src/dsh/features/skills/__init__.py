"""Skills: instructions for one kind of task, which cost a line of the prompt until they are loaded."""

from typing import Protocol

import msgspec

from cordis import Key
from dsh.core.agent import Agent
from dsh.core.llm import Source


class Skill(msgspec.Struct, frozen=True):
    name: str
    description: str
    #: Its Markdown file, with links resolved.
    path: str
    body: str
    #: For a skill of the user's own, which is on this machine wherever the agent works: where it was found.
    user_folder: str | None = None
    argument_hint: str = ""
    for_model: bool = True
    for_user: bool = True


class Skills(Protocol):
    async def refresh(self, agent: Agent) -> list[Skill]:
        """The agent's skills as the files now stand, by name. Their slash commands follow."""


SKILLS = Key[Skills]("skills")

#: The source of the instructions that follow a user's `/name`.
SKILL_CALLED = Source("plugin", "skills")
