"""While masking is down, starts no step, and keeps the keys that were known out of what is logged meanwhile.

It injects nothing, so that it outlasts whatever took masking down.
"""

from collections.abc import Callable

from cordis import Context, Next
from dsh.core.agent import PRE_STEP, Entering, Proposal, Reject
from dsh.core.session import SESSIONS
from dsh.safety.credentials import CREDENTIALS, MASKING, masked_json

_PROBLEM = (
    "Nothing is sent to the model while no running plugin masks keys. "
    "Enable or mend the row `secret-masking`, and then send another message."
)


def apply(ctx: Context) -> None:
    mask: Callable[[str], str] = str

    def remember(ctx: Context) -> None:
        nonlocal mask
        mask = ctx[CREDENTIALS].mask  # It goes on working after its row has gone.

    def stand_in(raw: bytes) -> bytes:
        return raw if ctx.get(MASKING) else masked_json(mask, raw)

    async def before_step(proposal: Proposal, next: Next[Entering]) -> Entering:
        entering = await next()  # First, since a listener may be waiting for a reload that brings masking back.
        if isinstance(entering, Reject) or ctx.get(MASKING):
            return entering
        return Reject(_PROBLEM, "setup", keep_input=True)

    ctx.on(PRE_STEP, before_step, priority=1000)
    ctx.inject([CREDENTIALS], remember)
    ctx.inject([SESSIONS], lambda ctx: ctx[SESSIONS].redact(ctx, "credentials, while masking is down", stand_in))
