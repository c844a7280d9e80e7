import pytest

from dsh.core.llm import Usage
from dsh.core.session.events import ASSISTANT_MESSAGE, LLM_RETRY
from dsh.testing import Raw, Step

DONE = Step(text="Done.")
MARKUP = '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="glob">\n</｜DSML｜invoke>\n</｜DSML｜tool_calls>'


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def call(arguments=None, name=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def reply(*frames):
    return Step(raw=Raw([*frames, chunk("stop"), "data: [DONE]\n\n"]))


def error(status, message, headers=None, **fields):
    return Raw(status=status, headers=headers or {}, body={"error": {"message": message, **fields}})


A, B = '{"text":"a"}', '{"text":"b"}'


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        pytest.param([call("", "echo", id="k7", index=0), call(A, None, id="", index=0)], ["a"], id="blanked later"),
        pytest.param([call(A[:4], index=0), call(A[4:], "echo", id="k7", index=0)], ["a"], id="named later"),
        pytest.param(
            [call(A[:4], "echo", id="k", index=0), call(A[4:], "echo", id="k", index=0)], ["a"], id="repeated"
        ),
        pytest.param([call(A, "echo", index=0)], ["a"], id="no id"),
        pytest.param([call(A, "echo", id="p", index=0), call(B, "echo", id="q", index=0)], ["a", "b"], id="one index"),
        pytest.param([call(A, "echo", id="t", index=0), call(B, "echo", id="t", index=1)], ["a", "b"], id="one id"),
        pytest.param([call(A, "echo"), call(B, "echo")], ["a", "b"], id="neither"),
        pytest.param([call({"text": "a"}, "echo", id="p"), {"choices": []}], ["a"], id="object for arguments"),
        pytest.param([call(None, "echo", id="p", index=0)], [""], id="no arguments"),
        pytest.param(
            [call("", "echo", id="p", index=0), call("", "echo", id="q", index=1), call(B, index=1), call(A, index=0)],
            ["a", "b"],
            id="interleaved",
        ),
    ],
)
async def test_calls_are_told_apart_however_they_are_numbered(start, echoed, frames, expected):
    dsh = await start()
    run = await dsh.run(reply(*frames), reply(*frames), DONE)
    assert run.reason.kind == "completed"
    assert echoed == expected * 2
    assert len(run.requests[-1].results) == len(echoed)
    assert len({call_id for message in run.requests[-1].history for call_id in message.results}) == len(echoed)


@pytest.mark.parametrize("arguments", ['{"path": notes.md}', "[1]"])
async def test_malformed_arguments_fail_only_their_own_call(start, wire, echoed, arguments):
    dsh = await start(wire)
    run = await dsh.run(Step(calls=[("echo", arguments), ("echo", A)]), DONE)
    assert (run.reason.kind, echoed) == ("completed", ["a"])
    assert run.results[0].code
    assert run.logged(ASSISTANT_MESSAGE)[0].message.calls[0].arguments == arguments
    assert run.requests[-1].history[-2].arguments == [{}, {"text": "a"}]


async def test_a_call_cut_by_the_output_limit_does_not_run(start, wire, echoed):
    dsh = await start(wire)
    cut = Step(calls=[("echo", '{"text":"def f(')], truncated=True)
    run = await dsh.run(*[cut] * 10)
    assert (run.reason.kind, echoed, len(run.requests)) == ("max-tokens", [], 3)
    assert "output limit" in run.requests[-1].results[-1]


async def test_a_broken_stream_is_replaced_by_its_retry(start, wire, echoed):
    dsh = await start(wire)
    faults = ["cut", "garbage", "503", "empty", Raw([": nothing\n\n"])]
    run = await dsh.run(Step(text="The three steps are these.", calls=[("echo", A)], faults=faults, piece=4), DONE)
    assert (run.reason.kind, echoed) == ("completed", ["a"])
    assert [retry.attempt for retry in run.logged(LLM_RETRY)] == [1, 2, 3, 4, 5]
    assert run.requests[-1].history[-2].text == "The three steps are these."


@pytest.mark.parametrize(
    "ending",
    [
        [],
        ["data: [DONE]\n\n"],
        [chunk("insufficient_system_resource")],
        [chunk("function_call_filter: MALFORMED_FUNCTION_CALL")],
    ],
)
async def test_half_an_answer_does_not_pass_for_a_whole_one(start, ending):
    dsh = await start()
    run = await dsh.run(Step(text="Whole.", faults=[Raw([chunk(content="The three steps are"), *ending])]))
    assert (run.text, len(run.logged(LLM_RETRY))) == ("Whole.", 1)


@pytest.mark.parametrize("step", [Step(), Step(reasoning="hmm"), Step(text=" \n")])
async def test_an_empty_reply_is_retried_once_and_then_fails(start, wire, step):
    dsh = await start(wire)
    run = await dsh.run(step)
    assert (run.reason.kind, run.reason.cause, len(run.requests)) == ("error", "unusable", 2)
    assert (await dsh.run(DONE)).reason.kind == "completed"


