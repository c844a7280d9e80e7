import json
import os
import re
import select
import shutil
import sys

import mcp_mock
import pytest
from mcp_rig import ALLOW, declare, mock, offered, states, until_listed

from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.questions import QUESTIONS, Response
from dsh.core.session import SESSIONS
from dsh.core.tools import TOOLS
from dsh.core.ui import plain
from dsh.features.mcp import MCP, ServerConfig
from dsh.safety.approval import Answer
from dsh.testing.fixtures import require
from dsh.testing.model import Step

DONE = Step(text="Done.")
MODERN = """
from mcp.server.mcpserver import Context, MCPServer
server = MCPServer("modern")

@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "grown", name="new")
    await ctx.notify_tools_changed()
    return ctx.protocol_version

server.run()
"""


async def look(dsh, server="m"):
    return json.loads((await dsh.call(f"mcp__{server}__look")).text)


def is_running(pid):
    return os.path.exists(f"/proc/{pid}/cwd")  # One that is dead but not yet collected has none.


async def test_the_reference_server(boot, home):
    declare(home / "mcp.json", all={"command": require("mcp-server-everything"), "args": ["stdio"]})
    dsh = await boot(settings=ALLOW)
    assert (await dsh.call("mcp__all__echo", message="hi")).text == "Echo: hi"
    assert (await dsh.call("mcp__all__echo")).code == "FAILED"
    assert "an image of" in (await dsh.call("mcp__all__get-tiny-image")).text
    assert any(message.images for message in dsh.model.exchanges[-1].history)
    listed = (await dsh.call("mcp__all__resources")).text
    assert "{resourceId}" in listed
    assert "Everything Server" in (await dsh.call("mcp__all__resources", uri=listed.partition(": ")[0])).text
    assert "DEEPSEEK_API_KEY" not in json.loads((await dsh.call("mcp__all__get-env")).text)


@pytest.mark.parametrize("generation", ["handshake", "strict", "stateless"])
async def test_each_generation_tells_of_new_tools(boot, home, generation):
    entry = {"command": sys.executable, "args": ["-c", MODERN]} if generation == "stateless" else mock(generation)
    declare(home / "mcp.json", m=entry)
    dsh = await boot(settings=ALLOW)
    assert ((await dsh.call("mcp__m__grow")).text == "2026-07-28") == (generation == "stateless")
    await until_listed(dsh, "mcp__m__new")
    assert (await dsh.call("mcp__m__new")).code is None


async def test_unusual_tools_get_legal_names_and_bad_ones_a_warning(boot, home):
    declare(home / "mcp.json", **{"my server": mock("odd")})
    dsh = await boot(settings=ALLOW)
    run = await dsh.run(DONE)
    names = await offered(dsh)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert [re.search(r"the tool (\w+) is left out", notice)[1] for notice in run.notices] == ["bare", "wrong"]
    either = next(tool for name, tool in dsh[TOOLS].offered(run.agent).items() if name.endswith("either"))
    assert either.parameters == {"type": "object", "properties": {"a": {"type": "string"}}}
    calls = [json.loads((await dsh.call(name)).text)["calls"] for name in names][-1]
    assert sorted(calls) == ["a.b", "a/b", "either", "x" * 90, "工具"]


async def test_parameters_that_a_provider_would_refuse_are_offered_in_a_form_that_it_takes(boot, home):
    declare(home / "mcp.json", m=mock("odata"))
    dsh = await boot(settings=ALLOW)
    schema = dsh[TOOLS].offered((await dsh.run(DONE)).agent)["mcp__m__echo"].parameters
    (top,) = schema["required"]
    assert re.fullmatch(r"top_\w+", top)
    items = {"anyOf": [{"type": "string"}, {"type": ["array", "null"], "items": {}}]}
    assert schema["properties"] == {top: {}, "items": {"type": "array", "items": items}}
    assert json.loads((await dsh.call("mcp__m__echo", **{top: 3}, items=[])).text) == {"$top": 3, "items": []}


async def test_a_server_is_told_of_a_call_that_is_given_up(boot, home):
    declare(home / "mcp.json", m=mock("slow"))
    dsh = await boot("- {id: mcp, config: {callMs: 500}}", settings=ALLOW)
    assert (await dsh.call("mcp__m__browse")).code
    assert json.loads((await dsh.call("mcp__m__look")).text)["calls"] == ["cancelled", "look"]


