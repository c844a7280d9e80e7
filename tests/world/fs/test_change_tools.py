import os

import pytest
from file_support import put, reply

from dsh.core.ui import DiffCard
from dsh.safety.approval import APPROVAL_REQUEST, Answer

WIDER = {"sandbox_permissions": "danger-full-access", "justification": "It is needed."}


async def edited(dsh, path, old, new, **more):
    edit = {"file_path": path, "old_string": old, "new_string": new, **more}
    return (await reply(dsh, ("read", {"file_path": path}), ("edit", edit)))[1]


async def rewritten(dsh, path, content, **more):
    return (
        await reply(dsh, ("read", {"file_path": path}), ("write", {"file_path": path, "content": content, **more}))
    )[1]


async def test_an_edit_touches_only_its_match(boot, workspace):
    dsh = await boot()
    for before, old, new, after, encoding in [
        (b"red\r\ngreen\r\nblue\n", "red", "pink", b"pink\r\ngreen\r\nblue\n", None),
        (b"red\r\ngreen\r\nblue\n", "red\ngreen", "red\nnew\ngreen", b"red\r\nnew\r\ngreen\r\nblue\n", None),
        (b"red\r\ngreen\r\nblue\n", "blue", "blue\nnew", b"red\r\ngreen\r\nblue\nnew\n", None),
        (b"a\rb\r", "a\nb", "a\nc\nb", b"a\rc\rb\r", None),
        (b"a\r\nb\r\n", "a\r\n", "a\n", b"a\nb\r\n", None),
        (b"\xef\xbb\xbfid,qty\n", "id,qty", "no,count", b"\xef\xbb\xbfno,count\n", None),
        (b"# ni\xf1o\nn = 4\n", "4", "5", b"# ni\xf1o\nn = 5\n", None),
        ("# 中文\nn = 4\n".encode("gbk"), "4", "5", "# 中文\nn = 5\n".encode("gbk"), None),
        ("# 中文\n".encode("gbk"), "中文", "汉字", "# 汉字\n".encode("gbk"), "gbk"),
        ("é\r\nn = 4".encode("utf-16"), "4", "5\n日", "é\r\nn = 5\r\n日".encode("utf-16"), None),
    ]:
        file = put(workspace / "a", before)
        assert (await edited(dsh, "a", old, new, encoding=encoding)).text == "Edited a."
        assert file.read_bytes() == after


async def test_a_change_that_could_garble_a_legacy_file_is_refused(boot, workspace):
    dsh = await boot()
    for before, old, new, encoding in [
        (b"ni\xf1o 4", "4", "é", None),
        (b"ni\xf1o 4", "4", "日", "latin-1"),
        ("表".encode("shift_jis"), "\\", "/", None),
        (b"\x87\x90 4", "4", "5", "cp932"),
        (b"\xff\xfe4\x00x", "4", "5", None),
    ]:
        file = put(workspace / "a", before)
        assert (await edited(dsh, "a", old, new, encoding=encoding)).code == "FS_ENCODING"
        assert file.read_bytes() == before
    put(workspace / "a", b"ni\xf1o")
    assert (await rewritten(dsh, "a", "ni\ufffdo!")).code == "FS_ENCODING"
    await rewritten(dsh, "a", "niña", encoding="latin-1")
    assert file.read_bytes() == b"ni\xf1a"


async def test_a_miss_shows_whitespace_and_changes_nothing(boot, workspace):
    dsh = await boot()
    file = put(workspace / "a", "if x:\n\treturn 7\n\t\treturn 7\nvalue = compute(a, b)\n")
    assert (await edited(dsh, "a", "    return 7", "x")).text.endswith("2: →return·7\n…\n3: →→return·7")
    assert (await edited(dsh, "a", "value = compute(a, c)", "x")).text.endswith("4: value·=·compute(a,·b)")
    assert "more than once (lines 2, 3)" in (await edited(dsh, "a", "return 7", "x")).text
    assert (await edited(dsh, "a", "", "x")).code == "INVALID_ARGUMENTS"
    assert file.read_text().count("return 7") == 2
    assert (await edited(dsh, "a", "7", "8", replace_all=True)).text == "Replaced 2 matches in a."


