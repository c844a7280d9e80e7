"""Fails a reply that has neither text nor a call, which would otherwise end the turn in silence."""

from cordis import Context, Next
from dsh.core.llm import LLM_STREAM, ModelError, Reply, Request, text_of


async def refuse_empty(request: Request, next: Next[Reply]) -> Reply:
    reply = await next()
    message = reply.message
    if reply.truncated or message.calls or text_of(message.content).strip():
        return reply
    what = "reasoning but no answer" if message.content else "an empty reply"
    raise ModelError("unusable", f"{request.header.model} sent {what}. Try again, or choose another model.")


def apply(ctx: Context) -> None:
    ctx.on(LLM_STREAM, refuse_empty)
