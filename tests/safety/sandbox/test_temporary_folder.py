import os
import shutil
import time
from pathlib import Path

import pytest

from dsh.core.session import SESSIONS
from dsh.safety.sandbox import SANDBOX


@pytest.fixture
def base(tmp_path, dsh_env):
    dsh_env["TMPDIR"] = str(tmp_path / "tmp")
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


async def test_it_is_there_after_a_resume_and_a_fork(boot, base):
    dsh = await boot()
    await dsh.call("bash", command='echo kept > "$TMPDIR/note"')
    first = await dsh.resume()
    assert (await dsh.call("bash", command='cat "$TMPDIR/note"')).text == "kept"
    await first.dispose()
    dsh[SESSIONS].close(fork := dsh[SESSIONS].fork(first.id))
    await dsh.resume(fork.id)
    assert (await dsh.call("bash", command='cat "$TMPDIR/note"')).text == "kept"


async def test_a_link_in_its_place_is_not_used(boot, base, user_home):
    dsh = await boot()
    temp = Path((await dsh[SANDBOX].policy(await dsh.agent())).temp)
    (temp / "note").touch()
    agent = await dsh.resume()
    shutil.rmtree(temp)
    temp.symlink_to(user_home)
    assert (await dsh[SANDBOX].policy(agent)).temp not in (str(temp), str(user_home))


async def test_old_folders_are_removed(boot, base):
    days = {f"dsh-{number:016x}": 2 + number / 100 for number in range(60)} | {f"dsh-{'f' * 16}": 8, "other": 99}
    for name, age in days.items():
        (base / name / "inside").mkdir(parents=True)
        os.utime(base / name, (0, time.time() - age * 86_400))
    dsh = await boot()
    temp = Path((await dsh[SANDBOX].policy(await dsh.agent())).temp)
    (temp / "note").touch()
    await boot.stop()
    assert {path.name for path in base.iterdir()} == {temp.name, "other", *list(days)[:49]}