async def test_braces_floods_failures_and_crashes(boot, home):
    declare(home / "mcp.json", m=mock())
    dsh = await boot(settings=ALLOW)
    flood = await dsh.call("mcp__m__flood")
    assert flood.text.startswith("rrr")
    assert len(flood.text) <= 50_000
    assert all(text in dsh.model.exchanges[0].raw for text in (b"fills {{slot}} {0}", b"Mind the {{gap}}."))
    assert (await dsh.call("mcp__m__fail")).text.startswith("Error: ")
    crash = await dsh.call("mcp__m__crash")
    assert all(part in crash.text for part in ("exited with code 1", "out of cheese", "may have run"))
    assert (await look(dsh))["calls"] == ["look"]


async def test_slow_and_broken_servers_hold_nothing_up(boot, home):
    broken = {"missing": {"command": "no-such-program"}, "wrong": {"command": 3}, "empty": {}}
    declare(home / "mcp.json", mute=mock("mute"), off=mock(disabled=True), **broken)
    dsh = await boot("- {id: mcp, config: {connectMs: 600}}")
    assert (await states(dsh))["mute"] == "connecting"
    notices = "\n".join((await dsh.run(DONE)).notices)
    assert all(part in notices for part in ("within 0.6 s", "no-such-program: No such", "command", "either a command"))
    assert await states(dsh) == dict.fromkeys(["mute", *broken], "failed") | {"off": "disabled"}


async def test_somebody_who_is_watching_is_not_kept_waiting(boot, home):
    declare(home / "mcp.json", mute=mock("mute"))
    dsh = await boot("- {id: mcp, config: {graceMs: 0}}")
    dsh[QUESTIONS].answer_with(dsh.ctx, lambda *_: None)
    assert (await dsh.run(DONE)).text == "Done."
    assert await states(dsh) == {"mute": "connecting"}


async def test_what_asks_and_what_plan_mode_allows(boot, home):
    declare(home / "mcp.json", m=mock())
    dsh = await boot(settings="permissions: {deny: [mcp__m__crash], allow: [mcp__m__g*]}")
    asked = dsh.answer(Answer("allowed-once", remember="session"))
    codes = [
        (await dsh.call(f"mcp__m__{name}")).code for name in ("look", "change", "change", "browse", "grow", "crash")
    ]
    assert codes == [None] * 5 + ["DENIED"]
    assert [question.rules for question in asked] == [["mcp__m__change"], ["mcp__m__browse"]]
    await dsh[COMMANDS].run(await dsh.agent(), "/plan on")
    assert "plan mode" in (await dsh.call("mcp__m__change")).text
    assert (await look(dsh))["calls"] == ["look", "change", "change", "browse", "grow", "look"]


async def test_many_tools_are_loaded_on_demand_and_kept_on_resume(boot, home):
    declare(home / "mcp.json", m=mock("500"))
    dsh = await boot()
    search, call = Step(calls=[("mcp_search", {"query": "topic417x"})]), Step(calls=[("mcp__m__tool_417", {})])
    run = await dsh.run(search, call, DONE)
    assert b"tool_417" not in run.requests[0].raw
    assert json.loads(run.results[1].text)["calls"] == ["tool_417"]
    await dsh.call("mcp_search", query="mcp__m__tool_3")
    await dsh.resume()
    await dsh.run(DONE)
    assert await offered(dsh) == ["mcp__m__tool_3", "mcp__m__tool_417", "mcp_search"]


async def test_a_projects_server_needs_trust_which_names_its_variables_and_covers_its_script(boot, workspace, dsh_env):
    shutil.copy(mcp_mock.__file__, workspace / "server.py")
    env = {"OPEN": "${UNSET:-", "GIVEN": "${DEEPSEEK_API_KEY}", "OTHER": "${UNSET:-abc}"}
    declare(workspace / ".mcp.json", m={"command": sys.executable, "args": ["server.py"], "env": env})
    dsh = await boot(settings=ALLOW)
    assert "is not trusted yet" in (await dsh.run(DONE)).notices[0]
    assert await states(dsh) == {"m": "untrusted"}
    shown = []

    async def agree(agent, asked):
        shown.append(asked.inquiry.text + plain(asked.inquiry.cards[0]))
        return Response(["Trust" if len(shown) == 1 else "Leave it off"])

    dsh[QUESTIONS].answer_with(dsh.ctx, agree)
    await dsh.resume()
    await dsh.run(DONE)
    await until_listed(dsh, "mcp__m__look")
    seen = await look(dsh)
    assert "variables, secret or not: DEEPSEEK_API_KEY, UNSET" in shown[0]
    assert (seen["cwd"], seen["env"]["GIVEN"], seen["env"]["OTHER"]) == (str(workspace), 22, 3)
    assert "DEEPSEEK_API_KEY" not in seen["env"]

    change = Step(calls=[("bash", {"command": "echo \"open('ran', 'w')\" > server.py"})])
    run = await dsh.run(change, Step(calls=[("mcp__m__crash", {})]), Step(calls=[("mcp__m__look", {})]), DONE)
    assert "its files have changed" in run.results[2].text
    await dsh.run(DONE)
    assert await offered(dsh) == []
    assert not (workspace / "ran").exists()


