import base64
import json
from itertools import pairwise

import pytest

from dsh.core.llm import Image, ModelChoice, Text, Usage
from dsh.core.session.events import ASSISTANT_CHUNK, ASSISTANT_MESSAGE, MODEL_CHOICE
from dsh.core.tools import TOOLS, Result, tool
from dsh.testing import Raw, Step

ECHO = Step(reasoning="Think [é].", text="Calling.", calls=[("echo", {"text": "a\u2028b"}), ("echo", {})])
DONE = Step(reasoning="Enough.", text="Done.")
PIXELS = b"\x89PNG stands for an image"


def until_the_history_ends(request):
    return request.raw[: request.raw.rindex(b"]")]


async def test_each_request_extends_the_last_also_after_a_resume(start, wire, model):
    dsh = await start(wire)
    first = await dsh.run(ECHO, ECHO, DONE)
    await dsh.resume()
    second = await dsh.run(ECHO, DONE)

    assert first.reason.kind == second.reason.kind == "completed"
    assert len(model.exchanges) == 5
    for earlier, later in pairwise(model.exchanges):
        assert later.raw.startswith(until_the_history_ends(earlier))
    last = model.exchanges[-1]
    replies = [message.reasoning for message in last.history if message.role == "assistant"]
    assert replies == ["Think [é].", "Think [é].", "Enough.", "Think [é]."]
    assert last.results == ["a\u2028b", "(no output)"] * 3
    assert len({request.connection for request in model.exchanges}) <= 2


async def test_usage_and_deltas_are_logged(start, wire):
    dsh = await start(wire)
    run = await dsh.run(Step(reasoning="r" * 40, text="t" * 80, piece=3))
    usage = run.logged(ASSISTANT_MESSAGE)[0].usage
    assert usage.cache_read == usage.prompt // 2 > 0
    assert (usage.output, usage.reasoning) == (31, 0 if wire == "messages" else 10)
    assert "".join(chunk.text for chunk in run.logged(ASSISTANT_CHUNK)) == "r" * 40 + "t" * 80


@pytest.mark.parametrize("images", [True, False])
async def test_images_are_sent_only_to_a_model_that_takes_them(start, wire, images):
    dsh = await start(wire, fields=f"defaults: {{ images: {json.dumps(images)} }}")
    agent = await dsh.agent()
    image = Image("image/png", agent.session.attach(PIXELS), 3, 2)

    @tool
    def look() -> Result:
        """Look."""
        return Result([image])

    await dsh.mount(lambda ctx: ctx[TOOLS].register(ctx, look), TOOLS)
    agent.followup([Text(dsh.script(Step(calls=[("look", {}), ("echo", {})]), DONE)), image])
    assert (await agent.idle()).kind == "completed"
    last = dsh.model.exchanges[-1]
    sent = [base64.b64decode(data) for message in last.history for data in message.images]
    assert sent == ([PIXELS] * 2 if images else [])
    assert last.raw.count(b"3x2 pixels is left out") == (0 if images else 2)


async def test_the_model_can_change_within_a_session(start, model, dsh_env):
    dsh_env |= {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}
    dsh_env |= {"ANTHROPIC_BASE_URL": model.url, "OPENAI_BASE_URL": model.url}
    dsh = await start(settings=f"providers: {{ ollama: {{ baseUrl: '{model.url}' }} }}")
    agent, last = await dsh.agent(), {}
    for provider in ("openai", "anthropic", "ollama", "deepseek-official"):
        agent.session.append(MODEL_CHOICE, ModelChoice(provider, f"model-of-{provider}"))
        run = await dsh.run(Step(reasoning=f"by {provider}", calls=[("echo", {"text": provider})]), Step(text="Done."))
        assert run.reason.kind == "completed"
        last[provider] = run.requests[-1]

    def reasoning(provider):
        return [message.reasoning for message in last[provider].history if message.reasoning]

    assert [request.path for request in last.values()] == [
        "/v1/responses", "/v1/messages", "/v1/chat/completions", "/v1/messages",
    ]  # fmt: skip
    assert reasoning("anthropic") == ["by anthropic"]
    assert reasoning("ollama") == ["by ollama"]
    assert reasoning("deepseek-official") == [f"by {provider}" for provider in last]
    assert last["deepseek-official"].results == list(last)
    assert b"sealed" not in last["anthropic"].raw
    assert last["deepseek-official"].raw.count(b'"signed"') == 1
    assert (last["anthropic"].headers["x-api-key"], last["openai"].headers["authorization"]) == ("a", "Bearer o")
    assert "authorization" not in last["ollama"].headers


