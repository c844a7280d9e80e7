import asyncio
import json
import threading
from contextlib import aclosing
from dataclasses import dataclass
from datetime import date

import pydantic
import pytest

import dsh
from cordis import CordisError
from dsh.core.session.events import Chunk
from dsh.core.ui.transcript import CallItem
from dsh.testing import Step

DONE = Step(text="Done.")
NEEDS_NETWORK = Step(calls=[("bash", {"command": "echo ran", "sandbox_permissions": "network"})])


@dataclass
class Bug:
    file: str
    line: int


def handing_in(result):
    return Step(calls=[("final_result", {"result": result})])


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def test_plain_functions_are_tools_and_updates_are_typed(cli, workspace, dsh_env):
    prompt = cli.script(Step(calls=[("add", {"a": 40, "b": 2})]), Step(text="It is 42."))
    async with dsh.Harness(workspace, tools=[add], env=dsh_env) as harness:
        updates = [update async for update in harness.stream(prompt)]
    calls = [(update.status, update.output) for update in updates if isinstance(update, CallItem)]
    assert calls == [("running", ""), ("completed", "42")]
    assert "".join(update.text for update in updates if isinstance(update, Chunk)) == updates[-1].text == "It is 42."


async def test_a_typed_result_is_validated_and_asked_for_again(cli, workspace, dsh_env):
    steps = (
        Step(text="In a.py."),
        handing_in([{"file": "a.py", "line": "top"}]),
        handing_in([{"file": "a.py", "line": 3}]),
    )
    async with dsh.Harness(workspace, env=dsh_env) as harness:
        assert (await harness.run(cli.script(*steps), output=list[Bug])).value == [Bug("a.py", 3)]
        assert "Expected `int`, got `str` - at `$[0].line`" in cli.model.exchanges[-1].results[0]
        with pytest.raises(dsh.RunError, match="did not hand in"):
            await harness.run(cli.script(DONE), output=Bug)


@pytest.mark.parametrize("approve", [None, lambda question: "yes", lambda question: asyncio.sleep(0, True)])
async def test_a_callback_approves_only_with_true(cli, workspace, dsh_env, approve, request):
    async with dsh.Harness(workspace, approve=approve, env=dsh_env) as harness:
        result = await harness.run(cli.script(NEEDS_NETWORK, DONE))
    allowed = request.node.callspec.indices["approve"] == 2
    assert (cli.model.exchanges[-1].results == ["ran"], len(result.denied)) == (allowed, not allowed)


async def test_leaving_a_stream_stops_the_turn_and_a_failure_raises(cli, workspace, dsh_env):
    async with dsh.Harness(workspace, env=dsh_env) as harness:
        chat = await harness.conversation()
        async with aclosing(chat.stream(cli.script(Step(text="Slowly " * 40, faults=["stall"])))) as updates:
            async for update in updates:
                if isinstance(update, Chunk):
                    break
        assert chat.agent.status == "idle"
        with pytest.raises(dsh.RunError) as caught:
            await chat.run(cli.script(Step(faults=["401"])))
    assert (caught.value.reason.cause, caught.value.session_id) == ("auth", chat.id)


async def test_the_synchronous_form_works_inside_a_running_loop_as_in_a_notebook(cli, workspace, dsh_env):
    with dsh.Harness(workspace, env=dsh_env) as harness:
        first = harness.run(cli.script(Step(text="One.")))
    with dsh.Harness(workspace, env=dsh_env) as harness:
        *_, second = harness.conversation(first.session_id).stream(cli.script(Step(text="Two.")))
    assert (first.text, second.text, b"One." in cli.model.exchanges[-1].raw) == ("One.", "Two.", True)
    assert "dsh" not in [thread.name for thread in threading.enumerate()]


def test_headless_gives_json_that_fits_a_schema(cli, workspace):
    schema = {"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {"type": "integer"}}}
    (workspace / "s.json").write_text(json.dumps(schema), encoding="utf-8-sig")
    done = cli("headless", "--output-schema", "s.json", cli.script(handing_in(["one"]), handing_in([1, 2])))
    assert (done.returncode, done.stdout) == (0, "[1,2]\n")
    unfit = cli("headless", "--output-schema", "s.json", cli.script(DONE))
    assert (unfit.returncode, unfit.stdout) == (1, "")
    (workspace / "s.json").write_text('{"type": "arrai"}')
    assert "not a valid JSON Schema" in cli("headless", "--output-schema", "s.json", "x").stderr


class Release(pydantic.BaseModel, strict=True):
    day: date


async def test_pydantic_models_may_be_strict_and_inside_other_types(cli, workspace, dsh_env):
    given, wanted = {"day": "2020-01-02"}, Release(day=date(2020, 1, 2))
    async with dsh.Harness(workspace, env=dsh_env) as harness:
        assert (await harness.run(cli.script(handing_in({}), handing_in(given)), output=Release)).value == wanted
        assert (await harness.run(cli.script(handing_in([given])), output=list[Release])).value == [wanted]
        for kind in (threading.Thread, {"type": "object"}):
            with pytest.raises(CordisError, match="cannot be a result"):
                await harness.run("x", output=kind)


def test_slips_in_using_a_harness_are_named(workspace, dsh_env):
    with pytest.raises(CordisError, match="Choose one of read-only"):
        dsh.Harness(permission="readonly")
    with dsh.Harness(workspace, allow="network", env=dsh_env) as harness:
        pass
    with pytest.raises(CordisError, match="harness is closed"):
        harness.run("x")


def test_a_stream_that_is_left_half_read_does_not_hold_up_the_next_prompt(cli, workspace, dsh_env):
    with dsh.Harness(workspace, env=dsh_env) as harness:
        conversation = harness.conversation()
        updates = conversation.stream(cli.script(Step(text="First.")))
        next(updates)
        assert conversation.run(cli.script(DONE)).text == "Done."
        assert list(updates)[-1].text == "First."


def test_closing_a_harness_in_the_middle_of_a_stream_logs_no_error(cli, workspace, dsh_env, caplog):
    with dsh.Harness(workspace, env=dsh_env) as harness:
        updates = harness.stream(cli.script(Step(text="Half of this is never sent.", faults=["stall"])))
        next(updates)
    assert [record.message for record in caplog.records if record.name == "asyncio"] == []
