"""The default loop: ask the model, run its calls, and repeat until it has finished."""

from cordis import Context, Options
from dsh.core.agent import AGENTS, Turn
from dsh.core.agent.steps import NEEDS, Steps
from dsh.core.session.events import EndReason

inject = [AGENTS, *NEEDS]


class Config(Options):
    #: How many replies in a row may have their calls cut off by the output limit before the turn ends.
    max_cut_replies: int = 3


def apply(ctx: Context, config: Config) -> None:
    steps = Steps(ctx)

    async def run_turn(turn: Turn) -> EndReason:
        cut_replies = 0
        while True:
            proposal = await steps.begin(turn)
            if isinstance(proposal, EndReason):
                return proposal
            reply = await steps.ask(proposal.step, proposal.header)
            results = await steps.act(proposal.step, reply)

            cut_replies = cut_replies + 1 if reply.truncated else 0
            if reply.truncated and (not results or cut_replies >= config.max_cut_replies):
                return EndReason("max-tokens", message="The reply hit the model's output limit.")
            finished = not results or any(result.concludes for result in results)
            if finished and not await steps.has_more_input(turn):
                return EndReason("completed")

    ctx[AGENTS].set_loop(ctx, run_turn)
