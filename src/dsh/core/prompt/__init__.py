"""The prompt: sections that stay the same, so that providers can cache them, and facts that change."""

from collections.abc import Awaitable, Callable
from typing import Protocol

import msgspec

from cordis import Context, Effect, Key, Waterfall
from dsh.core.agent import Agent, Step
from dsh.core.llm import UserMessage


class Section(msgspec.Struct, frozen=True):
    """A part of the system prompt. Lower orders come first, and names break ties. An empty one is left out."""

    name: str
    text: str
    order: int = 100
    #: Fill in `{{variables}}`. Leave it off for text that you did not write.
    template: bool = False


#: Gives the fact's current text; "" when it does not hold, which withdraws what was told; or `None` for no news.
#: It is asked before every step: keep it cheap.
Fact = Callable[[Step], str | Awaitable[str | None] | None]


class Prompt(Protocol):
    def section(self, owner: Context, section: Section) -> Effect: ...

    def variable(self, owner: Context, name: str, value: str) -> Effect: ...

    def fact(self, owner: Context, name: str, fact: Fact) -> Effect:
        """Tell the model something in a message: at first, when it changes, and when compaction has hidden it."""

    async def system(self, agent: Agent) -> str:
        """The system prompt, as of now."""

    async def news(self, step: Step) -> list[UserMessage]:
        """A message for each fact whose current text the model cannot see."""


PROMPT = Key[Prompt]("prompt")

#: Gives the sections of an agent's system prompt, in order, with their variables filled in.
PROMPT_ASSEMBLE: Waterfall[Agent, list[Section]] = Waterfall("system-prompt/assemble")
