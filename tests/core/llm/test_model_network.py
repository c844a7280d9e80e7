import asyncio
import socket
import ssl
import subprocess
from contextlib import suppress

import pytest

from dsh.core.network import proxy_for
from dsh.core.session.events import LLM_RETRY
from dsh.testing import Raw, ScriptedModel, Step
from dsh.testing.fixtures import require

DONE = Step(text="Done.")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", path.with_suffix(".key")]
    names = ["-subj", "/CN=model.test", "-addext", "subjectAltName=DNS:model.test,IP:127.0.0.1"]
    subprocess.run([require("openssl"), "req", "-x509", *key, *names, "-out", path], check=True, capture_output=True)
    return path


@pytest.fixture
def secure(certificate, model):
    """A second server, behind TLS, for the same scripts."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with ScriptedModel(model.scripts, tls=context) as server:
        yield server


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
async def proxy(model, secure):
    """Tunnels to the TLS server and forwards to the plain one, whatever the host. Gives its address and its log."""
    heads, tasks = [], []

    async def pipe(reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(65536):
                    writer.write(data)
        finally:
            writer.close()

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        heads.append(head.decode())
        tunnel = head.startswith(b"CONNECT")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", (secure if tunnel else model).port)
        if tunnel:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            far_writer.write(head)
        tasks.extend(map(asyncio.create_task, (pipe(reader, far_writer), pipe(far_reader, writer))))

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@pytest.fixture(autouse=True)
def no_name_resolves(monkeypatch):
    """No test here may ask a real name server."""
    resolve = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


async def test_https_goes_through_the_proxy_with_a_custom_authority(proxy, start, dsh_env, certificate):
    address, heads = proxy
    dsh_env |= {"HTTPS_PROXY": f"http://ann:pw@{address}", "NO_PROXY": "fd12::/16, [::1,*.other.test,,:"}
    dsh_env["SSL_CERT_FILE"] = str(certificate)
    dsh = await start(url="https://model.test/v1")
    assert (await dsh.run(Step(calls=[("echo", {})]), DONE)).text == "Done."
    (head,) = heads
    assert head.startswith("CONNECT model.test:443")
    assert "Basic YW5uOnB3" in head
    assert "sk-scripted" not in head


async def test_http_goes_through_a_proxy_named_without_a_scheme(proxy, start, dsh_env):
    dsh_env["all_proxy"], heads = proxy
    dsh = await start(url="http://model.test/v1")
    assert (await dsh.run(DONE)).text == "Done."
    assert heads[0].startswith("POST http://model.test/v1/chat/completions")


@pytest.mark.parametrize(
    ("url", "listed", "direct"),
    [
        ("https://api.model.test", "model.test", True),
        ("https://model.test", "a.test .MODEL.test", True),
        ("https://themodel.test", "model.test", False),
        ("https://model.test", "*", True),
        ("https://model.test:8443", "model.test:8443", True),
        ("https://model.test", "model.test:8443", False),
        ("https://[fd12::5]", "fd12::/16", True),
        ("https://[fd12::5]:8443", "[fd12::5]:8443", True),
        ("https://10.1.2.3", "fd12::/16,10.0.0.0/8", True),
        ("https://10.1.2.3", "10.0.0.0/99,/", False),
        ("https://localhost", "", True),
    ],
)
def test_which_hosts_skip_the_proxy(url, listed, direct):
    assert proxy_for(url, {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": listed}) == (
        None if direct else "http://proxy.test:3128"
    )


async def test_a_socks_proxy_is_an_error_only_where_it_would_be_used(start, dsh_env, closed_port):
    dsh_env["ALL_PROXY"] = f"socks://127.0.0.1:{closed_port}"
    assert (await (await start()).run(DONE)).text == "Done."
    run = await (await start(url="https://model.test")).run(DONE)
    assert run.reason.cause == "setup"
    assert "ALL_PROXY names a SOCKS proxy" in run.reason.message


async def test_a_dead_proxy_is_named_without_its_password(start, dsh_env, closed_port):
    dsh_env["HTTPS_PROXY"] = f"http://ann:hunter@127.0.0.1:{closed_port}"
    message = (await (await start(url="https://model.test")).run(DONE)).reason.message
    assert f"through the proxy 127.0.0.1:{closed_port} (connection refused)" in message
    assert "hunter" not in message


async def test_an_unknown_authority_is_refused_with_the_remedy(start, secure, dsh_env, tmp_path):
    run = await (await start(url=secure.url)).run(DONE)
    assert (run.reason.cause, secure.exchanges) == ("setup", [])
    assert "signed certificate). If your network has its own authority, set SSL_CERT_FILE" in run.reason.message

    dsh_env["REQUESTS_CA_BUNDLE"] = str(tmp_path / "absent.pem")
    assert "REQUESTS_CA_BUNDLE names" in (await (await start(url=secure.url)).run(DONE)).reason.message


async def test_a_redirect_is_not_followed(start):
    with ScriptedModel() as elsewhere:
        moved = Raw(status=307, headers={"location": f"{elsewhere.url}/v1/messages"}, body="")
        run = await (await start("messages")).run(Step(raw=moved))
    assert elsewhere.exchanges == []
    assert f"a redirect to {elsewhere.url}" in run.reason.message


@pytest.mark.parametrize(("host", "cause"), [("127.0.0.1", "connection refused"), ("typo.test", "not known")])
async def test_a_server_that_is_not_there_is_reported_soon(start, closed_port, host, cause):
    run = await (await start(url=f"http://{host}:{closed_port}")).run(DONE)
    assert (run.reason.cause, len(run.logged(LLM_RETRY))) == ("unreachable", 2)
    assert cause in run.reason.message
    assert "providers.mock.baseUrl" in run.reason.message


async def test_a_server_that_goes_away_in_mid_task_is_waited_for(start, model):
    dsh = await start()
    agent = await dsh.agent()
    agent.followup(dsh.script(Step(calls=[("echo", {})]), Step(text="Never.", faults=["stall"])))
    await model.stalled()
    model.close()
    assert (await agent.idle()).cause == "unreachable"
    assert len(list(agent.session.all(LLM_RETRY))) == 15
