"""While the session's model is down, the one in the `fallbackModel` setting takes over until the turn ends."""

from cordis import Context, Next
from dsh.core.agent import AGENT_REQUEST, REQUEST_ERROR, Failure, Step
from dsh.core.llm import LLM, ModelChoice, ModelError
from dsh.core.settings import SETTINGS, Setting

inject = [LLM, SETTINGS]

FALLBACK_MODEL = Setting("fallbackModel", str, "")

_DOWN = ("server", "unreachable", "transport", "rate-limit", "quota")
#: A hiccup is not worth the loss of the provider's cache.
_RETRIES_FIRST = 2


def apply(ctx: Context) -> None:
    llm, setting = ctx[LLM], ctx[SETTINGS].declare(ctx, FALLBACK_MODEL)

    async def choose(step: Step, next: Next[ModelChoice]) -> ModelChoice:
        usual = await next()
        turn, down, fallback = step.agent.cache.get(__name__, (None, None, None))
        return fallback if turn is step.turn and down == str(usual) else usual

    def take_over(failure: Failure) -> bool:
        agent, down = failure.step.agent, str(failure.header.model)
        try:
            llm.check(fallback := llm.choose(setting()))
        except ModelError as error:
            agent.session.notice(f"The fallback model cannot take over. {error}")
            return False
        if str(fallback) == down:
            return False
        agent.cache[__name__] = failure.step.turn, down, fallback
        agent.session.notice(f"{failure.error} {fallback} takes over for the rest of this turn.")
        return True

    async def on_failure(failure: Failure, next: Next[bool]) -> bool:
        if failure.error.kind not in _DOWN or not setting():
            return await next()
        retries = sum(error.kind in _DOWN for error in failure.earlier)
        if retries == _RETRIES_FIRST:
            return take_over(failure) or await next()
        return await next() or (retries < _RETRIES_FIRST and take_over(failure))

    ctx.on(AGENT_REQUEST, choose)
    ctx.on(REQUEST_ERROR, on_failure, priority=10)
