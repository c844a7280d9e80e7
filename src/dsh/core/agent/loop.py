"""The default loop: the model works until it has finished and nobody has anything to add."""

from cordis import Context
from dsh.core.agent import AGENTS, Turn
from dsh.core.agent.steps import NEEDS, Steps
from dsh.core.session.events import EndReason

inject = [AGENTS, *NEEDS]


def apply(ctx: Context) -> None:
    steps = Steps(ctx)

    async def run_turn(turn: Turn) -> EndReason:
        while True:
            if stopped := await steps.work(turn):
                return stopped
            if not await steps.has_more_input(turn):
                return EndReason("completed")

    ctx[AGENTS].set_loop(ctx, run_turn)
