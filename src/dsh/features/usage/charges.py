"""The requests that a log records, and what each one cost."""

import time
from datetime import UTC, datetime

import msgspec

from dsh.core.llm import Prices, Usage
from dsh.core.session import Journal, SessionHeader
from dsh.core.session.events import ASSISTANT_MESSAGE, TURN_START, Span
from dsh.features.usage import USAGE_SPENT

#: Providers that genai-prices knows by another name.
_LISTED_AS = {"deepseek-official": "deepseek", "gemini": "google"}


class Charge(msgspec.Struct, gc=False):
    seq: int
    time: int
    turn: int
    provider: str
    model: str
    usage: Usage | None
    cost: float | None = None


class Statement(msgspec.Struct):
    """What is new in one log, and how far it has been read."""

    header: SessionHeader
    stamp: str
    next_seq: int
    turn: int
    charges: list[Charge]


class _Author(msgspec.Struct):
    provider: str
    model: str


class _Reply(msgspec.Struct):
    message: _Author
    usage: Usage | None = None
    interrupted: bool = False
    replaces: Span | None = None


_decode_reply = msgspec.json.Decoder(_Reply).decode


def read(journal: Journal, since: int, turn: int, stamp: str = "") -> Statement:
    """`turn` is the one that was open at `since`. What a fork copied was paid for by the session that it came from."""
    charges = []
    types = TURN_START.name, ASSISTANT_MESSAGE.name, USAGE_SPENT.name
    for event in journal.read(types, max(since, journal.header.seed_length)):
        try:
            if started := TURN_START.match(event):
                turn = started.turn
            elif spent := USAGE_SPENT.match(event):
                charges.append(
                    Charge(event.seq, event.time, turn, spent.provider, spent.model, spent.usage, spent.cost)
                )
            elif not ((reply := _decode_reply(event.data)).replaces or reply.interrupted):
                author = reply.message
                charges.append(Charge(event.seq, event.time, turn, author.provider, author.model, reply.usage))
        except msgspec.DecodeError:
            continue  # Resuming the session reports the damage.
    return Statement(journal.header, stamp, len(journal), turn, charges)


def cost_at(prices: Prices, usage: Usage, when_ms: int) -> float:
    cache_read = prices.input if prices.cache_read is None else prices.cache_read
    cache_write = prices.input if prices.cache_write is None else prices.cache_write
    prompt = usage.input * prices.input + usage.cache_read * cache_read + usage.cache_write * cache_write
    cost = (prompt + usage.output * prices.output) / 1e6
    if peak := prices.peak:
        when = time.gmtime(when_ms / 1000)
        if when.tm_wday >= 5 or not any(start <= when.tm_hour < end for start, end in peak.hours):
            return cost * peak.off_peak
    return cost


def listed_cost(provider: str, model: str, usage: Usage, when_ms: int) -> float | None:
    """By the list that comes with genai-prices, which is slow to import: call this off the event loop."""
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_tokens=usage.output,
    )
    when = datetime.fromtimestamp(when_ms / 1000, UTC)
    listed_as = _LISTED_AS.get(provider, provider)
    try:
        return float(
            genai_prices.calc_price(tokens, model, provider_id=listed_as, genai_request_timestamp=when).total_price
        )
    except (LookupError, ValueError):
        return None
