import json
import threading
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest

from dsh.testing import Step

CALL = Step(reasoning="Why.", calls=[("read", {})])


def user(text):
    return {"role": "user", "content": text}


def step(call_id, arguments="{}", **more):
    call = {"id": call_id, "function": {"name": "read", "arguments": arguments}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call], **more},
        {"role": "tool", "tool_call_id": call_id, "content": "ok"},
    ]


def ask(model, *messages):
    body = json.dumps({"model": "m", "tools": [{}], "messages": messages}).encode()
    try:
        response = build_opener(ProxyHandler({})).open(f"{model.url}/chat/completions", body)
    except HTTPError as error:
        response = error
    with response:
        return response.read().decode()


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        (step("a")[:1], "have no results"),
        (step("a")[1:], "do not pair"),
        (step("a") * 2, "an id of its own"),
        (step("a", "[1]"), "a JSON object"),
        (step("call_s_0_1"), "must be passed back"),
        ([{"role": "assistant", "content": ""}], "is empty"),
    ],
)
def test_a_history_that_a_provider_would_refuse_is_refused(model, history, complaint):
    model.scripts["s"] = [CALL]
    assert "call_s_0_1" in ask(model, user("[[s]]"))
    assert complaint in ask(model, user("[[s]]"), *history)


def test_a_script_keeps_its_place_through_a_summary(model):
    model.scripts["s"] = [CALL, CALL, Step(text="Third.")]
    model.summaries.append(Step(text="Scripted."))
    tail = step("call_s_1_7")
    assert "Scripted." in ask(model, user("[[s]]"), *tail, user("Summarise this conversation."))
    assert "[[s@2]]" in ask(model, user("[[s]]"), *tail, user("Summarise this conversation."))
    assert model.played("s") == []
    assert "Third." in ask(model, user("Earlier, things happened."), *tail)
    assert "Third." in ask(model, user("A short summary [[s@2]]"), user("[[s]]"))


async def test_a_held_reply_goes_on_when_it_is_released(boot, model):
    dsh, hold = await boot(), threading.Event()
    agent = await dsh.agent()
    agent.followup(dsh.script(Step(text="In two halves.", hold=hold)))
    await model.stalled()
    assert agent.status == "running"
    hold.set()
    assert (await agent.idle()).kind == "completed"
