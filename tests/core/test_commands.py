import asyncio

import pytest

from dsh.core.commands import COMMAND_RAN, COMMANDS, Command, UnknownCommandError
from dsh.core.questions import QUESTION_ANSWERED, QUESTIONS, Inquiry, Response
from dsh.testing import Step


async def test_a_command_is_logged_and_kept_from_the_model(boot):
    app = await boot()
    agent = await app.agent()
    output = await app[COMMANDS].run(agent, "/model deepseek-v4-pro")
    run = await app.run(Step(text="Hi."))
    assert output.text == "Model: deepseek-official/deepseek-v4-pro"
    assert agent.session.last(COMMAND_RAN).output == output
    assert (run.requests[0].body["model"], b"/model" in run.requests[0].raw) == ("deepseek-v4-pro", False)


async def test_an_unknown_command_is_an_error_and_a_path_is_a_prompt(boot):
    app = await boot()
    with pytest.raises(UnknownCommandError, match="Did you mean 'model'"):
        await app[COMMANDS].run(await app.agent(), "/modle x")
    assert [app[COMMANDS].is_command(line) for line in ("/x y\nz", "/usr/bin is full", " /x")] == [True, False, False]


async def test_a_failure_names_its_plugin_and_some_commands_wait_for_idle(boot):
    app = await boot()
    command = Command("tidy", "Tidy up", lambda agent, text: 1 / 0, needs_idle=True)
    await app.mount(lambda ctx: ctx[COMMANDS].register(ctx, command), COMMANDS, name="tidier")
    agent = await app.agent()
    output = await app[COMMANDS].run(agent, "/tidy")
    assert (output.failed, output.text.endswith("(in plugin tidier)")) == (True, True)
    agent.followup("work")
    assert "cannot run during a turn" in (await app[COMMANDS].run(agent, "/tidy")).text


async def test_a_question_is_answered_by_a_front_end_or_not_at_all(boot):
    app = await boot()
    agent = await app.agent()
    assert await app[QUESTIONS].ask(agent, Inquiry("Tea?")) is None
    app[QUESTIONS].answer_with(app.ctx, lambda agent, asked: asyncio.sleep(0, Response(text="Yes.")))
    assert await app[QUESTIONS].ask(agent, Inquiry("Tea?")) == agent.session.last(QUESTION_ANSWERED).response
