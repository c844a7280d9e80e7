"""What every provider of `fs` gives. A new provider joins through the `world_patch` fixture."""

import asyncio
import os
import resource

import pytest

from dsh.world.fs import ABSENT, FS, StaleError, local


@pytest.fixture
async def fs(boot, world_patch):
    return (await boot(world_patch()))[FS]


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return (tmp_path / "root").resolve()


async def test_resolve_follows_links_even_to_nothing(fs, root):
    (root / "link").symlink_to("missing/deeper")
    assert await fs.resolve(f"{root}/./link/../a") == f"{root}/missing/a"


async def test_stat_describes_the_last_component_itself(fs, root):
    (root / "a").write_bytes(b"abc")
    (root / "link").symlink_to("a")
    assert (await fs.stat(f"{root}/a")).size == 3
    assert (await fs.stat(f"{root}/link")).kind == "link"
    assert (await fs.stat("/")).kind == "directory"
    assert await fs.stat(f"{root}/b/c") is None
    assert await fs.stat(f"{root}/a/c") is None


async def test_reads_are_bounded(fs, root):
    (root / "a").write_bytes(b"0123456789")
    assert await fs.read(f"{root}/a", 2, 3) == b"234"
    assert await fs.read(f"{root}/a", 8, 1 << 50) == b"89"
    part, whole = await fs.load(f"{root}/a", 9), await fs.load(f"{root}/a", 10)
    assert (part.data, part.whole, whole.data, whole.whole) == (b"012345678", False, b"0123456789", True)
    assert whole.stat == await fs.stat(f"{root}/a")


async def test_only_regular_files_are_read_or_written(fs, root):
    os.mkfifo(root / "pipe")
    for attempt in (fs.read(f"{root}/pipe", 0, 1), fs.write(f"{root}/pipe", b"x")):
        with pytest.raises(OSError, match="regular"):
            await attempt
    with pytest.raises(IsADirectoryError):
        await fs.load(str(root), 1)


@pytest.mark.parametrize("name", ["a\0b", "a\ud83e"])
async def test_an_impossible_name_is_an_os_error(fs, root, name):
    with pytest.raises(OSError, match="character"):
        await fs.write(f"{root}/{name}", b"")


@pytest.mark.parametrize("path", ["folder/a", "file"])
async def test_a_link_that_appears_after_resolving_is_not_followed(fs, root, path):
    (root / "real").mkdir()
    (root / "real/a").write_bytes(b"kept")
    (root / "folder").symlink_to("real")
    (root / "file").symlink_to("real/a")
    for attempt in (fs.read(f"{root}/{path}", 0, 9), fs.write(f"{root}/{path}", b"x"), fs.entries(f"{root}/folder")):
        with pytest.raises(OSError, match=r"Not a"):
            await attempt
    assert (root / "real/a").read_bytes() == b"kept"


async def test_a_new_file_gets_its_folders_and_follows_the_umask(fs, root):
    (root / "usual").touch()
    written = await fs.write(f"{root}/a/b/c", b"x", expect=ABSENT)
    await fs.write(f"{root}/private", b"x", mode=0o600)
    assert written == await fs.stat(f"{root}/a/b/c")
    assert (root / "a/b/c").stat().st_mode == (root / "usual").stat().st_mode
    assert (root / "private").stat().st_mode & 0o777 == 0o600
    assert os.listdir(root / "a/b") == ["c"]


async def test_of_writes_that_expect_one_version_only_one_succeeds(fs, root):
    version = (await fs.write(f"{root}/a", b"old")).version
    attempts = [fs.write(f"{root}/a", b"%d" % n, expect=version) for n in range(8)]
    results = await asyncio.gather(*attempts, return_exceptions=True)
    (winner,) = [n for n, result in enumerate(results) if not isinstance(result, StaleError)]
    assert (root / "a").read_bytes() == b"%d" % winner
    with pytest.raises(StaleError):
        await fs.write(f"{root}/a", b"", expect=ABSENT)


async def test_a_rewrite_keeps_mode_owner_and_attributes(fs, root):
    file = root / "go.sh"
    file.write_bytes(b"old")
    file.chmod(0o750)
    os.setxattr(file, "user.note", b"kept")
    if os.getuid() == 0:
        os.chown(file, 1234, 4321)
    before = file.stat()
    await fs.write(str(file), b"new")
    after = file.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)
    assert (file.read_bytes(), os.getxattr(file, "user.note")) == (b"new", b"kept")


@pytest.mark.parametrize("data", [b"", b"x", b"much longer"])
async def test_hard_links_stay_linked(fs, root, data):
    (root / "a").write_bytes(b"old")
    os.link(root / "a", root / "b")
    await fs.write(f"{root}/a", data)
    assert (root / "b").read_bytes() == data


async def test_a_read_only_file_is_refused(fs, root):
    (root / "a").write_bytes(b"old")
    (root / "a").chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        await fs.write(f"{root}/a", b"new")
    assert (root / "a").read_bytes() == b"old"


async def test_folders_are_made_listed_moved_and_removed(fs, root):
    await fs.make_directory(f"{root}/a/b", mode=0o700)
    await fs.make_directory(f"{root}/a/b")
    assert (root / "a/b").stat().st_mode & 0o777 == 0o700
    (root / "kept").touch()
    (root / "a/link").symlink_to(root)
    (root / "a/file").touch()
    await fs.rename(f"{root}/a", f"{root}/z")
    assert await fs.entries(f"{root}/z") == {"b": "directory", "link": "link", "file": "file"}
    await fs.remove(f"{root}/z")
    assert os.listdir(root) == ["kept"]


@pytest.mark.parametrize("linked", [False, True])
async def test_a_local_write_that_runs_out_of_room_changes_nothing(root, linked):
    (root / "a").write_bytes(b"old")
    if linked:
        os.link(root / "a", root / "b")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            await local.LocalFileSystem().write(f"{root}/a", bytes(2 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {file.name: file.read_bytes() for file in root.iterdir()} == dict.fromkeys("ab"[: 1 + linked], b"old")
