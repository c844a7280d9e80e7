import os
import re

import pytest
from file_support import put, reply

from dsh.core.session.events import NOTICE
from dsh.testing.model import Step


async def notices(dsh):
    return [notice.text for notice in (await dsh.agent()).session.all(NOTICE)]


async def sent(dsh, agent=None):
    await dsh.run(Step(text="Done."), agent=agent)
    return "\n".join(message.text for message in dsh.model.exchanges[-1].history)


async def test_files_load_from_the_home_then_from_the_root_down(boot, workspace, home):
    dsh = await boot()
    put(home / "AGENTS.md", "rule-home")
    put(workspace / "../AGENTS.md", "rule-above")
    put(workspace / ".git/HEAD", "")
    put(workspace / "AGENTS.md", "\ufeffrule-root\r\nrule-second\r\n")
    put(workspace / "CLAUDE.md", "rule-root\nrule-second")
    put(workspace / "CLAUDE.local.md", "rule-local".encode("utf-16"))
    put(workspace / "sub/CLAUDE.md", "rule-sub {{kept}}")
    put(workspace / "other/AGENTS.md", "rule-other")
    text = await sent(dsh, await dsh.new_agent(workspace / "sub"))
    assert re.findall(r"rule-(\w+)", text) == ["home", "root", "second", "local", "sub"]
    assert '">\nrule-root\nrule-second\n</file>' in text
    assert "{{kept}}" in text


async def test_they_are_sent_again_only_when_changed_and_only_between_turns(boot, workspace):
    dsh = await boot()
    put(workspace / "AGENTS.md", "rule-one")
    await reply(dsh, ("read", {"file_path": "AGENTS.md"}), ("write", {"file_path": "AGENTS.md", "content": "rule-two"}))
    assert "rule-two" not in "".join(message.text for message in dsh.model.exchanges[-1].history)
    await sent(dsh)
    await dsh.resume()
    assert re.findall(r"rule-(\w+)", await sent(dsh)) == ["one", "two"]


@pytest.mark.parametrize("target", ["~/.ssh/key.md", "../outside.md", ".env", ".git/config"])
async def test_a_link_to_a_secret_is_not_loaded(boot, workspace, user_home, target):
    dsh = await boot()
    secret = put(workspace / target.replace("~", str(user_home)), "canary-4417")
    (workspace / "AGENTS.md").symlink_to(secret)
    await sent(dsh)
    assert "canary" not in await sent(dsh)
    assert len([notice for notice in await notices(dsh) if "AGENTS.md was not loaded" in notice]) == 1


async def test_the_home_file_may_link_anywhere_but_to_a_secret(boot, user_home, home):
    dsh = await boot()
    link = home / "AGENTS.md"
    link.symlink_to(put(user_home / ".ssh/id", "canary-4417"))
    assert "canary" not in await sent(dsh)
    link.unlink()
    link.symlink_to(put(user_home / "dotfiles/agents.md", "rule-mine"))
    assert "rule-mine" in await sent(dsh)


async def test_a_link_to_a_sibling_loads_once_and_a_fifo_does_not_hang(boot, workspace):
    dsh = await boot()
    put(workspace / "CLAUDE.md", "rule-shared")
    (workspace / "AGENTS.md").symlink_to("CLAUDE.md")
    os.mkfifo(workspace / "AGENTS.local.md")
    assert (await sent(dsh)).count("rule-shared") == 1
    assert any("Not a regular file" in notice for notice in await notices(dsh))


async def test_a_huge_file_is_cut_and_leaves_room_for_the_rest(boot, workspace):
    dsh = await boot()
    put(workspace / "AGENTS.md", "日本語\n" * 100_000)
    put(workspace / "AGENTS.local.md", "rule-small")
    text = await sent(dsh)
    assert 60_000 < len(text.encode()) < 68_000
    assert "[Cut here." in text
    assert "rule-small" in text
    assert any("Only the start of" in notice for notice in await notices(dsh))