async def test_tool_markup_in_the_text_is_asked_for_again(start, echoed):
    dsh = await start()
    leaked = reply(chunk(content=MARKUP[:4]), chunk(content=MARKUP[4:])).raw
    run = await dsh.run(Step(calls=[("echo", A)], faults=[leaked]), DONE)
    assert (run.reason.kind, echoed) == ("completed", ["a"])
    assert "DSML" in (await dsh.run(Step(text=MARKUP))).reason.message


@pytest.mark.parametrize("text", [f"Like so:\n```xml\n{MARKUP}\n```", "It starts with `<｜DSML｜invoke`.", "On DSML."])
async def test_quoted_markup_is_only_text(start, text):
    dsh = await start()
    run = await dsh.run(Step(text=text))
    assert (run.reason.kind, len(run.requests)) == ("completed", 1)


@pytest.mark.parametrize(
    ("fault", "cause", "said"),
    [
        (error(429, "Your credit is used up"), "quota", "Your credit is used up. Add credit"),
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "quota", "current quota"),
        (error(402, "Insufficient Balance"), "quota", "Insufficient Balance"),
        (error(400, "Your credit balance is too low"), "quota", "too low"),
        (error(429, "Slow down", {"retry-after": "86400"}), "rate-limit", "86400 s"),
        (error(401, "Bad key sk-scripted-0123456789"), "auth", "Bad key [the key]. Check the key"),
        (error(400, "prompt is too long: 9 tokens > 8 maximum"), "overflow", "too long"),
        (error(400, "Range of input length should be [1, 4000]", code="insufficient_quota"), "overflow", "4000"),
        (error(400, "No room", type="exceed_context_size_error"), "overflow", "No room"),
        (error(400, "Image dimensions exceed 8000 pixels"), "image", "8000"),
        (error(400, "Unknown \x1b[2Jfield"), "invalid", "Unknown field"),
        (Raw(status=404, body="<html><h1>Not Found</h1></html>"), "invalid", "HTTP 404: Not Found. Check the address"),
        (Raw(body="<html>Welcome</html>", headers={"content-type": "text/html"}), "invalid", "text/html"),
        (Raw([{"error": {"code": 402, "message": "Pay up"}}]), "quota", "Pay up"),
        (Raw([chunk("content_filter")]), "refused", "content filter"),
        (Raw([chunk(content="Half"), chunk("content_filter: RECITATION")]), "refused", "RECITATION"),
        (Raw([{"error": {"code": "bio_policy", "message": "Not that"}}]), "refused", "Not that"),
        (Raw([{"error": {"code": "misalignment_policy_violation", "message": "No"}}]), "refused", "Reword"),
        (Raw([{"error": {"code": "image_content_policy_violation", "message": "No"}}]), "image", "No"),
        (Raw([{"error": {"code": "image_too_small", "message": "Tiny"}}]), "image", "Tiny"),
        (error(403, "This model requires moderation. Your input was flagged"), "refused", "Reword"),
        (error(400, "Please pass a valid API key"), "auth", "Check the key"),
        (error(429, "Retry in 9s", details=[{"quotaId": "RequestsPerDayPerProjectPerModel"}]), "quota", "Add credit"),
        (error(429, "Too large for one minute. The input or output tokens must be reduced"), "overflow", "Too large"),
        (error(400, "The input (9 tokens) is longer than the model's context length (8)"), "overflow", "9 tokens"),
        (error(500, "image input is not supported - hint: provide the mmproj"), "image", "mmproj"),
        (error(400, "Provider returned error", metadata={"raw": "No such tool"}), "invalid", "error: No such tool"),
        (error(503, "Gone for good", {"x-should-retry": "false"}), "server", "Gone for good"),
    ],
)
async def test_what_a_retry_cannot_cure_ends_the_turn_at_once(start, fault, cause, said):
    dsh = await start()
    run = await dsh.run(Step(raw=fault))
    assert (run.reason.cause, len(run.requests)) == (cause, 1)
    assert said in run.reason.message


async def test_passing_errors_are_retried_and_shown(start, wire):
    dsh = await start(wire)
    faults = [
        error(429, "Slow down", {"retry-after": "0.05"}),
        error(429, "Quota exhausted for requests per minute", {"retry-after": "Sat, 01 Jan 2000 00:00:00 GMT"}),
        error(529, "Overloaded", {"retry-after": "soon"}),
        Raw([{"error": {"type": "server_error", "message": "Fell over"}}]),
        error(409, "Locked", {"retry-after-ms": "40", "retry-after": "1"}),
        error(401, "The key is on its way", {"x-should-retry": "true"}),
    ]
    run = await dsh.run(Step(text="Done.", faults=faults))
    retries = run.logged(LLM_RETRY)
    assert (run.text, len(retries), retries[0].delay_ms, retries[4].delay_ms) == ("Done.", 6, 50, 40)
    assert (retries[0].message, retries[3].message) == ("mock: HTTP 429: Slow down.", "mock: Fell over.")


