"""Starts no step while keys are not masked. It injects nothing, so that it outlasts whatever took masking down."""

from cordis import Context, Next
from dsh.core.agent import PRE_STEP, Entering, Proposal, Reject
from dsh.safety.credentials import MASKING

_PROBLEM = (
    "Nothing is sent to the model while no running plugin masks keys. "
    "Enable or mend the row `secret-masking`, and then send another message."
)


def apply(ctx: Context) -> None:
    async def before_step(proposal: Proposal, next: Next[Entering]) -> Entering:
        entering = await next()  # First, since a listener may be waiting for a reload that brings masking back.
        if isinstance(entering, Reject) or ctx.get(MASKING):
            return entering
        return Reject(_PROBLEM, "setup", keep_input=True)

    ctx.on(PRE_STEP, before_step, priority=1000)
