"""Fails a reply in which DeepSeek's own markup for tool calls came as text: nothing ran, though it looks finished."""

import re

from cordis import Context, Next
from dsh.core.llm import LLM_STREAM, ModelError, Reply, Request, text_of

_CODE = r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`"
_MARKUP = r"<\s*[|｜]+\s*DSML\s*[|｜]+\s*(?:invoke|\w*calls)\b"


async def refuse_markup(request: Request, next: Next[Reply]) -> Reply:
    reply = await next()
    text = "" if reply.message.calls else text_of(reply.message.content)
    if "DSML" in text and re.search(_MARKUP, re.sub(_CODE, "", text)):
        raise ModelError(
            "unusable",
            f"{request.header.model} wrote a tool call as text (DSML markup), so nothing ran. "
            "Try again; on a server of your own, check its tool-call parser.",
        )
    return reply


def apply(ctx: Context) -> None:
    ctx.on(LLM_STREAM, refuse_markup)
