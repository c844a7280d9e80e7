"""Stops a call that outlasts its tool's timeout."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from cordis import Context, Next, Options
from dsh.core.tools import TOOLS_EXECUTE, Call, Result


class Config(Options):
    #: Seconds by tool name, in place of what the tool declares.
    seconds: dict[str, float] = {}


def apply(ctx: Context, config: Config) -> None:
    async def limit(call: Call, next: Next[Result]) -> Result:
        seconds = config.seconds.get(call.tool.name, call.tool.timeout)
        if seconds is None:
            return await next()
        result = Result([])
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds) as deadline:
                result = await next()
        if not deadline.expired():
            return result
        late = Result.failure(f"{call.tool.name} was stopped after {seconds:g} s.", "TIMEOUT")
        return replace(late, content=[*result.content, *late.content])

    ctx.on(TOOLS_EXECUTE, limit)
