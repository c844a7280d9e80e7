"""What the app does while nothing happens."""

import asyncio
import gc
import weakref

import aiohttp

from dsh.apps.web import DESK, connection
from dsh.core.agent import AGENTS
from dsh.core.agent.opening import Opening
from dsh.core.ui.slots import SITE
from dsh.features.library import LIBRARY_CHANGED
from dsh.testing import Step


async def test_sessions_are_released_once_idle_unless_they_have_a_job(boot, workspace, home):
    dsh = await boot("- {id: web-desk, config: {idleSeconds: 0.3, glanceSeconds: 0.3}}", profile="web")
    desk, changed = dsh[DESK], asyncio.Event()
    dsh.ctx.on(LIBRARY_CHANGED, lambda _: changed.set())
    serving = Step(calls=[("bash", {"command": "sleep 60", "run_in_background": True})])
    desk.keep(busy := await desk.open_blank(str(workspace)))
    await dsh.run(serving, Step(text="Serving."), agent=busy)
    desk.keep(idle := await desk.open_blank(str(workspace)))
    await dsh.run(Step(text="Done."), agent=idle)
    unused = await desk.open_blank(str(workspace))
    while dsh[AGENTS].get(idle.id) or list(home.glob(f"**/{unused.id}.jsonl")):
        await changed.wait()
        changed.clear()
    assert list(dsh[AGENTS]) == [busy]
    assert (await dsh.run(Step(text="Back."), agent=await desk.resume(idle.id))).text == "Back."


async def test_nothing_keeps_a_closed_session_in_memory(boot, workspace):
    dsh = await boot("- {id: web-desk, config: {idleSeconds: 0, glanceSeconds: 0.3}}", profile="web")
    changed = asyncio.Event()
    dsh.ctx.on(LIBRARY_CHANGED, lambda _: changed.set())
    dsh[DESK].keep(agent := await dsh[DESK].open_blank(str(workspace)))
    agent.followup(dsh.script(Step(calls=[("bash", {"command": "touch ran"})]), Step(text="Done.")))
    session = weakref.ref(agent.session)
    del agent
    async with asyncio.timeout(10):
        while list(dsh[AGENTS]):
            await changed.wait()
            changed.clear()
        while gc.collect() or session():
            await asyncio.sleep(0.01)
    assert (workspace / "ran").exists()


async def test_a_page_with_no_news_still_hears_from_the_server(boot, monkeypatch):
    monkeypatch.setattr(connection, "_BEAT_SECONDS", 0.01)
    dsh = await boot(profile="web")
    async with dsh[SITE].serve(0, Opening()) as link, aiohttp.ClientSession() as http:
        url, _, token = link.partition("#token=")
        async with http.ws_connect(f"{url}socket") as socket:
            await socket.send_json({"token": token})
            batches = [await socket.receive_json(timeout=5) for _ in range(30)]
    assert batches.count([]) > 1
