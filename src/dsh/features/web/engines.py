"""The search engines that come with dsh."""

from collections.abc import Iterable

from dsh.core.data import Json
from dsh.core.tools import ToolError
from dsh.features.web import Engine, Hit, Query


def _hits(results: Iterable[Json], *text_fields: str, date: str) -> list[Hit]:
    def text(result: Json) -> str:
        found = next(filter(None, map(result.get, text_fields)), "")
        return " … ".join(found) if isinstance(found, list) else str(found)

    return [
        Hit(str(result["url"]), str(result.get("title") or ""), text(result), str(result.get(date) or ""))
        for result in results
        if result.get("url")
    ]


def _read_brave(reply: Json) -> list[Hit]:
    import html

    hits = _hits((reply.get("web") or {}).get("results", []), "description", date="page_age")
    return [Hit(hit.url, html.unescape(hit.title), html.unescape(hit.text), hit.date) for hit in hits]


def _read_searxng(reply: Json) -> list[Hit]:
    if not reply["results"] and (silent := reply.get("unresponsive_engines")):
        causes = ", ".join(": ".join(map(str, each)) for each in silent)
        raise ToolError(f"searxng found nothing, and some of its engines did not answer ({causes[:300]}).")
    return _hits(reply["results"], "content", date="publishedDate")


def _bearer(key: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"}


ENGINES = {
    "deepseek": Engine(
        lambda words, count, key: Query(
            "/v1/tools/search", _bearer(key), body={"query": words, "count": count, "need_content": False}
        ),
        lambda reply: _hits(reply["results"], "summary", "snippet", date="date"),
        provider="deepseek-official",
        max_characters=128,
        cost=0.00075,
    ),
    "exa": Engine(
        lambda words, count, key: Query(
            "/search",
            {"x-api-key": key},
            body={
                "query": words,
                "type": "auto",
                "numResults": count,
                "contents": {"highlights": {"maxCharacters": 1000}},
            },
        ),
        lambda reply: _hits(reply["results"], "highlights", date="publishedDate"),
        "https://api.exa.ai",
        "EXA_API_KEY",
    ),
    "brave": Engine(
        lambda words, count, key: Query(
            "/res/v1/web/search",
            {"x-subscription-token": key},
            {"q": words, "count": str(count), "text_decorations": "false"},
        ),
        _read_brave,
        "https://api.search.brave.com",
        "BRAVE_API_KEY",
    ),
    "tavily": Engine(
        lambda words, count, key: Query("/search", _bearer(key), body={"query": words, "max_results": count}),
        lambda reply: _hits(reply["results"], "content", date="published_date"),
        "https://api.tavily.com",
        "TAVILY_API_KEY",
    ),
    "searxng": Engine(
        lambda words, count, key: Query("/search", params={"q": words, "format": "json"}),
        _read_searxng,
    ),
}
