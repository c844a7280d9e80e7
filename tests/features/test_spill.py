import re
import shutil
from pathlib import Path

from dsh.core.session.events import NOTICE
from dsh.core.tools import TOOLS, tool
from dsh.safety.sandbox import SANDBOX


async def result_of(dsh, text, **options):
    @tool(**options)
    def flood() -> str:
        """Say a lot."""
        return text

    effect = dsh.ctx[TOOLS].register(dsh.ctx, flood)
    answer = await dsh.call("flood")
    effect.undo()
    return answer.text


async def test_a_large_result_is_saved_masked_and_can_be_read(boot, dsh_env):
    dsh = await boot()
    text = "FIRST\n" + "日本語\n" * 10_000 + f"middle {dsh_env['DEEPSEEK_API_KEY']}\n" + "日本語\n" * 10_000 + "LAST"
    shown = await result_of(dsh, text)
    head, omitted, path, tail = re.split(r"\n\[(\d+) bytes omitted\. The whole result is in (\S+); .*\]\n", shown)
    saved = Path(path).read_text()
    assert 49_000 < len(shown.encode()) <= 50_000
    assert (head[:5], tail[-4:]) == ("FIRST", "LAST")
    assert len((head + tail).encode()) + int(omitted) == len(saved.encode())
    assert dsh_env["DEEPSEEK_API_KEY"] not in saved
    assert Path(path).stat().st_mode & 0o777 == 0o600
    assert (await dsh.call("read", file_path=path, offset=10_002)).text.startswith("10002: middle ")
    assert "\n10002: middle " in (await dsh.call("grep", pattern="middle", path=path)).text
    assert "10002:middle" in (await dsh.call("bash", command=f"grep -n middle {path}")).text


async def test_results_within_the_cap_and_tools_that_opt_out_are_left_alone(boot):
    dsh = await boot()
    assert await result_of(dsh, "x" * 50_000) == "x" * 50_000
    assert await result_of(dsh, "x" * 60_000, spill=False) == "x" * 60_000


async def test_the_result_stands_if_it_cannot_be_saved(boot):
    dsh = await boot()
    temp = Path((await dsh.ctx[SANDBOX].policy(await dsh.agent())).temp)
    shutil.rmtree(temp)
    temp.touch()
    assert await result_of(dsh, "x" * 60_000) == "x" * 60_000
    assert "could not be moved to a file" in (await dsh.agent()).session.last(NOTICE).text
