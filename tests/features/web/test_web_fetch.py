import asyncio
import gzip
import io
import re
import socket
from pathlib import Path

import pytest
from aiohttp import web
from PIL import Image

from dsh.core.data import encode
from dsh.core.tools import TOOLS
from dsh.features.web.addresses import is_public
from dsh.safety.approval import Answer

OPEN = "permissions: {allow: [web_fetch]}\nfetch: {privateHosts: [127.0.0.1]%s}"


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """Names under .test lead to loopback, and no look-up leaves this process."""
    real, asked = socket.getaddrinfo, []

    def resolve(host, *rest, **options):
        asked.append(host)
        if host != "127.0.0.1" and not host.endswith(".test"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return asked


@pytest.fixture
async def site(serve):
    class Site:
        pages, visits = {}, []

    async def handle(request):
        Site.visits.append(request.url.host + request.path)
        if request.path == "/slow":
            await asyncio.Event().wait()
        if target := request.query.get("to"):
            return web.Response(status=302, headers={"location": target})
        return web.Response(**Site.pages.get(request.path, {"text": "hello"}))

    Site.port = await serve(handle)
    Site.url = f"http://127.0.0.1:{Site.port}"
    return Site


def page(body, kind="text/html", **headers):
    return {"body": body, "headers": {"content-type": kind, **headers}}


async def test_each_kind_of_content(boot, site):
    picture = io.BytesIO()
    Image.new("RGB", (30, 20)).save(picture, "PNG")
    site.pages = {
        "/a/page": page(
            b"<title>Guide</title><script>hidden()</script><h1>Use</h1><p><a href='../b'>next</a>"
            b"<img src='data:image/png;base64,AAAA'><pre><code>x &lt; 1</code></pre>"
        ),
        "/header": page("<p>中文镕</p>".encode("gbk"), "text/html; charset=gb2312"),
        "/meta": page("<meta charset=windows-1251><p>Привет</p>".encode("cp1251")),
        "/mark": page("héllo".encode("utf-16"), "text/plain"),
        "/unknown": page("é".encode(), "text/plain; charset=nonsense"),
        "/json": page(b'{"a": "<b>"}', "application/json"),
        "/png": page(picture.getvalue(), "image/png"),
        "/pdf": page(b"%PDF-1.7 ...", "application/pdf"),
        "/gone": {"status": 404, "text": "No such page"},
    }
    dsh = await boot(settings=OPEN % "")
    got = {path: await dsh.call("web_fetch", url=site.url + path) for path in site.pages}
    assert got["/a/page"].text == f"Title: Guide\n\n# Use\n\n[next]({site.url}/b)\n\n```\nx < 1\n```"
    texts = [got[path].text for path in ("/header", "/meta", "/mark", "/unknown", "/json")]
    assert texts == ["中文镕", "Привет", "héllo", "é", '{"a": "<b>"}']
    assert got["/png"].content[1].width == 30
    assert got["/pdf"].code == "NOT_TEXT"
    assert "HTTP 404. No such page" in got["/gone"].text


async def test_a_long_page_is_whole_in_a_file(boot, site):
    body = "".join(f"<p>line {n} {'x' * 80}</p><script>var a = '<p>hidden'</script>" for n in range(25_000))
    site.pages = {"/": page(body.encode())}
    result = await (await boot(settings=OPEN % "")).call("web_fetch", url=site.url)
    assert len(result.text) <= 50_000
    whole = Path(re.search(r"is in (\S+);", result.text)[1]).read_text()
    assert whole.split("\n\n") == [f"line {n} {'x' * 80}" for n in range(25_000)]


async def test_a_long_table_keeps_its_cells_and_a_loss_is_named(boot, site):
    row = f"<tr class='{'x' * 1000}'><td>a</td><td>b</td></tr>"
    site.pages = {"/table": page(f"<table>{row * 2500}</table>".encode()), "/deep": page(b"<div>" * 5000 + b"x")}
    dsh = await boot(settings=OPEN % "")
    assert (await dsh.call("web_fetch", url=f"{site.url}/table")).text.count("| a | b |") == 2500
    assert "may be missing" in (await dsh.call("web_fetch", url=f"{site.url}/deep")).text


async def test_limits_of_size_time_and_redirects(boot, site):
    site.pages = {
        "/big": page(b"x" * 6000),
        "/packed": page(gzip.compress(b"x" * 1_000_000), **{"content-encoding": "gzip"}),
        "/loop": {"status": 302, "headers": {"location": "/loop"}},
    }
    dsh = await boot(settings=OPEN % ", maxBytes: 5000")
    assert [(await dsh.call("web_fetch", url=site.url + path)).code for path in ("/big", "/packed")] == [
        "TOO_LARGE"
    ] * 2
    assert "more than 10 times" in (await dsh.call("web_fetch", url=f"{site.url}/loop")).text
    for url in ("file:///etc/hostname", f"http://user:secret@127.0.0.1:{site.port}", "http://[", ""):
        assert (await dsh.call("web_fetch", url=url)).code == "INVALID_ARGUMENTS"
    dsh = await boot(settings=OPEN % ", timeoutMs: 50")
    assert "within 0.05 s" in (await dsh.call("web_fetch", url=f"{site.url}/slow")).text


async def test_each_site_is_asked_about_once_and_before_its_name_is_looked_up(boot, site, names):
    dsh = await boot(settings="fetch: {privateHosts: [a.test, b.test]}")
    asked = dsh.answer(Answer("allowed-once", remember="session"), Answer("rejected"))
    a, b = (f"http://{name}.test:{site.port}" for name in "ab")
    assert (await dsh.call("web_fetch", url=f"{a}/?to=/one")).text == f"Redirected to {a}/one\n\nhello"
    assert (await dsh.call("web_fetch", url=f"{a}/?to={b}/two")).code == "DENIED"
    assert [question.rules for question in asked] == [["site(a.test)"], ["site(b.test)"]]
    assert "b.test/two" not in site.visits
    assert "b.test" not in names


async def test_a_private_address_is_refused_however_it_is_reached(boot, site):
    dsh = await boot(settings="permissions: {allow: [web_fetch]}\nfetch: {privateHosts: [a.test]}")
    named = f"http://b.test:{site.port}"
    for url in (site.url, named, *(f"http://a.test:{site.port}/?to={to}" for to in (site.url, named))):
        assert (await dsh.call("web_fetch", url=url)).code == "PRIVATE_ADDRESS"
    assert site.visits == ["a.test/", "a.test/"]


async def test_the_proxy_is_used_but_not_for_a_private_address(boot, site, dsh_env):
    dsh_env["HTTP_PROXY"] = site.url
    dsh = await boot(settings="permissions: {allow: [web_fetch]}")
    assert (await dsh.call("web_fetch", url="http://far.invalid/page")).text == "hello"
    assert (await dsh.call("web_fetch", url="http://near.test/page")).code == "PRIVATE_ADDRESS"
    assert site.visits == ["far.invalid/page"]


def test_which_addresses_are_public():
    private = """0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.1.1 172.16.0.1 192.0.0.192 192.168.1.1 224.0.0.1
        255.255.255.255 :: ::1 ::7f00:1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fc00::1 fe80::1%eth0
        fec0::1 ff02::1"""
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "64:ff9b::5db8:d822"]))


async def test_both_tools_are_small_parallel_and_read_only(boot):
    dsh = await boot()
    tools = [dsh[TOOLS].offered(await dsh.agent())[name] for name in ("web_fetch", "web_search")]
    assert len(encode([tool.schema for tool in tools])) < 600
    assert all(tool.parallel and tool.read_only for tool in tools)
