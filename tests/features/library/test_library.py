import asyncio
import io
import json
import shutil
from html.parser import HTMLParser

import pytest
from file_support import put
from PIL import Image

from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.session import SESSIONS, SessionError
from dsh.features.library import LIBRARY
from dsh.safety.credentials import CREDENTIALS
from dsh.testing.model import Step


async def stored(dsh, prompt, *steps, parent=None):
    """The id of a closed session of one turn."""
    agent = await dsh[AGENTS].create(dsh[SESSIONS].create(str(dsh.workspace), parent=parent))
    agent.followup(f"{prompt} {dsh.script(*steps or [Step(text='Done.')])}")
    await agent.idle()
    await agent.dispose()
    return agent.id


async def listed(dsh, **options):
    return [entry.id for entry in await dsh[LIBRARY].listing(**options)]


async def found(dsh, query):
    return {hit.session.id for hit in await dsh[LIBRARY].search(query)}


def log_of(home, session_id):
    return home / "sessions" / f"{session_id}.jsonl"


async def test_a_listing_has_titles_and_hides_subagents(boot, workspace, model):
    dsh = await boot()
    first = await stored(dsh, "\n Fix the\n\x1b[31mparser " + "word " * 50)
    child = await stored(dsh, "Look around", parent=dsh[SESSIONS].read(first))
    requests = len(model.exchanges)
    [entry] = await dsh[LIBRARY].listing()
    assert (entry.id, entry.workspace, entry.turns, entry.state) == (first, str(workspace), 1, "ok")
    assert (entry.title[:19], entry.title[-1], len(entry.title) <= 100) == ("Fix the parser word", "…", True)
    assert (await dsh[LIBRARY].find(child[:10])).parent == first
    assert set(await listed(dsh, subagents=True)) == {first, child}
    assert await listed(dsh, workspace="/elsewhere") == []
    assert len(model.exchanges) == requests


async def test_labels_work_on_a_session_that_is_open_elsewhere_and_outlive_the_index(boot, home):
    dsh, other = await boot(), await boot()
    agent = await other.agent()
    hidden, latest = await stored(dsh, "old"), await stored(dsh, "new")
    await asyncio.gather(
        other[COMMANDS].run(agent, "/rename 发布 plan"),
        dsh[LIBRARY].label(agent.id, pinned=True),
        dsh[LIBRARY].label(hidden, archived=True),
    )
    shutil.rmtree(home / "cache")
    assert await listed(dsh) == [agent.id, latest]
    assert await listed(dsh, archived=True) == [hidden]
    assert (await dsh[LIBRARY].find(agent.id)).title == "发布 plan"
    assert await found(dsh, "发布") == {agent.id}


async def test_unreadable_labels_hide_no_session_and_are_not_overwritten(boot, home):
    dsh = await boot()
    session_id = await stored(dsh, "one")
    labels = put(home / "session-labels.json", '{"a": {"title": "kept"},}')
    assert await listed(dsh) == [session_id]
    with pytest.raises(SessionError, match="Mend the file"):
        await dsh[LIBRARY].label(session_id, pinned=True)
    assert "kept" in labels.read_text()


async def test_search_finds_parts_of_words_in_any_script_wherever_they_were_said(boot, workspace):
    put(workspace / "AGENTS.md", "boilerplate")
    put(workspace / "notes.txt", "Überraschung in a result")
    dsh = await boot()
    chinese = await stored(dsh, "请修复数据库连接的问题", Step(text="The pool was exhausted."))
    calls = [("read", {"file_path": "notes.txt"}), ("grep", '{"pattern": "\\u65e5\\u672c\\u8a9e"}')]
    english = await stored(dsh, 'Go and fix the "pool" (100%)', Step(calls=calls), Step(text="Done."))
    for query, expected in {
        "数据库": {chinese},
        "连接": {chinese},
        "库": {chinese},
        "POO": {chinese, english},
        "exhausted 修复": {chinese},
        '"pool was"': {chinese},
        '"was pool"': set(),
        "überrasch": {english},
        "日本語": {english},
        "go": {english},
        "(100%)": {english},
        'NEAR(a* OR "': set(),
        "boilerplate": set(),
        " ": set(),
    }.items():
        assert await found(dsh, query) == expected, query
    [hit] = await dsh[LIBRARY].search("EXHAUST")
    assert hit.snippet == ("The pool was ", "exhaust", "ed.")
    assert next(dsh[SESSIONS].read(chinese).events(hit.seq)).type == "assistant/message"