async def test_an_outage_is_waited_out_for_minutes(boot):
    # A thousandth of the default delays.
    dsh = await boot("[{ id: llm-retry, config: { firstDelayMs: 1, maxDelayMs: 30 } }]")
    run = await dsh.run(Step(faults=["503"] * 99))
    assert (run.reason.cause, len(run.requests)) == ("server", 16)
    assert 270 < sum(retry.delay_ms for retry in run.logged(LLM_RETRY)) < 370


async def test_the_wait_before_a_retry_can_be_cancelled(start):
    dsh = await start()
    agent, waiting = await dsh.agent(), dsh.expect(LLM_RETRY)
    agent.followup(dsh.script(Step(raw=error(429, "Later", {"retry-after": "300"}))))
    assert (await waiting).delay_ms == 300_000
    agent.cancel()
    assert (await agent.idle()).kind == "aborted"


@pytest.mark.parametrize(("then", "complaint"), [("stall", "nothing arrived"), ("comments", "nothing but keep-alives")])
async def test_a_stream_that_goes_quiet_is_dropped_and_retried(start, model, then, complaint):
    dsh = await start(patch="- { id: llm-transport, config: { silenceMs: 400, idleMs: 600 } }")
    run = await dsh.run(Step(text="Done.", faults=[Raw([chunk(content="Half")], then=then)]))
    await model.hung_up()
    assert run.text == "Done."
    assert complaint in run.logged(LLM_RETRY)[0].message


async def test_keep_alives_hold_a_queued_request_past_the_silence_deadline(start):
    dsh = await start(patch="- { id: llm-transport, config: { silenceMs: 400 } }")
    step = reply(*[": keep-alive\n\n"] * 30, chunk(content="At last."))
    step.delay = 0.02
    run = await dsh.run(step)
    assert (run.text, len(run.requests)) == ("At last.", 1)


@pytest.mark.parametrize(("ending", "then"), [(["data: [DONE]\n\n"], "stall"), ([], "cut")])
async def test_a_finished_reply_counts_however_the_connection_ends(start, ending, then):
    dsh = await start()
    step = Step(raw=Raw([call(A, "echo", id="k"), chunk("tool_calls"), *ending], then=then))
    run = await dsh.run(step, DONE)
    assert (run.text, len(run.requests)) == ("Done.", 2)


async def test_reasoning_that_only_the_total_counts_is_output(start):
    dsh = await start()
    usage = {"prompt_tokens": 20, "completion_tokens": 3, "total_tokens": 83}
    run = await dsh.run(reply(chunk(content="Done.") | {"usage": usage}))
    assert run.logged(ASSISTANT_MESSAGE)[0].usage == Usage(input=20, output=63, reasoning=60)


@pytest.mark.parametrize(
    ("delta", "cause", "said"),
    [
        ({"stop_reason": "refusal", "stop_details": {"explanation": "It is malware"}}, "refused", "It is malware"),
        ({"stop_reason": "schema_enforcement_failed"}, "unusable", "schema"),
    ],
)
async def test_the_calls_of_a_reply_that_anthropic_withdraws_do_not_run(start, echoed, delta, cause, said):
    dsh = await start("messages")
    use = {"type": "tool_use", "id": "t", "name": "echo", "input": {}}
    frames = [{"type": "content_block_start", "content_block": use}, {"type": "message_delta", "delta": delta}]
    run = await dsh.run(Step(raw=Raw([*frames, {"type": "message_stop"}])))
    assert (run.reason.cause, echoed) == (cause, [])
    assert said in run.reason.message


async def test_items_without_numbers_that_all_end_at_the_end_are_not_doubled(start, echoed):
    """As llama.cpp sends them."""
    dsh = await start("responses")
    items = [
        ({"type": "reasoning", "id": "rs", "summary": []}, "reasoning_text", "Hmm."),
        ({"type": "message", "id": "msg"}, "output_text", "Calling."),
        ({"type": "function_call", "call_id": "fc_a", "name": "echo"}, "function_call_arguments", A),
        ({"type": "function_call", "id": "fc_b", "call_id": "b", "name": "echo"}, "function_call_arguments", B),
    ]
    frames = []
    for item, kind, text in items:
        frames += [{"type": "response.output_item.added", "item": item}]
        frames += [{"type": f"response.{kind}.delta", "item_id": item.get("id") or item["call_id"], "delta": text}]
    frames += [{"type": "response.output_item.done", "item": item} for item, _, _ in items]
    run = await dsh.run(Step(raw=Raw([*frames, {"type": "response.completed"}])), DONE)
    assert echoed == ["a", "b"]
    assert [block.text for block in run.logged(ASSISTANT_MESSAGE)[0].message.content[:-2]] == ["Hmm.", "Calling."]
