"""A result too large for the model's context goes to a file, and the model gets its two ends and the path."""

from typing import Annotated

import msgspec

from cordis import Context, Next, Options
from dsh.core.data import clean, new_id
from dsh.core.llm import Text
from dsh.core.tools import TOOLS_POST_EXECUTE, Outcome, Result
from dsh.safety.credentials import CREDENTIALS
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import ABSENT, FS
from dsh.world.fs.access import computed

inject = [FS, SANDBOX, CREDENTIALS]


class Config(Options):
    #: The most that the model gets of one result, in UTF-8.
    max_bytes: Annotated[int, msgspec.Meta(ge=2000)] = 50_000


def _abridged(data: bytes, path: str, limit: int) -> str:
    def note(omitted: int) -> str:
        return f"\n[{omitted} bytes omitted. The whole result is in {path}; use read, grep or bash on it.]\n"

    half = max((limit - len(note(len(data)).encode())) // 2, 1)
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return head + note(len(data) - len(head.encode()) - len(tail.encode())) + tail


def apply(ctx: Context, config: Config) -> None:
    async def spill(outcome: Outcome, next: Next[Result]) -> Result:
        result, call = await next(), outcome.call
        if not call.tool.spill or result.code == "DENIED":
            return result
        text = result.text
        if len(text) * 4 <= config.max_bytes or not all(isinstance(block, Text) for block in result.content):
            return result
        # Masked before it is cut, since half of a key would not be recognised.
        data = await computed(len(text), lambda: ctx[CREDENTIALS].mask(clean(text)).encode())
        if len(data) <= config.max_bytes:
            return result
        try:
            path = f"{(await ctx[SANDBOX].policy(call.agent)).temp}/result-{new_id()}.txt"
            await ctx[FS].write(path, data, expect=ABSENT, mode=0o600)
        except OSError as error:
            call.agent.session.notice(f"A large result of {call.tool.name} could not be moved to a file: {error}")
            return result
        return msgspec.structs.replace(result, content=[Text(_abridged(data, path, config.max_bytes))])

    # Outermost, so that other listeners see the whole result.
    ctx.on(TOOLS_POST_EXECUTE, spill, priority=100)
