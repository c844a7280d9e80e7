"""Tries a failed request again when that can help, and logs each wait so that the user sees it."""

import asyncio
import random
from typing import Annotated

import msgspec

from cordis import Context, Next, Options
from dsh.core.agent import REQUEST_ERROR, Failure
from dsh.core.session.events import LLM_RETRY, Retry

Count = Annotated[int, msgspec.Meta(ge=0)]


class Config(Options):
    #: Retries during an outage. With the default delays, they span five minutes.
    attempts: Count = 15
    #: The delay doubles from the first up to the longest.
    first_delay_ms: Count = 500
    max_delay_ms: Count = 30_000
    #: A provider that asks for a longer wait than this is not waited for.
    max_retry_after_ms: Count = 600_000


def _may_retry(failure: Failure, config: Config) -> bool:
    kind = failure.error.kind
    if len(failure.earlier) >= config.attempts or (failure.error.retry_after or 0) * 1000 > config.max_retry_after_ms:
        return False
    if failure.error.should_retry is not None and kind not in ("overflow", "image"):  # Those have remedies.
        return failure.error.should_retry
    alike = sum(error.kind == kind for error in failure.earlier)
    if kind == "unusable":
        return alike < 1
    if kind == "unreachable" and failure.step.number == 1 and alike == len(failure.earlier):
        # Nothing has answered in this turn, so a wrong address or a stopped server is likelier than an outage.
        return alike < 2
    return kind in ("rate-limit", "server", "transport", "unreachable")


def _delay_ms(failure: Failure, config: Config) -> int:
    backoff = min(config.first_delay_ms << len(failure.earlier), config.max_delay_ms)
    return round(max(backoff * random.uniform(0.9, 1.1), (failure.error.retry_after or 0) * 1000))


def apply(ctx: Context, config: Config) -> None:
    async def retry(failure: Failure, next: Next[bool]) -> bool:
        if not _may_retry(failure, config):
            return await next()
        wait = Retry(len(failure.earlier) + 1, _delay_ms(failure, config), str(failure.error))
        failure.step.agent.session.append(LLM_RETRY, wait)
        await asyncio.sleep(wait.delay_ms / 1000)
        return True

    ctx.on(REQUEST_ERROR, retry)
