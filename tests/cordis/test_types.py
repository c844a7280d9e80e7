"""The type checker sees exact types through keys and events, and catches their misuse."""

import subprocess
import sys

SOURCE = """
from typing import assert_type
from cordis import Bail, Context, Emit, Key, Next, Waterfall

NAME, SAID, ASKED, SIZE = Key[str]("name"), Emit[str]("said"), Bail[str, int]("asked"), Waterfall[str, int]("size")

async def wrap(text: str, next: Next[int]) -> int:
    return await next() + 1

async def use(ctx: Context) -> None:
    assert_type(ctx[NAME], str)
    assert_type(ctx.get(NAME), str | None)
    assert_type(ctx.bail(ASKED, "x"), int | None)
    assert_type(await ctx.waterfall(SIZE, "x", 1), int)
    ctx.on(SIZE, wrap)
    ctx.provide(NAME, 3)  # wrong
    ctx.emit(SIZE, "x")  # wrong
    ctx.emit(SAID, 3)  # wrong
    ctx.on(SAID, wrap)  # wrong
"""


def test_misuse_is_a_type_error(tmp_path):
    (tmp_path / "usage.py").write_text(SOURCE)
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "usage.py"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    flagged = {int(line.split(":")[1]) for line in report.splitlines() if ": error:" in line}
    assert flagged == {number for number, line in enumerate(SOURCE.split("\n"), 1) if "# wrong" in line}, report
