import pytest

from cordis import CordisError, Key
from cordis.loader import Document, Loader, read_rows

ROWS = b"""
- {id: one, name: ./a.py, config: 1}
- {id: group, group: true, config: [{id: two, name: ./a.py, config: 2}]}
- {id: other, name: ./b.py}
"""
PLUGIN = """
from cordis import Key
%s
def apply(ctx, config):
    ctx.get(Key("log")).append(f"{ctx.fiber.name} {config} {%s}")
"""


@pytest.fixture
async def edit(root, tmp_path):
    """Writes files, reloads, and gives what started."""
    log, loader = [], Loader(root, {})
    root.provide(Key("log"), log)
    document = Document(tmp_path / "cordis.yml", ROWS)

    async def edit(**files):
        log.clear()
        for name, text in files.items():
            path = tmp_path / f"{name.replace('__', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        await loader.reload(read_rows(document.value, document.at()))
        return log

    a = PLUGIN % ("from . import helper", "helper.WORD")
    await edit(a=a, b=PLUGIN % ("", 0), helper="from .deep.words import WORD", deep__words="WORD = 'v1'")
    edit.log, edit.loader = log, loader
    return edit


async def test_only_plugins_whose_source_or_imports_changed_reload(edit):
    assert await edit() == []
    assert await edit(b=PLUGIN % ("", 1)) == ["other None 1"]
    assert await edit(deep__words="WORD = 'v2'") == ["one 1 v2", "two 2 v2"]


async def test_two_edits_of_one_length_in_one_second_both_load(edit):
    for word in ("v3", "v4"):
        assert await edit(deep__words=f"WORD = '{word}'") == [f"one 1 {word}", f"two 2 {word}"]


async def test_code_that_does_not_import_disturbs_nothing_and_a_fix_loads(edit):
    with pytest.raises(CordisError, match=r"row 'one' .* failed: SyntaxError: .*words.py, line 1"):
        await edit(deep__words="WORD = (", b=PLUGIN % ("", 1))
    assert (edit.log, [mount.problem for mount in edit.loader.mounts.values()]) == ([], [None] * 3)
    assert await edit(deep__words="WORD = 'v5'") == ["one 1 v5", "two 2 v5", "other None 1"]


async def test_code_whose_body_raises_gives_way_to_the_old_code(edit):
    with pytest.raises(CordisError, match="ZeroDivisionError"):
        await edit(b=PLUGIN % ("", "1 / 0"))
    assert (edit.log, edit.loader.mounts["other"].problem) == (["other None 0"], None)
    assert await edit(b=PLUGIN % ("", 2)) == ["other None 2"]
