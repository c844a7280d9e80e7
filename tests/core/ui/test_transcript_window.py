"""Windows of a transcript fit together, and are bounded in steps and in bytes."""

from dsh.core.ui.transcript import CallItem, ReplyItem
from dsh.core.ui.window import window
from dsh.testing import Step


async def test_paging_back_gives_every_item_once_and_finished(boot):
    app = await boot()
    for turn in range(3):
        steps = [Step(text=f"{turn}.{n}" + " pad" * 500, calls=[("glob", {"pattern": f"*.{n}"})]) for n in range(7)]
        session = (await app.run(*steps, Step(text="Done."))).agent.session
    whole = window(session, steps=99, size=10**9)
    for limits in ({"steps": 4}, {"size": 5000}):
        pages = [window(session, **limits)]
        while pages[0].start:
            pages.insert(0, window(session, pages[0].start, **limits))
        items = [item for page in pages for item in page.items]
        assert [item.seq for item in items] == [item.seq for item in whole.items]
        assert max(sum(isinstance(item, ReplyItem) for item in page.items) for page in pages) <= 4
        assert [item.status for item in items if isinstance(item, CallItem)] == ["completed"] * 21
