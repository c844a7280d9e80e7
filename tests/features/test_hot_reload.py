import asyncio
import gc
import os
import threading

import pytest
from msgspec.structs import replace

from cordis.loader import LOADER
from dsh.core.commands import COMMANDS
from dsh.core.session import events as log
from dsh.core.tools import TOOLS
from dsh.testing import Step

PLUGIN = """
from dsh.core.tools import TOOLS, tool
inject = [TOOLS]
def apply(ctx):
    ctx[TOOLS].register(ctx, tool(lambda: %s, name="version"))
"""
LOCAL_SHELL = "[{id: shell, disabled: true}, {insert: [{id: local-shell, name: dsh.world.shell.local}]}]"


async def saved(app, path, text):
    await app.agent()
    notice = app.expect(log.NOTICE)
    path.write_text(text)
    return (await notice).text


async def test_a_saved_patch_or_plugin_reloads_and_a_broken_one_is_explained(boot, home):
    app = await boot(profile="live")
    (home / "version.py").write_text(PLUGIN % "'one'")
    assert await saved(app, home / "cordis.patch.yml", "[{insert: [{id: v, name: ./version.py}]}]") == "Reloaded: v."
    assert "SyntaxError" in await saved(app, home / "version.py", PLUGIN % "(")
    assert (await app.call("version")).text == "one"
    assert await saved(app, home / "version.py", PLUGIN % "'two'") == "Reloaded: v."
    assert "cordis.patch.yml:1: no row has the id" in await saved(app, home / "cordis.patch.yml", "[{id: nope}]")
    assert (await app.call("version")).text == "two"


async def test_what_the_agent_could_have_written_needs_trust_before_each_reload(boot, workspace, tmp_path):
    plugin = workspace / "version.py"
    plugin.write_text(PLUGIN % "'one'")
    app = await boot(f"[{{insert: [{{id: v, name: {plugin}}}]}}]", profile="live")
    for version in ("two", "three"):
        ran = tmp_path / version
        assert "Review it with /trust" in await saved(
            app, plugin, f"open('{ran}', 'w').close()" + PLUGIN % repr(version)
        )
        assert not ran.exists()
        agent, reloaded = await app.agent(), app.expect(log.NOTICE)
        await app[COMMANDS].run(agent, (await app[COMMANDS].run(agent, "/trust")).confirm)
        assert ((await reloaded).text, (await app.call("version")).text) == ("Reloaded: v.", version)


@pytest.mark.parametrize("patch", [LOCAL_SHELL, "[{id: llm-transport, config: {connectMs: 999}}]"])
async def test_a_provider_can_be_swapped_in_the_middle_of_a_turn(boot, home, patch):
    app = await boot(profile="live")
    release, agent = threading.Event(), await app.agent()
    echo = [("bash", {"command": "echo ran"})]
    agent.followup(app.script(Step(calls=echo), Step(calls=echo, hold=release), Step(text="One."), Step(text="Two.")))
    await app.expect(log.STEP_END)
    agent.followup("Queued.")
    await saved(app, home / "cordis.patch.yml", patch)
    release.set()
    await agent.idle()
    assert [end.reason.kind for end in agent.session.all(log.TURN_END)] == ["completed"] * 2
    assert app.model.exchanges[-1].results == ["ran", "ran"]
    assert not any(exchange.refusal for exchange in app.model.exchanges)


async def test_reloads_and_swaps_leave_nothing_behind(boot, home):
    app = await boot()
    loader, agent = app[LOADER], await app.agent()
    sandboxed = loader.rows
    local = [replace(row, name="dsh.world.shell.local") if row.id == "shell" else row for row in sandboxed]

    async def cycle():
        await loader.mounts["tools"].fiber.restart()
        for rows in (local, sandboxed):
            await loader.reload(rows)
            assert (await app.call("bash", command="echo ran")).text == "ran"
        gc.collect()
        listeners = sum(len(app.ctx.bus.listeners(name)) for name in app.ctx.bus.events())
        counts = listeners, len(agent.ctx.fiber.effects), len(app[TOOLS].offered(agent))
        return *counts, len(asyncio.all_tasks()), len(os.listdir("/proc/self/fd"))

    await cycle()
    first = await cycle()
    for _ in range(8):
        last = await cycle()
    assert last == first
