import asyncio
import json

import pytest
from aiohttp import web

from dsh.core.tools import TOOLS
from dsh.features.usage import USAGE
from dsh.testing.model import Step

HIT = {"title": "Title", "url": "https://example.com/a"}
KEY = "key-0123456789abcdefghij"
#: The request that each engine documents, the header with the key, and the reply.
SHAPES = {
    "deepseek": (
        ("POST", "/v1/tools/search", {"query": "a b", "count": 6, "need_content": False}),
        ("authorization", f"Bearer {KEY}"),
        {"results": [HIT | {"snippet": "short", "summary": "Excerpt", "date": None}]},
    ),
    "exa": (
        (
            "POST",
            "/search",
            {"query": "a b", "type": "auto", "numResults": 6, "contents": {"highlights": {"maxCharacters": 1000}}},
        ),
        ("x-api-key", KEY),
        {"results": [HIT | {"highlights": ["Excerpt"]}]},
    ),
    "brave": (
        ("GET", "/res/v1/web/search", {"q": "a b", "count": "6", "text_decorations": "false"}),
        ("x-subscription-token", KEY),
        {"web": {"results": [HIT | {"description": "Exc&#x65;rpt"}]}},
    ),
    "tavily": (
        ("POST", "/search", {"query": "a b", "max_results": 6}),
        ("authorization", f"Bearer {KEY}"),
        {"results": [HIT | {"content": "Excerpt", "score": 0.5}]},
    ),
    "searxng": (
        ("GET", "/search", {"q": "a b", "format": "json"}),
        ("authorization", None),
        {"results": [HIT | {"content": "Excerpt"}]},
    ),
}


@pytest.mark.parametrize("engine", SHAPES)
async def test_each_engine(boot, serve, dsh_env, engine):
    expected, (header, value), reply = SHAPES[engine]
    got = []

    async def handle(request):
        given = await request.json() if request.method == "POST" else dict(request.query)
        got.append(((request.method, request.path, given), request.headers.get(header)))
        return web.json_response(reply)

    dsh_env[f"{engine.upper()}_API_KEY"] = KEY
    dsh = await boot(settings=f"search: {{engine: {engine}, baseUrl: 'http://127.0.0.1:{await serve(handle)}'}}")
    result = await dsh.call("web_search", queries=["a  b", "a b"])
    assert result.text == "# a b\n\nTitle\nhttps://example.com/a\nExcerpt"
    assert got == [(expected, value)]


async def test_blocked_engines_behind_searxng_do_not_pass_for_an_empty_web(boot, serve):
    async def handle(request):
        return web.json_response({"results": [], "unresponsive_engines": [["duckduckgo", "CAPTCHA"]]})

    dsh = await boot(settings=f"search: {{engine: searxng, baseUrl: 'http://127.0.0.1:{await serve(handle)}'}}")
    result = await dsh.call("web_search", queries=["a"])
    assert (bool(result.code), "duckduckgo: CAPTCHA" in result.text) == (True, True)


async def test_failures_retries_and_cost(boot, serve):
    busy = [429]

    async def handle(request):
        match (await request.json())["query"]:
            case "refused":
                return web.json_response({"error": {"message": "bad key"}}, status=401)
            case "odd":
                return web.Response(text="<html>")
        return web.json_response(SHAPES["deepseek"][2], status=busy.pop() if busy else 200)

    dsh = await boot(settings=f"search: {{baseUrl: 'http://127.0.0.1:{await serve(handle)}'}}")
    mixed = await dsh.call("web_search", queries=["good", "refused"])
    assert mixed.code is None
    assert all(part in mixed.text for part in ("Excerpt", "HTTP 401", "dsh login deepseek-official"))
    assert (await dsh[USAGE].report("model"))["deepseek-official/search"].cost == 0.00075
    assert "other than search results" in (await dsh.call("web_search", queries=["odd"])).text
    assert "128 characters" in (await dsh.call("web_search", queries=["x" * 129])).text
    assert (await dsh.call("web_search", queries=[])).code == "INVALID_ARGUMENTS"


async def test_it_is_offered_once_its_key_is_stored(boot, cli, home):
    dsh = await boot(settings="search: {engine: brave}")
    run = await dsh.run(Step(text="Done."))
    assert "web_search" not in dsh[TOOLS].offered(run.agent)
    assert run.notices == ["Web search is off: brave has no key. Run `dsh login brave`."]
    assert (await asyncio.to_thread(cli, "login", "brave", input=KEY)).returncode == 0
    assert json.loads((home / "credentials.json").read_text()) == {"BRAVE_API_KEY": KEY}
    assert "web_search" in dsh[TOOLS].offered(run.agent)
