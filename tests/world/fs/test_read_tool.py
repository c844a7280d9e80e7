import base64
import io
import os

import pytest
from file_support import put
from PIL import Image


async def test_lines_are_numbered_and_paged(boot, workspace):
    dsh = await boot()
    put(workspace / "a.txt", "".join(f"row {n}\n" for n in range(1, 2501)))
    first = await dsh.call("read", file_path="a.txt")
    assert first.text.startswith("1: row 1\n2: row 2\n")
    assert first.text.endswith("2000: row 2000\n[Lines 1-2000 of 2500. Continue with offset=2001.]")
    assert (await dsh.call("read", file_path="a.txt", offset=2500)).text == "2500: row 2500"
    assert "the last line is 2500" in (await dsh.call("read", file_path="a.txt", offset=2501)).text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
async def test_a_file_reads_the_same_however_it_was_saved(boot, workspace, encoding):
    dsh = await boot()
    for ending in ("\n", "\r\n", "\r"):
        put(workspace / "a.csv", f"id,qty{ending}{ending}日本,2".encode(encoding))
        assert (await dsh.call("read", file_path="a.csv")).text == "1: id,qty\n2: \n3: 日本,2"


async def test_a_legacy_encoding_is_pointed_out_and_can_be_named(boot, workspace):
    dsh = await boot()
    put(workspace / "a", b"# ni\xf1o\n")
    assert "1: # ni\ufffdo\n[\ufffd marks bytes that are not utf-8" in (await dsh.call("read", file_path="a")).text
    assert (await dsh.call("read", file_path="a", encoding="cp1252")).text == "1: # niño"
    for name in ("nonsense", "zlib"):
        assert (await dsh.call("read", file_path="a", encoding=name)).code == "FS_ENCODING"


async def test_unicode_line_separators_survive_a_resume(boot, workspace):
    dsh = await boot()
    put(workspace / "a", "x\u2028y\u0085z")
    await dsh.call("read", file_path="a")
    await dsh.resume()
    await dsh.call("read", file_path="a")
    assert dsh.model.exchanges[-1].results == ["1: x\u2028y\u0085z"] * 2


async def test_long_lines_and_pages_are_capped(boot, workspace):
    dsh = await boot()
    put(workspace / "one", "é" * 1_500_000 + "\nnext\n")
    text = (await dsh.call("read", file_path="one")).text
    assert text.startswith("1: " + "é" * 2000 + "… [cut]\n2: next\n[Long lines were cut.")
    assert 20_000 < len((await dsh.call("read", file_path="one", limit=1)).text.encode()) < 50_000
    put(workspace / "wide", ("日" * 1000 + "\n") * 1000)
    text = (await dsh.call("read", file_path="wide")).text
    assert len(text.encode()) < 50_000
    assert text.endswith("of a 3.0 MB file. Continue with offset=16.]")
    assert (await dsh.call("read", file_path="wide", offset=1000)).text == "1000: " + "日" * 1000


async def test_sparse_binary_and_special_files_take_one_line(boot, workspace):
    dsh = await boot()
    os.truncate(put(workspace / "sparse", ""), 4 << 30)
    os.truncate(put(workspace / "tail", "text\n" * 1700), 4 << 30)
    os.mkfifo(workspace / "pipe")
    assert (await dsh.call("read", file_path="sparse")).text.startswith("sparse is a binary file of 4.3 GB.")
    assert "of a 4.3 GB file" in (await dsh.call("read", file_path="tail")).text
    assert (await dsh.call("read", file_path="pipe")).text == "Error: pipe: Not a regular file."


async def test_folders_empty_files_and_bad_paths(boot, workspace):
    dsh = await boot()
    put(workspace / "d/sub/empty", "")
    put(workspace / "d/new\nline", "")
    (workspace / "loop").symlink_to("loop")
    assert (await dsh.call("read", file_path="d")).text == "1: new\\nline\n2: sub/"
    assert (await dsh.call("read", file_path="d/sub/empty")).text == "[The file is empty.]"
    assert (await dsh.call("read", file_path="nothing")).code == "FS_NOT_FOUND"
    for path in ("loop", "d/sub/empty/below", "a\0b", "x" * 300):
        assert (await dsh.call("read", file_path=path)).code == "FS_FAILED"


async def test_secrets_are_closed_also_through_links(boot, workspace, user_home):
    dsh = await boot()
    key = put(user_home / ".ssh/id", "canary-4417")
    (workspace / "link").symlink_to(key)
    (workspace / "folder").symlink_to(key.parent)
    for path in (
        "~/.ssh/id",
        "link",
        "folder/id",
        "folder",
        "~/.//.ssh/id",
        "~/x/../.ssh/id",
        "/proc/self/environ",
        f"/proc/self/root{key}",
    ):
        assert (await dsh.call("read", file_path=path)).code == "SECRET", path
    assert ".ssh" not in (await dsh.call("read", file_path="~")).text


async def test_an_image_reaches_the_model_shrunk(boot, workspace):
    dsh = await boot()
    Image.new("RGB", (12000, 2), "red").save(workspace / "strip.png")
    answer = await dsh.call("read", file_path="strip.png")
    assert answer.text == "strip.png: an image of 12000x2 pixels, shown at 1568x1."
    (sent,) = [image for message in dsh.model.exchanges[-1].history for image in message.images]
    assert Image.open(io.BytesIO(base64.b64decode(sent))).size == (1568, 1)
    put(workspace / "broken.png", (workspace / "strip.png").read_bytes()[:60])
    assert (await dsh.call("read", file_path="broken.png")).code == "BAD_IMAGE"
