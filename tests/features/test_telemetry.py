import asyncio
import base64
import json
import re
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from google.protobuf.json_format import Parse
from long_session import start, work
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from cordis.loader import LOADER
from dsh.testing.model import Step


@pytest.fixture
async def collector():
    got = SimpleNamespace(bodies=[], statuses=[], refused=asyncio.Event())

    async def traces(request):
        if got.statuses:
            got.refused.set()
            return web.Response(status=got.statuses.pop())
        got.bodies.append(await request.text())
        return web.json_response({})

    app = web.Application()
    app.router.add_post("/v1/traces", traces)
    async with TestServer(app) as server:
        got.url = str(server.make_url(""))
        got.row = lambda more="", endpoint=got.url: (
            f"- {{id: telemetry, disabled: false, config: {{endpoint: '{endpoint}', {more}}}}}"
        )
        yield got


def spans(collector):
    def as_base64(match):  # OTLP's one departure from protobuf's JSON is that ids are in hex.
        return match[1] + json.dumps(base64.b64encode(bytes.fromhex(match[2])).decode())

    bodies = [re.sub(r'(Id":)"(\w*)"', as_base64, body) for body in collector.bodies]
    requests = [Parse(body, ExportTraceServiceRequest()) for body in bodies]
    return [span for request in requests for span in request.resource_spans[0].scope_spans[0].spans]


async def test_it_is_off_by_default(boot):
    assert {"usage", "telemetry"} & set((await boot())[LOADER].mounts) == {"usage"}


async def test_a_turn_is_a_trace_of_steps_and_calls_without_content(boot, collector):
    dsh = await start(boot, patch=collector.row())
    await dsh.run(Step(calls=[("read", {"file_path": "PRIVATE"})]), Step(text="PRIVATE"), prompt="PRIVATE")
    await boot.stop()
    call, first, second, turn = spans(collector)
    assert [span.name for span in (call, first, second, turn)] == ["execute_tool read", "step", "step", "turn"]
    assert [span.parent_span_id for span in (call, first, turn)] == [first.span_id, turn.span_id, b""]
    assert (call.trace_id, len(turn.trace_id), len(turn.span_id)) == (turn.trace_id, 16, 8)
    assert (call.status.code, turn.status.code) == (2, 0)
    assert turn.start_time_unix_nano <= call.start_time_unix_nano <= turn.end_time_unix_nano
    assert {pair.key: pair.value for pair in first.attributes}["gen_ai.usage.input_tokens"].int_value > 0
    assert "PRIVATE" not in "".join(collector.bodies)


async def test_spans_go_through_the_proxy(boot, collector, dsh_env):
    dsh_env["HTTP_PROXY"] = collector.url
    dsh = await start(boot, patch=collector.row(endpoint="http://collector.invalid"))
    await dsh.run(Step(text="Done."))
    await boot.stop()
    assert [span.name for span in spans(collector)] == ["step", "turn"]


async def test_content_is_sent_on_request_and_spans_outlast_an_outage(boot, collector, caplog):
    collector.statuses.append(503)
    dsh = await start(boot, patch=collector.row("content: true, intervalMs: 5"))
    await dsh.run(*work(1, label="shared"), Step(text="Done."))
    await collector.refused.wait()
    await boot.stop()
    assert len({span.span_id for span in spans(collector)}) == 4
    assert "shared0" in "".join(collector.bodies)
