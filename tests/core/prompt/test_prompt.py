import pytest

from dsh.core.commands import COMMANDS
from dsh.core.prompt import PROMPT, PROMPT_ASSEMBLE, Section
from dsh.core.session import events as log
from dsh.core.tools import TOOLS, tool
from dsh.testing import Step

DONE = Step(text="Done.")


@pytest.fixture
async def app(boot):
    return await boot()


async def test_sections_go_by_order_then_name_and_empty_ones_vanish(app):
    for section in (Section("b", "B", 900), Section("z", "Z", 899), Section("a", "A", 900), Section("e", " ", 900)):
        app[PROMPT].section(app.ctx, section)
    agent = await app.agent()
    assert (await app[PROMPT].system(agent)).endswith(".\n\nZ\n\nA\n\nB")

    async def last_only(agent, next):
        return (await next())[-2:]

    app.ctx.on(PROMPT_ASSEMBLE, last_only)
    assert await app[PROMPT].system(agent) == "B"


async def test_variables_fill_templates_once_and_leave_other_text_alone(app):
    app[PROMPT].variable(app.ctx, "team", "{{core}}")
    app[PROMPT].section(app.ctx, Section("ours", "Team {{team}}.", 900, template=True))
    app[PROMPT].section(app.ctx, Section("theirs", "Fills {{slot}}.", 901))
    assert (await app[PROMPT].system(await app.agent())).endswith("Team {{core}}.\n\nFills {{slot}}.")
    await app.mount(lambda ctx: ctx[PROMPT].section(ctx, Section("s", "{{teem}}", template=True)), PROMPT, name="typo")
    message = (await app.run(DONE)).reason.message
    assert message.endswith("of plugin typo uses the unknown variable 'teem'. Did you mean 'team'?")


async def test_a_fact_is_told_only_when_it_is_new_changed_or_hidden(app):
    weather = ["sunny"]
    app[PROMPT].fact(app.ctx, "weather", lambda step: weather[0])

    async def told():
        run = await app.run(DONE)
        return [
            said.message.content[0].text
            for said in run.logged(log.USER_MESSAGE)
            if said.message.source.name == "weather"
        ]

    assert await told() == ["<weather>\nsunny\n</weather>"]
    session = (await app.resume()).session
    assert await told() == []
    weather[0] = "rain"
    assert await told() == ["<weather>\nrain\n</weather>"]
    everything = log.Span(session.surface.seqs[0], session.surface.seqs[-1])
    session.append(log.USER_MESSAGE, log.UserSaid(session.last(log.USER_MESSAGE).message, everything))
    assert await told() == ["<weather>\nrain\n</weather>"]
    weather[0] = ""
    assert "no longer applies" in (await told())[0]
    assert await told() == []


async def test_the_prefix_does_not_depend_on_load_order_folder_or_mode(boot, tmp_path):
    prefixes = []
    for order, mode in (("abc", "read-only"), ("cab", "workspace-write")):
        app = await boot()
        for name in order:
            app[TOOLS].register(app.ctx, tool(lambda: "", name=name))
            app[PROMPT].section(app.ctx, Section(name, name))
        (tmp_path / order).mkdir()
        agent = await app.new_agent(tmp_path / order)
        await app[COMMANDS].run(agent, f"/permission {mode}")
        body = (await app.run(DONE, agent=agent)).requests[0].body
        prefixes.append((body["system"], body["tools"]))
    assert prefixes[0] == prefixes[1]


async def test_tools_can_be_given_an_order(boot):
    app = await boot("[{id: tools, config: {order: [write, read]}}]")
    names = [schema.name for schema in app[TOOLS].schemas(await app.agent())]
    assert names == ["write", "read", *sorted(names[2:])]
