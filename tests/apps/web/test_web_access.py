"""Who the server lets in, and how it says that it cannot start."""

import http.client
import os
import re
import socket
import ssl
import subprocess
from contextlib import closing
from pathlib import Path

import aiohttp
import pytest

import dsh.apps.web
from dsh.apps.web.browser import Ticket
from dsh.apps.web.words import chinese
from dsh.testing import Step
from dsh.testing.fixtures import require


def fetch(served, path, method="GET", **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", served.port)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()


def test_requests_need_the_token_our_host_and_our_origin(served):
    bearer, path = f"Bearer {served.start().token}", "/api/images/any"
    assert fetch(served, path, "POST")[0] == 401
    assert fetch(served, f"{path}/digest", Authorization="Bearer wrong", Cookie=f"token={served.token}")[0] == 401
    assert fetch(served, f"{path}/digest", Authorization=bearer)[0] == 404
    for origin in ("https://other.example", "null", "http://127.0.0.1:1", "http://["):
        assert fetch(served, path, "POST", Authorization=bearer, Origin=origin)[0] == 403
    for host in ("other.example", f"localhost.other.example:{served.port}", ""):
        assert fetch(served, "/", Authorization=bearer, Host=host)[0] == 403
    assert fetch(served, "/static/..%2Fserver.py")[0] == 404

    status, headers, shell = fetch(served, "/s/any", Host=f"localhost:{served.port}")
    assert (status, headers["Set-Cookie"], '<div id="app"></div>' in shell) == (200, None, True)
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]


async def test_so_do_sockets_and_a_message_is_stored_once(served, model, cli):
    url = f"ws://127.0.0.1:{served.start().port}/socket"
    send = {"id": 1, "do": "composer.send", "args": {"key": "k", "text": cli.script(Step(text="Hello."))}}
    async with aiohttp.ClientSession() as client:
        for headers in ({"Origin": "https://other.example"}, {"Host": "other.example"}):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await client.ws_connect(url, headers=headers)
        for first in ({"token": "wrong"}, {"token": ""}, send, []):
            async with client.ws_connect(url) as stranger:
                await stranger.send_json(first)
                assert (await stranger.receive()).type is aiohttp.WSMsgType.CLOSE
        async with client.ws_connect(url) as page:
            for frame in ({"token": served.token}, send, send | {"id": 2}, {"id": 3, "do": "composer.draw"}):
                await page.send_json(frame)
            acks, seen = {}, ""
            while len(acks) < 3 or "reply complete" not in seen:
                ops = await page.receive_json()
                acks |= {op["id"]: op.get("error") for op in ops if op["op"] == "ack"}
                seen += str(ops)
    assert (acks[1], acks[2], "no action" in acks[3]) == (None, None, True)
    assert "Queued" not in seen.rpartition("reply complete")[2]
    assert len(model.exchanges) == 1


def test_the_token_lasts_until_replaced_and_is_hidden_from_tools(served, cli, home, model):
    first = served.start().token
    served.stop()
    cli(
        "headless", cli.script(Step(calls=[("bash", {"command": f"cat {home}/*.json; echo {first}"})]), Step(text="Ok"))
    )
    assert first not in model.exchanges[-1].results[0]
    assert served.start("--new-token").token != first


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="only Linux names the owner of a socket")
def test_a_ticket_is_good_once_and_only_from_an_open_socket_of_ones_own(monkeypatch):
    ticket, me = Ticket(), os.geteuid()
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        ends = client.getsockname(), server.getsockname()
        assert not ticket.redeem("", *ends)
        code = ticket.issue()
        assert not ticket.redeem("wrong", *ends)
        with monkeypatch.context() as patch:
            patch.setattr(os, "geteuid", lambda: me + 1)
            assert not ticket.redeem(code, *ends)
        assert [ticket.redeem(code, *ends) for _ in range(2)] == [True, False]
        client.close()
        assert not ticket.redeem(ticket.issue(), *ends)


def test_tls(served, tmp_path):
    pem = tmp_path / "both.pem"
    subject = ["-subj", "/CN=dsh", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
    request = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", *subject]
    subprocess.run([require("openssl"), *request], check=True, capture_output=True)
    assert served.start("--tls-cert", pem).link.startswith("https://")
    context = ssl.create_default_context(cafile=pem)
    with closing(http.client.HTTPSConnection("127.0.0.1", served.port, context=context)) as connection:
        connection.request("GET", "/")
        assert b"<!doctype html>" in connection.getresponse().read()


def test_what_stops_it_from_starting_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = str(busy.getsockname()[1])
        for arguments, words in (
            (["web", "--port", port], f"port {port} is in use"),
            (["web", "--host", "0.0.0.0", "--port", port], "--insecure"),
            (["web", "--tls-cert", "absent.pem", "--port", port], "certificate"),
            (["web", "--port", "70000"], "not a port"),
            (["desktop", "--port", port], "[desktop]|no display"),
        ):
            ran = cli(*arguments)
            assert (ran.returncode, ran.stdout) == (2, "")
            assert any(each in ran.stderr for each in words.split("|")), ran.stderr


def test_all_words_have_chinese_with_the_same_placeholders():
    sources = [path for path in Path(dsh.apps.web.__file__).parent.rglob("*") if path.suffix in (".py", ".html")]
    used = {found[1] for path in sources for found in re.findall(r"""\b[_t]\(\s*(["'])(.+?)\1[,)]""", path.read_text())}
    assert len(used) > 200
    assert used - chinese().keys() == set()
    for english, translated in chinese().items():
        assert sorted(re.findall(r"{\w+}", english)) == sorted(re.findall(r"{\w+}", translated))