async def test_a_change_is_shown_as_a_diff(boot):
    dsh = await boot()
    created = await dsh.call("write", file_path="new/a", content="1\n2\n3\n4\n5\n6\n")
    assert created.card == DiffCard("new/a", "@@ -0,0 +1,6 @@\n+1\n+2\n+3\n+4\n+5\n+6\n")
    changed = await dsh.call("edit", file_path="new/a", old_string="5", new_string="five")
    assert changed.card == DiffCard("new/a", "@@ -2,5 +2,5 @@\n 2\n 3\n 4\n-5\n+five\n 6\n")


async def test_a_file_keeps_its_identity_and_conventions(boot, workspace):
    dsh = await boot()
    file = put(workspace / "go.sh", b"\xef\xbb\xbfa\r\n")
    file.chmod(0o750)
    (workspace / "run").symlink_to("go.sh")
    await edited(dsh, "run", "a", "b")
    os.link(file, workspace / "twin")
    await rewritten(dsh, "run", "b\nc\n")
    assert (workspace / "run").is_symlink()
    assert (file.stat().st_mode & 0o777, (workspace / "twin").read_bytes()) == (0o750, b"\xef\xbb\xbfb\r\nc\r\n")
    file.chmod(0o444)
    assert (await edited(dsh, "run", "b", "x")).text == "Error: go.sh: The file is read-only."


async def test_a_lone_surrogate_never_empties_a_file(boot, workspace):
    dsh = await boot()
    file = put(workspace / "a", "kept")
    await dsh.call("read", file_path="a")
    (answer,) = await reply(dsh, ("write", r'{"file_path": "a", "content": "k\ud83e"}'))
    assert file.read_text() == ("kept" if answer.code else "k\ufffd")
    assert (await dsh.call("read", file_path="a")).code is None


async def test_a_masked_key_is_not_written_over_the_real_one(boot, workspace, dsh_env):
    dsh = await boot()
    file = put(workspace / ".env", f"KEY={dsh_env['DEEPSEEK_API_KEY']}\n")
    seen = (await dsh.call("read", file_path=".env")).text.removeprefix("1: ")
    assert dsh_env["DEEPSEEK_API_KEY"] not in seen
    assert (await dsh.call("write", file_path=".env", content=f"{seen}\nMORE=1\n")).code == "DENIED"
    assert file.read_text() == f"KEY={dsh_env['DEEPSEEK_API_KEY']}\n"


async def test_two_edits_in_one_reply_both_count(boot, workspace):
    dsh = await boot()
    file = put(workspace / "m.txt", "north south")
    await reply(
        dsh,
        ("read", {"file_path": "m.txt"}),
        ("edit", {"file_path": "m.txt", "old_string": "north", "new_string": "N"}),
        ("edit", {"file_path": "./m.txt", "old_string": "south", "new_string": "S"}),
    )
    assert file.read_text() == "N S"


async def test_links_do_not_carry_a_write_outside(boot, workspace):
    dsh = await boot()
    other, sibling = workspace.with_name("other"), workspace.with_name(workspace.name + "2")
    other.mkdir()
    (workspace / "out").symlink_to("../other")
    (workspace / "dangling").symlink_to("../other/made")
    (workspace / "in").symlink_to("real")
    for path in ("out/new/a.txt", "dangling", f"../{sibling.name}/a", "missing/../../other/a"):
        assert (await dsh.call("write", file_path=path, content="x")).code == "SANDBOX_DENIED"
    assert not os.listdir(other)
    assert not sibling.exists()
    await dsh.call("write", file_path="in/a", content="x")
    assert (workspace / "real/a").read_text() == "x"


@pytest.mark.parametrize(
    ("outcome", "meanwhile", "code", "left"),
    [
        ("allowed-once", None, None, "new\n"),
        ("rejected", None, "DENIED", "old\n"),
        ("allowed-once", "x", "FS_STALE", "x"),
    ],
)
async def test_a_write_outside_asks_with_its_diff(boot, workspace, outcome, meanwhile, code, left):
    dsh = await boot()
    file, cards = put(workspace / "../outside", "old\n"), []

    async def answer(asking, next):
        cards.append(asking.question.card)
        if meanwhile:
            file.write_text(meanwhile)
        return Answer(outcome)

    dsh.ctx.on(APPROVAL_REQUEST, answer)
    assert (await edited(dsh, "../outside", "old", "new", **WIDER)).code == code
    assert cards == [DiffCard(str(file), "@@ -1,1 +1,1 @@\n-old\n+new\n")]
    assert file.read_text() == left
