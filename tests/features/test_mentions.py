import pytest
from file_support import put
from PIL import Image

from dsh.features.compaction import COMPACTION
from dsh.features.mentions import MENTIONS
from dsh.features.mentions.syntax import mentions
from dsh.testing.model import Step

DONE = Step(text="Done.")


def sent(dsh):
    return "\n".join(message.text for message in dsh.model.exchanges[-1].history)


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("see @a.py, (@b/c.py:3-5).", [("a.py", None, None), ("b/c.py", 3, 5)]),
        ('@"my file.txt"#L2 and @my\\ other', [("my file.txt", 2, 2), ("my other", None, None)]),
        ("看@文档.md\u3002好", [("文档.md", None, None)]),
        ("me@a.py `@a.py` ```\n@a.py\n``` @cache\ndef f(): @", []),
    ],
)
def test_what_counts_as_a_mention(prompt, expected):
    assert [(each.paths[0], each.first, each.last) for each in mentions(prompt)] == expected


async def test_files_ranges_folders_and_images_are_attached_and_count_as_read(boot, workspace):
    put(workspace / "a b.txt", "one\ntwo\nthree\n")
    put(workspace / "sub/inner.txt", "")
    Image.new("RGB", (4, 4)).save(workspace / "shot.png")
    dsh = await boot()
    edit = Step(calls=[("edit", {"file_path": "a b.txt", "old_string": "two", "new_string": "2"})])
    run = await dsh.run(edit, DONE, prompt='@"a b.txt":2 @sub @shot.png @someone @sub/gone.py')
    assert "2: two" in sent(dsh)
    assert "three" not in sent(dsh)
    assert "inner.txt" in sent(dsh)
    assert any(message.images for message in run.requests[0].history)
    assert (workspace / "a b.txt").read_text() == "one\n2\nthree\n"
    assert run.notices == ["@sub/gone.py was not attached: it does not exist.", "Attached a b.txt:2-2, sub, shot.png."]


async def test_secrets_rules_and_limits_hold(boot, workspace, user_home):
    for path in (user_home / ".ssh/id_rsa", workspace / "a.pem", workspace / "b.key"):
        put(path, "dummy-key")
    many = [f"@{put(workspace / f'{number}.txt', 'plain').name}" for number in range(25)]
    dsh = await boot(settings="permissions: {deny: ['read(*.pem)'], ask: ['read(*.key)']}")
    run = await dsh.run(DONE, prompt=" ".join(["@~/.ssh/id_rsa @a.pem @b.key", *many]))
    assert "dummy-key" not in sent(dsh)
    assert sent(dsh).count("1: plain") == 20
    assert sum("not attached" in notice for notice in run.notices) == 4


async def test_nothing_is_attached_where_reading_is_denied(boot, workspace):
    put(workspace / "a.txt", "dummy-key")
    dsh = await boot(settings="permissions: {deny: [read]}")
    assert "rule read forbids" in (await dsh.run(DONE, prompt="@a.txt")).notices[0]
    assert "dummy-key" not in sent(dsh)


async def test_completion_offers_the_folder_and_then_the_whole_tree(boot, workspace):
    for name in ("main.py", "src/deep/Main file.py", "src/domain.py", "main.pem"):
        put(workspace / name, "x")
    dsh = await boot(settings="permissions: {deny: ['read(*.pem)']}")
    agent = await dsh.agent()
    assert await dsh[MENTIONS].complete(agent, "main") == ["main.py", '"src/deep/Main file.py"', "src/domain.py"]
    assert await dsh[MENTIONS].complete(agent, "src/") == ["src/deep/", "src/domain.py"]


async def test_nested_instructions_load_once_and_outlast_resume_and_compaction(boot, workspace):
    for folder in ("a", "a/b", "other", "node_modules/x"):
        put(workspace / folder / "AGENTS.md", f"rule-of-{folder}.")
        put(workspace / folder / "file.txt", "text\n" * 500)
    dsh = await boot()
    await dsh.run(DONE, prompt="@a/file.txt")
    assert (sent(dsh).count("rule-of-"), sent(dsh).count("rule-of-a.")) == (1, 1)
    for path in ("a/b/file.txt", "a/b/file.txt", "node_modules/x/file.txt"):
        await dsh.call("read", file_path=path)
    agent = await dsh.resume()
    await dsh.run(DONE)
    assert sent(dsh).count("rule-of-") == 2
    assert (await dsh[COMPACTION].compact(agent)).summarised
    await dsh.resume()
    await dsh.run(DONE)
    assert (sent(dsh).count("rule-of-a."), sent(dsh).count("rule-of-a/b.")) == (1, 1)
