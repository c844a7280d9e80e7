import os

from file_support import put

from dsh.testing.model import Step

EDIT = {"file_path": "a", "old_string": "one", "new_string": "1"}


async def test_an_unread_file_is_neither_edited_nor_overwritten(boot, workspace):
    dsh = await boot()
    file = put(workspace / "a", "one\ntwo\n")
    assert (await dsh.call("edit", **EDIT)).code == "FS_NOT_OBSERVED"
    assert (await dsh.call("write", file_path="a", content="")).code == "FS_NOT_OBSERVED"
    await dsh.call("read", file_path="a", offset=2)
    await dsh.call("edit", **EDIT)
    assert file.read_text() == "1\ntwo\n"


async def test_a_file_that_changed_or_appeared_is_stale(boot, workspace):
    dsh = await boot()
    await dsh.call("read", file_path="a")
    file = put(workspace / "a", "one")
    assert (await dsh.call("write", file_path="a", content="")).code == "FS_STALE"
    await dsh.call("read", file_path="a")
    file.write_text("one, and the user's work")
    assert (await dsh.call("edit", **EDIT)).code == "FS_STALE"
    assert file.read_text() == "one, and the user's work"


async def test_a_large_file_is_judged_by_its_version(boot, workspace):
    dsh = await boot()
    file = put(workspace / "a", "one\n" + "x\n" * 400_000)
    await dsh.call("read", file_path="a", limit=1)
    file.write_text(file.read_text() + "more")
    assert (await dsh.call("edit", **EDIT)).code == "FS_STALE"
    await dsh.call("read", file_path="a", limit=1)
    assert (await dsh.call("edit", **EDIT)).code is None


async def test_what_was_read_survives_a_resume_and_a_touch(boot, workspace):
    dsh = await boot()
    file = put(workspace / "a", "one")
    await dsh.call("read", file_path="a")
    await dsh.resume()
    os.utime(file, (1, 1))
    await dsh.call("edit", **EDIT)
    assert file.read_text() == "1"


async def test_another_session_has_read_nothing(boot, workspace):
    dsh = await boot()
    put(workspace / "a", "one")
    await dsh.call("read", file_path="a")
    run = await dsh.run(Step(calls=[("edit", EDIT)]), agent=await dsh.new_agent())
    assert run.results[0].code == "FS_NOT_OBSERVED"


async def test_without_the_policy_the_tools_still_work(boot, workspace):
    file = put(workspace / "a", "one")
    dsh = await boot("- {id: read-before-edit, disabled: true}")
    await dsh.call("edit", **EDIT)
    assert file.read_text() == "1"
