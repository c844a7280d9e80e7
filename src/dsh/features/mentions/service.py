"""Adds what a prompt mentions to the step that the prompt enters with."""

from cordis import Context, Next, Service
from dsh.core.agent import PRE_STEP, Agent, Entering, Proposal, Reject
from dsh.core.llm import HUMAN, text_of
from dsh.core.tools import TOOLS
from dsh.features.mentions import MENTIONS
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS


class MentionService(Service):
    key = MENTIONS
    inject = [TOOLS, FS, SANDBOX]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        ctx.on(PRE_STEP, self._before_step, priority=10)

    async def complete(self, agent: Agent, prefix: str, limit: int = 20) -> list[str]:
        from dsh.features.mentions.completion import complete

        return await complete(self.ctx, agent, prefix, limit)

    async def _before_step(self, proposal: Proposal, next: Next[Entering]) -> Entering:
        entering, agent = await next(), proposal.step.agent
        if isinstance(entering, Reject) or not entering:
            return entering
        prompts = [text_of(message.content) for message in entering if message.source == HUMAN]
        if not any("@" in prompt for prompt in prompts):
            return entering
        from dsh.features.mentions.attaching import attachments

        attached = await attachments(self.ctx, agent, prompts)
        return [*entering, *attached] if attached else entering


apply = MentionService
