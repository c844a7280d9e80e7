"""A test of the way to a model: its address, its key and its name."""

import asyncio
import time

from msgspec.structs import replace

from cordis import Context
from dsh.core.data import new_id
from dsh.core.llm import HUMAN, Header, Llm, ModelChoice, ModelError, Request, Text, UserMessage

_PATIENCE_SECONDS = 30


async def probe(llm: Llm, caller: Context, choice: ModelChoice) -> float:
    """Send one request of a few tokens, and give the seconds that it took. Raises `ModelError`."""
    header = Header(replace(choice, effort=None, max_tokens=16), "Answer in one word.", [])
    request = Request(header, [UserMessage([Text("Are you there?")], HUMAN)], new_id(), lambda digest: b"")
    began = time.monotonic()
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            await llm.stream(caller, request)
    except TimeoutError:
        raise ModelError("transport", f"{choice} did not answer within {_PATIENCE_SECONDS} s.") from None
    except ModelError as error:
        if error.kind != "unusable":  # Whatever it said, it was reached.
            raise
    return time.monotonic() - began