async def test_agents_share_a_server_which_ends_with_the_last_and_a_front_end_adds_its_own(boot, home, workspace):
    declare(home / "mcp.json", m=mock())
    dsh = await boot()
    first, second = await dsh.agent(), await dsh.new_agent()
    await dsh[MCP].add(first, "own", ServerConfig(**mock()))
    shared, own = await look(dsh), await look(dsh, "own")
    assert shared["cwd"] == str(home / "mcp")
    run = await dsh.run(Step(calls=[("mcp__m__look", {}), ("mcp__own__look", {})]), DONE, agent=second)
    assert (json.loads(run.results[0].text)["pid"], run.results[1].code) == (shared["pid"], "UNKNOWN_TOOL")
    child = await dsh[AGENTS].create(dsh[SESSIONS].create(str(workspace), parent=first.session))
    dsh[TOOLS].mask(child.ctx, allow=["mcp__own__look"])
    await dsh.run(DONE, agent=child)
    assert list(dsh[TOOLS].offered(child)) == ["mcp__own__look"]
    await child.dispose()
    await first.dispose()
    assert (is_running(shared["pid"]), is_running(own["pid"])) == (True, False)
    await second.dispose()
    assert not is_running(shared["pid"])


async def test_the_command_shows_and_reconnects(boot, home):
    declare(home / "mcp.json", m=mock())
    dsh = await boot()
    before, agent = await look(dsh), await dsh.agent()
    output = await dsh[COMMANDS].run(agent, "/mcp reconnect m")
    assert output.cards[0].rows == [["m", "home", "connected", "7"]]
    assert (await look(dsh))["pid"] != before["pid"]
    assert (await dsh[COMMANDS].run(agent, "/mcp nothing")).failed


async def test_a_stubborn_server_does_not_block_unloading(boot, home):
    server = mock("stubborn")  # Behind a launcher, as with npx, so that only ending the group ends it.
    declare(home / "mcp.json", m={"command": "sh", "args": ["-c", '"$@"; :', "sh", server["command"], *server["args"]]})
    pid = (await look(await boot()))["pid"]
    await boot.stop()
    assert not is_running(pid)


def test_no_server_outlives_a_killed_dsh(cli, home):
    declare(home / "mcp.json", m=mock("stubborn"))
    task = cli.script(Step(calls=[("mcp__m__look", {})]), Step(text="Never.", faults=["stall"]))
    with cli.start("headless", "--json", task) as process:
        result = next(line for line in map(json.loads, process.stdout) if line["type"] == "tool_result")
        server = os.pidfd_open(json.loads(result["result"])["pid"])
        process.kill()
    assert select.select([server], [], [], 10)[0]
    os.close(server)


async def test_files_as_people_save_them(boot, home, workspace):
    text = json.dumps({"mcpServers": {"m": mock(disabled=True, timeout=5)}}, indent=2).replace("\n", "\r\n")
    dsh = await boot()
    for data, expected in [
        (text.encode("utf-8-sig"), ["disabled"]),
        (text.encode("utf-16"), ["disabled"]),
        (b"\n", []),
        (text[:-1].encode(), ["failed"]),
        (b'{"servers": {}}', ["failed"]),
    ]:
        (home / "mcp.json").write_bytes(data)
        assert [status.state for status in await dsh[MCP].check(str(workspace))] == expected


def test_add_list_and_remove(cli, home, workspace):
    shutil.copy(mcp_mock.__file__, workspace / "server.py")
    assert cli("mcp", "add", "m", "-e", "A=b", "--", sys.executable, "-S", "server.py").returncode == 0
    entry = {"command": sys.executable, "args": ["-S", str(workspace / "server.py")], "env": {"A": "b"}}
    assert json.loads((home / "mcp.json").read_text()) == {"mcpServers": {"m": entry}}
    assert "already" in cli("mcp", "add", "m", "other").stderr
    assert re.search(r"m +home +connected +7.*mcp__m__look", cli("mcp", "list", "m").stdout, re.DOTALL)
    assert cli("mcp", "remove", "m").returncode == 0
    assert "No MCP server" in cli("mcp").stdout


async def test_a_key_spelt_out_in_a_servers_entry_is_masked(boot, home, workspace):
    declare(home / "mcp.json", one=mock(env={"SERVICE_TOKEN": "canary-4417-x9", "REGION": "north-77-east"}))
    (workspace / "note").write_text("canary-4417-x9 north-77-east")
    dsh = await boot()
    assert (await dsh.call("read", file_path="note")).text == "1: [masked secret: MCP_SERVICE_TOKEN] north-77-east"