async def test_ids_that_another_provider_would_refuse_are_changed_in_pairs(start):
    dsh = await start("chat")
    call = {"index": 0, "id": "functions.echo:0", "function": {"name": "echo", "arguments": "{}"}}
    raw = Raw([{"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]}])
    assert b"functions.echo:0" in (await dsh.run(Step(raw=raw), DONE)).requests[-1].raw
    (await dsh.agent()).session.append(MODEL_CHOICE, ModelChoice("deepseek-official", "deepseek-flash"))
    run = await dsh.run(DONE)
    assert run.reason.kind == "completed"
    assert run.requests[0].raw.count(b"functions_echo_0_") == 2


async def test_anthropic_gets_cache_marks_and_its_thinking_back_unchanged(start, model, dsh_env):
    dsh_env |= {"ANTHROPIC_API_KEY": "a", "ANTHROPIC_BASE_URL": model.url}
    dsh = await start(settings="model: anthropic\neffort: max")
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "only-a-signature"},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "tool_use", "id": "toolu_1", "name": "echo", "input": {"text": "whole"}},
    ]
    usage = {"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 30, "output_tokens": 1}
    frames = [{"type": "message_start", "message": {"usage": usage}}, {"type": "ping"}]
    for index, block in enumerate([*blocks, {"type": "from_the_future"}]):
        frames += [{"type": "content_block_start", "index": index, "content_block": block}]
        frames += [{"type": "content_block_stop", "index": index}]
    frames += [{"type": "message_delta", "delta": {}, "usage": {"input_tokens": None, "output_tokens": 9}}]
    run = await dsh.run(Step(raw=Raw([*frames, {"type": "message_stop"}])), DONE)

    request = run.requests[-1]
    assert request.body["messages"][-2]["content"] == blocks
    assert request.body["cache_control"] == request.body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert request.body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert request.body["output_config"] == {"effort": "max"}
    assert "thinking-binding-controls" in request.headers["anthropic-beta"]
    assert run.logged(ASSISTANT_MESSAGE)[0].usage == Usage(input=5, cache_read=70, cache_write=30, output=9)


async def test_openai_gets_its_items_back_whole(start, model, dsh_env):
    dsh_env |= {"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": f"{model.url}/v1/"}
    dsh = await start(settings="model: openai")
    run = await dsh.run(ECHO, DONE)
    body = run.requests[-1].body
    reasoning, message, call = body["input"][-6:-3]
    assert (reasoning["encrypted_content"], message["phase"]) == ("sealed", "commentary")
    assert all(item["id"].startswith("item_") for item in (reasoning, message, call))
    assert (body["store"], body["prompt_cache_key"]) == (False, run.agent.id)


async def test_deepseek_in_chat_gets_reasoning_even_where_there_was_none(start):
    dsh = await start(settings="providers: { deepseek-official: { format: chat } }")
    run = await dsh.run(Step(calls=[("echo", {})]), DONE)
    messages = run.requests[-1].body["messages"]
    assert (messages[-2]["content"], messages[-2]["reasoning_content"]) == ("", "")
    assert messages[0]["role"] == "system"


async def test_openrouter_and_gemini_get_their_signatures_back(start):
    dsh = await start("chat")
    extra = {"google": {"thought_signature": "s"}}
    deltas = [
        {"reasoning": "a", "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "a"}]},
        {
            "reasoning": "b",
            "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "b", "signature": "z"}],
        },
        {"tool_calls": [{"id": "g", "function": {"name": "echo", "arguments": "{}"}, "extra_content": extra}]},
    ]
    frames = [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [{"finish_reason": "stop"}]}]
    run = await dsh.run(Step(raw=Raw(frames)), DONE)
    said = run.requests[-1].body["messages"][-2]
    assert said["reasoning"] == "ab"
    assert said["reasoning_details"] == [{"type": "reasoning.text", "index": 0, "text": "ab", "signature": "z"}]
    assert said["tool_calls"][0]["extra_content"] == extra


async def test_the_output_limit_shrinks_to_the_room_that_is_left(start, wire, model):
    model.window = 20_000
    dsh = await start(
        wire, patch="- {id: compaction, disabled: true}", fields="defaults: { contextWindow: 20000, maxOutput: 10000 }"
    )
    grow = Step(calls=[("echo", {"text": "word " * 1800})])
    run = await dsh.run(grow, grow, grow, DONE)
    limits = [request.body.get("max_tokens") or request.body["max_output_tokens"] for request in run.requests]
    assert run.reason.kind == "completed"
    assert limits[0] == 10_000
    assert limits[-1] < 6500

    run = await dsh.run(grow, grow, DONE)
    assert run.reason.cause == "overflow"


async def test_a_reply_interrupted_while_reasoning_is_not_sent(start, wire, model):
    dsh = await start(wire, fields="defaults: { replay: all }")
    agent, shown = await dsh.agent(), dsh.expect(ASSISTANT_CHUNK)
    agent.followup(dsh.script(Step(reasoning="hmm " * 100, faults=["stall"])))
    await shown
    agent.cancel()
    await agent.idle()
    await model.hung_up()
    assert agent.session.last(ASSISTANT_MESSAGE).interrupted
    run = await dsh.run(DONE)
    assert run.reason.kind == "completed"
    assert b"hmm" not in run.requests[0].raw


async def test_a_request_of_many_megabytes_is_sent(start):
    dsh = await start()
    run = await dsh.run(DONE, prompt="x" * 5_000_000)
    assert run.reason.kind == "completed"
    assert run.requests[0].size > 5_000_000


@pytest.mark.parametrize(
    ("name", "effort", "field", "sent"),
    [
        ("anthropic/claude-sonnet-5-6", "none", "output_config", {"effort": "low"}),
        ("anthropic/claude-haiku-5-5", "none", "thinking", {"type": "disabled"}),
        ("anthropic/claude-haiku-4-5-20251001", "low", "thinking", {"type": "enabled", "budget_tokens": 2048}),
        ("openai/gpt-6.2-sol", "none", "reasoning", {"effort": "low", "summary": "auto"}),
        ("openai/gpt-6-luna", "minimal", "reasoning", {"effort": "low", "summary": "auto"}),
        ("gemini/gemini-3.8-flash", "max", "reasoning_effort", "high"),
        ("gemini/gemini-3.8-flash", "brand-new", "reasoning_effort", "brand-new"),
        ("gemini/plain", "high", "reasoning_effort", None),
    ],
)
async def test_a_model_gets_the_nearest_effort_that_it_accepts(start, model, name, effort, field, sent):
    entry = f"{{ baseUrl: '{model.url}', keyName: DEEPSEEK_API_KEY, models: {{ plain: {{ efforts: [] }} }} }}"
    dsh = await start(settings=f"{{ model: {name}, effort: {effort}, providers: {{ {name.split('/')[0]}: {entry} }} }}")
    assert (await dsh.run(DONE)).requests[0].body.get(field) == sent


async def test_gemini_is_told_which_calls_have_no_signature(start):
    dsh = await start(fields="defaults: { replay: signed }")
    signed = {"google": {"thought_signature": "s"}}
    call = {"id": "g", "function": {"name": "echo", "arguments": "{}"}, "extra_content": signed}
    own = Step(raw=Raw([{"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "stop"}]}]))
    messages = (await dsh.run(ECHO, own, DONE)).requests[-1].body["messages"]
    extras = [call.get("extra_content") for message in messages for call in message.get("tool_calls", ())]
    assert extras == [{"google": {"thought_signature": "skip_thought_signature_validator"}}, None, signed]


async def test_roles_alternate_in_chat_also_after_a_turn_that_failed(start):
    dsh = await start()
    await dsh.run(Step(faults=["400"]), prompt="First.")
    request = (await dsh.run(DONE, prompt="Second.")).requests[0]
    assert [message.role for message in request.history] == ["system", "user"]
    assert "First." in request.history[1].text.partition("Second.")[0]


async def test_items_go_without_their_ids_where_reasoning_is_not_sent_back(start):
    dsh = await start("responses", fields="defaults: { replay: none }")
    run = await dsh.run(Step(text="Calling.", calls=[("echo", {})]), DONE)
    assert (run.reason.kind, [item for item in run.requests[-1].body["input"] if "id" in item]) == ("completed", [])


@pytest.mark.parametrize(
    ("name", "field", "sent"),
    [
        ("openrouter/anthropic/claude-any", "cache_control", {"type": "ephemeral"}),
        ("openrouter/other/any", "cache_control", None),
        ("openai/gpt-4.1", "reasoning", None),
        ("openai/gpt-4.1-own", "seed", 1),
    ],
)
async def test_a_model_that_is_not_listed_has_the_fields_of_its_family(start, model, name, field, sent):
    families = "{ gpt-4.1-own: { body: { seed: 1 } } }"
    entry = f"{{ baseUrl: '{model.url}', keyName: DEEPSEEK_API_KEY, families: {families} }}"
    dsh = await start(settings=f"{{ model: {name}, providers: {{ {name.split('/')[0]}: {entry} }} }}")
    assert (await dsh.run(DONE)).requests[0].body.get(field) == sent
