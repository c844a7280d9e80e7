"""Which sessions the app holds open."""

import asyncio

from dsh.apps.web import DESK
from dsh.core.agent import AGENTS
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
