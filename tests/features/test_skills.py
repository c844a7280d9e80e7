import pytest
from file_support import put

from dsh.core.commands import COMMANDS
from dsh.features.compaction import COMPACTION
from dsh.features.skills import SKILLS
from dsh.testing.model import Step

DONE = Step(text="Done.")


def skill(folder, fields="description: Tidies imports", body="tidy-body"):
    return put(folder / "SKILL.md", f"---\n{fields}\n---\n{body}\n")


def sent(dsh):
    return "\n".join(message.text for message in dsh.model.exchanges[-1].history)


def tools(dsh):
    return [tool["name"] for tool in dsh.model.exchanges[-1].body["tools"]]


async def test_a_skill_is_listed_from_the_next_turn_and_loaded_on_demand(boot, workspace):
    dsh = await boot()
    await dsh.run(DONE)
    assert "skill" not in tools(dsh)
    skill(workspace / ".claude/skills/tidy", "description: Tidy: imports {{slot}}")
    run = await dsh.run(DONE)
    assert "skill" in tools(dsh)
    assert "- tidy: Tidy: imports {{slot}}" in sent(dsh)
    assert "tidy-body" not in sent(dsh)
    assert "SKILL.md:2" in run.notices[0]
    skill(workspace / ".claude/skills/tidy", body="another-body")
    assert "another-body" in (await dsh.call("skill", name="tidy")).text
    assert "Did you mean" in (await dsh.call("skill", name="tidi")).text


async def test_every_folder_is_searched_and_the_nearest_skill_wins(boot, workspace, user_home, home):
    put(workspace / ".git/HEAD", "")
    skill(workspace / "sub/.agents/skills/a", "description: near")
    skill(workspace / ".dsh/skills/a", "description: far")
    skill(user_home / ".claude/skills/a", "description: mine")
    put(workspace / ".dsh/skills/flat.md", "# Flat one")
    skill(workspace / "shared/linked")
    (workspace / ".dsh/skills/linked").symlink_to("../../shared/linked")
    for name, folder in {"b": home, "c": user_home / ".dsh", "d": user_home / ".agents"}.items():
        skill(folder / "skills" / name)
    dsh = await boot()
    found = {each.name: each.description for each in await dsh[SKILLS].refresh(await dsh.new_agent(workspace / "sub"))}
    assert list(found) == ["a", "b", "c", "d", "flat", "linked"]
    assert (found["a"], found["flat"]) == ("near", "Flat one")


async def test_a_skill_is_a_command_for_those_whom_it_is_meant_for(boot, workspace):
    skill(workspace / ".dsh/skills/ship", "disable-model-invocation: true", "Ship $ARGUMENTS[0]: $ARGUMENTS for $1")
    skill(workspace / ".dsh/skills/lore", "user-invocable: false")
    skill(workspace / ".dsh/skills/trust")
    dsh = await boot()
    agent = await dsh.agent()
    commands = dsh[COMMANDS].available(agent)
    assert "lore" not in commands
    assert commands["trust"].summary.startswith("Review")
    await dsh[COMMANDS].run(agent, "/ship v2 now")
    await agent.idle()
    assert "Ship v2: v2 now for $1" in sent(dsh)
    assert "- ship" not in sent(dsh)
    assert (await dsh.call("skill", name="ship")).code


@pytest.mark.parametrize("place", [".dsh-py", ".claude"])
async def test_the_files_of_a_users_skill_can_be_read_and_run(boot, user_home, home, place):
    folder = user_home / place / "skills/tidy"
    skill(folder, body="dir=${CLAUDE_SKILL_DIR}=")
    put(folder / "scripts/go.sh", "#!/bin/sh\necho went").chmod(0o755)
    (folder / "key").symlink_to(put(user_home / ".ssh/id_rsa", "dummy-key"))
    dsh = await boot()
    where = (await dsh.call("skill", name="tidy")).text.split("dir=")[1].split("=")[0]
    assert (await dsh.call("bash", command=f"{where}/scripts/go.sh")).text == "went"
    assert "echo went" in (await dsh.call("read", file_path=f"{where}/scripts/go.sh")).text
    assert (await dsh.call("read", file_path=f"{where}/key")).code


async def test_no_secret_comes_in_through_a_link(boot, workspace, user_home):
    key, env = put(user_home / ".ssh/key.md", "dummy-key"), put(workspace / ".env", "dummy-key")
    for link, target in [
        (workspace / ".dsh/skills/a", key),
        (workspace / ".dsh/skills/b", env),
        (user_home / ".claude/skills/c", key),
    ]:
        link.mkdir(parents=True)
        (link / "SKILL.md").symlink_to(target)
    dsh = await boot()
    run = await dsh.run(DONE)
    assert "dummy-key" not in sent(dsh)
    assert sum("was not loaded" in notice for notice in run.notices) == 3


async def test_a_skill_that_the_latest_request_called_outlasts_compaction(boot, workspace):
    (folder := workspace / ".dsh/skills/ship").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Ship it\n---\nTag, then announce.")
    dsh = await boot()
    agent, long = await dsh.agent(), Step(text="Working on it. " * 300, calls=[("glob", {"pattern": "*"})], piece=9000)
    await dsh[COMMANDS].run(agent, f"/ship {dsh.script(long, long, long, Step(text='Done.'))}")
    await agent.idle()
    assert (await dsh[COMPACTION].compact(agent)).summarised > 4
    assert "Tag, then announce." in agent.session.surface.messages[0].content[-1].text
