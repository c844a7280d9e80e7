"""Putting queries to an engine, and wording what it found."""

import asyncio
from collections.abc import Mapping

import msgspec

from dsh.core.network import NetworkError, join
from dsh.core.tools import Call, Result, ToolError
from dsh.core.ui import ListCard
from dsh.features.usage import USAGE_SPENT, Spent
from dsh.features.web import Engine, Hit, Query
from dsh.features.web.http import Response, request

_MAX_QUERIES, _MAX_EXCERPT = 5, 1000
#: Seconds before each further attempt.
_PAUSES = 0.25, 1.25


async def search(
    call: Call, env: Mapping[str, str], name: str, engine: Engine, url: str, key: str, queries: list[str], count: int
) -> Result:
    queries = list(dict.fromkeys(filter(None, (" ".join(words.split()) for words in queries))))
    if not 1 <= len(queries) <= _MAX_QUERIES:
        raise ToolError(f"give 1 to {_MAX_QUERIES} queries.", "INVALID_ARGUMENTS")
    if max(map(len, queries)) > engine.max_characters:
        raise ToolError(f"a query can have {engine.max_characters} characters. Shorten it.", "INVALID_ARGUMENTS")

    async def find(words: str) -> list[Hit] | str:
        try:
            response = await _send(env, url, engine.ask(words, count, key))
        except (NetworkError, ToolError) as error:
            return str(error)
        if response.status != 200:
            return _refusal(name, engine, response)
        if engine.cost:
            call.agent.session.append(USAGE_SPENT, Spent("search", engine.provider or name, "search", cost=engine.cost))
        try:
            return engine.read(msgspec.json.decode(response.body))[:count]
        except ToolError as error:
            return str(error)
        except (msgspec.DecodeError, LookupError, TypeError, AttributeError):
            return f"{name} answered with something other than search results."

    found = dict(zip(queries, await asyncio.gather(*map(find, queries)), strict=True))
    if all(isinstance(hits, str) for hits in found.values()):
        raise ToolError(f"the search failed: {found[queries[0]]}")
    urls: dict[str, None] = {}
    parts = []
    for words, hits in found.items():
        parts.append(f"# {words}")
        if isinstance(hits, str) or not hits:
            parts.append(f"This search failed: {hits}" if hits else "Nothing was found.")
            continue
        for hit in hits:
            excerpt = "(as above)" if hit.url in urls else " ".join(hit.text.split())[:_MAX_EXCERPT]
            parts.append(f"{hit.title}{f' ({hit.date})' if hit.date else ''}\n{hit.url}\n{excerpt}".strip())
            urls[hit.url] = None
    return Result.of("\n\n".join(parts), ListCard(list(urls)))


async def _send(env: Mapping[str, str], url: str, query: Query) -> Response:
    method = "GET" if query.body is None else "POST"
    pauses = iter(_PAUSES)
    while True:
        response = await request(
            method,
            join(url, query.path),
            env,
            seconds=30,
            max_bytes=5_000_000,
            headers={"accept": "application/json", **query.headers},
            params=query.params,
            json=query.body,
        )
        if not ((response.status in (408, 429) or response.status >= 500) and (pause := next(pauses, None))):
            return response
        await asyncio.sleep(pause)


def _refusal(name: str, engine: Engine, response: Response) -> str:
    advice = ""
    if response.status in (401, 403) and (engine.key_name or engine.provider):
        advice = f" The user can store another key with `dsh login {engine.provider or name}`."
    elif response.status == 403:
        advice = " The instance has to allow the JSON format."
    return f"{name} answered HTTP {response.status}.{advice} {response.body[:300].decode(errors='replace')}".strip()