async def test_a_rare_short_word_is_found_behind_hundreds_of_sessions(boot, home):
    dsh = await boot()
    rare, plain = await stored(dsh, "wish", Step(text="Qz at first, and at the end 龘")), await stored(dsh, "wish")
    for number in range(250):
        shutil.copyfile(log_of(home, plain), log_of(home, f"copy-{number}"))
    assert [await found(dsh, word) for word in ("龘", "QZ", "齉")] == [{rare}, {rare}, set()]
    assert len(set(await listed(dsh))) == 252


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: b"junk" * 999, lambda data: data[:5000]])
async def test_search_follows_a_growing_log_and_survives_a_damaged_index(boot, home, damage):
    dsh = await boot()
    session_id = (await dsh.run(Step(text="aardvark"))).agent.id
    assert await found(dsh, "zebra") == set()
    await dsh.run(Step(text="zebra"))
    assert await found(dsh, "zebra aardvark") == {session_id}
    [index] = home.glob("cache/*.sqlite")
    assert index.stat().st_mode & 0o777 == 0o600
    index.write_bytes(damage(index.read_bytes()))
    assert await found(dsh, "zebra aardvark") == {session_id}


async def test_a_log_without_its_header_is_listed_as_damaged_and_repaired_on_a_copy(boot, home, workspace):
    dsh = await boot()
    ids = [await stored(dsh, f"wish {number}") for number in range(3)]
    path = log_of(home, ids[1])
    path.write_bytes(damaged := path.read_bytes().partition(b"\n")[2])
    dsh = await boot()
    assert {entry.id: entry.state for entry in await dsh[LIBRARY].listing()} == dict(
        zip(ids, ["ok", "damaged", "ok"], strict=True)
    )
    assert await found(dsh, "wish") == {ids[0], ids[2]}
    with pytest.raises(SessionError, match=f"dsh sessions repair {ids[1]}"):
        dsh[SESSIONS].resume(ids[1])

    assert "Lines lost: 0" in (await dsh[LIBRARY].repair(ids[1]))[0]
    assert path.read_bytes() == damaged
    assert await dsh[LIBRARY].repair(ids[1]) == []
    assert await found(dsh, "wish") == set(ids)
    assert (await dsh.resume(ids[1])).session.cwd == str(workspace)
    assert b"wish 1" in (await dsh.run(Step(text="Back."))).requests[0].raw


async def test_damage_in_the_middle_is_flagged_exported_and_repaired(boot, home):
    dsh = await boot()
    session_id = await stored(dsh, "wish", Step(text="granted"))
    lines = log_of(home, session_id).read_bytes().split(b"\n")
    log_of(home, session_id).write_bytes(b"\n".join([*lines[:3], b"\xff junk", *lines[3:]]))
    assert (await dsh[LIBRARY].find(session_id)).state == "damaged"
    assert "damaged at line 4" in await dsh[LIBRARY].export(session_id, "markdown")
    assert await found(dsh, "granted") == set()
    await dsh[LIBRARY].repair(session_id)
    assert await found(dsh, "granted") == {session_id}


async def test_a_log_from_a_newer_version_is_listed_and_left_alone(boot, home):
    dsh = await boot()
    ours = await stored(dsh, "wish")
    path = put(log_of(home, "future"), content := b'{"version":99}\nwhatever\n')
    assert {entry.id: entry.state for entry in await dsh[LIBRARY].listing()} == {ours: "ok", "future": "newer"}
    library = dsh[LIBRARY]
    for action in (library.repair, library.delete, library.fork, lambda name: library.export(name, "html")):
        with pytest.raises(SessionError, match="newer dsh"):
            await action("future")
    assert [(file, file.read_bytes()) for file in path.parent.glob("future*")] == [(path, content)]


async def test_deleting_is_refused_while_open_and_then_leaves_nothing(boot, home):
    dsh = await boot()
    agent = (await dsh.run(Step(text="a confidence"))).agent
    agent.session.attach(b"picture")
    fork = await dsh[LIBRARY].fork(agent.id, through=0)
    await stored(dsh, "a confidence", parent=agent.session)
    await dsh[LIBRARY].label(agent.id, title="a confidence")
    assert await found(dsh, "confidence") == {agent.id}
    with pytest.raises(SessionError, match="is open"):
        await dsh[LIBRARY].delete(agent.id)
    await agent.dispose()
    with log_of(home, agent.id).open("ab") as file:
        file.write(b"junk\n")
    await dsh[LIBRARY].repair(agent.id)

    await dsh[LIBRARY].delete(agent.id)
    assert await listed(dsh, subagents=True) == [fork]
    assert list(home.glob(f"sessions/{agent.id}*")) == []
    assert [path for path in home.rglob("*") if path.is_file() and b"a confidence" in path.read_bytes()] == []


class Tags(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.seen = []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.seen.append((tag, dict(attrs)))


async def test_exports_show_the_work_keep_text_as_text_and_mask_keys_learnt_later(boot, workspace):
    key, markup = "sk-later_learnt_0123456789", "<script>alert(1)</script>"
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    put(workspace / "p.png", picture.getvalue())
    dsh = await boot()
    calls = [("write", {"file_path": "a.md", "content": f"```\n{markup}\n"}), ("read", {"file_path": "p.png"})]
    reply = f"**Done** {markup} ![x](https://example.invalid/x.png) [y](javascript:alert(1))\n```python\n{key}\n```"
    session_id = await stored(dsh, f"{markup} {key}", Step(reasoning="Hmm.", calls=calls), Step(text=reply))
    await dsh[CREDENTIALS].store("OTHER_API_KEY", key)

    html, markdown = [await dsh[LIBRARY].export(session_id, format) for format in ("html", "markdown")]
    tags = Tags(html).seen
    assert "script" not in dict(tags)
    assert all(attrs["src"].startswith("data:image/") for tag, attrs in tags if tag == "img")
    assert [attrs["href"] for tag, attrs in tags if tag == "a"] == ["https://example.invalid/x.png"]
    assert "<strong>Done</strong>" in html
    assert "Hmm." in html
    assert f"**write** `a.md`\n\n````diff\n@@ -0,0 +1,2 @@\n+```\n+{markup}\n````" in markdown
    assert "0123456789" not in html + markdown + repr(await dsh[LIBRARY].search("alert"))


async def test_the_command_line(boot, cli, workspace):
    session_id = await stored(await boot(), "Mend the 数据库 pool", Step(text="It is mended."))
    prefix = session_id[:6]

    def sessions(*arguments, status=0):
        done = cli("sessions", *arguments)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    assert "Mend the 数据库 pool" in sessions()
    assert "    It is mended." in sessions("search", "is mended", "数据")
    assert "## Agent\n\nIt is mended." in sessions("show", prefix)
    sessions("rename", prefix, "Pool", "work")
    fork = sessions("fork", prefix).strip()
    sessions("archive", fork)
    [entry] = json.loads(sessions("list", "--archived", "--here", "--json"))
    assert (entry["id"], entry["forkedFrom"], entry["title"]) == (fork, session_id, "Pool work (fork)")
    sessions("export", prefix, "-o", "out.html")
    assert "<title>Pool work</title>" in (workspace / "out.html").read_text()
    assert "File exists" in sessions("export", prefix, "-o", "out.html", status=2)
    assert "Nothing is wrong" in sessions("repair", prefix)
    assert "add --yes" in sessions("delete", prefix, status=2)
    sessions("delete", session_id)
    assert "there is no session" in sessions("show", prefix, status=2)
