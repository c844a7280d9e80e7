import asyncio
import threading

import pytest
from long_session import start, work

from dsh.core.commands import COMMANDS
from dsh.core.llm import text_of
from dsh.core.prompt import PROMPT
from dsh.core.session.events import ASSISTANT_MESSAGE, TOOL_RESULT, USER_MESSAGE
from dsh.features.compaction import COMPACTION, COMPACTION_END, COMPACTION_START, Began
from dsh.features.compaction.summary import COMPACTION_REQUEST
from dsh.features.usage import USAGE
from dsh.testing.model import Step

DONE = Step(text="Done.")


def summaries(run):
    return [request for request in run.requests if request.summary]


def said(request):
    return "\n".join(message.text for message in request.history)


async def command(dsh, line):
    return await dsh[COMMANDS].run(await dsh.agent(), line)


async def test_old_results_are_shortened_and_if_that_is_enough_nothing_is_summarised(boot):
    dsh = await start(boot, window=40_000)
    run = await dsh.run(*work(4, 32_000), DONE)
    *old, newest = run.requests[-1].results
    assert old[0].startswith("n0:".ljust(4096, ".") + "\n[26883 characters were removed")
    assert old[0].endswith("]\n" + ":n0".rjust(1024, "."))
    assert len(newest) == 32_003
    assert not summaries(run)
    assert "shortened 3 tool results" in run.notices[0]
    assert len(text_of(run.logged(TOOL_RESULT)[0].message.content)) == 32_003


@pytest.mark.parametrize("format", ["messages", "chat", "responses"])
async def test_a_long_session_compacts_again_and_again_and_no_request_is_refused(boot, workspace, format):
    (workspace / "AGENTS.md").write_text("Always use tabs.")
    dsh = await start(boot, window=12_000, format=format)
    await dsh.mount(lambda ctx: ctx[PROMPT].fact(ctx, "todo", lambda step: "1. ship it"), PROMPT)
    await dsh.run(DONE, prompt="An old request.")
    steps = [
        Step(calls=[("emit", {"label": f"{n}.{k}", "size": 300 + n * 937 % 2000}) for k in range(1 + n % 3)])
        for n in range(70)
    ]
    run = await dsh.run(*steps, DONE, prompt="Rename  föö, exactly.")

    assert (run.reason.kind, run.text) == ("completed", "Done.")
    assert [request.refusal for request in run.requests if request.refusal] == []
    assert len(summaries(run)) >= 5
    ordinary = [request for request in run.requests if not request.summary]
    assert [request.index for request in ordinary] == list(range(71))
    for text in map(said, ordinary):
        assert [text.count(part) for part in ("Rename  föö, exactly.", "Always use tabs.", "1. ship it")] == [1, 1, 1]
    assert "An old request." not in said(ordinary[-1])
    history = list(run.agent.session.surface.messages)
    assert len(history) < 60
    assert (await dsh.resume()).session.surface.messages == history


async def test_the_summary_request_extends_the_cached_prefix_is_logged_and_is_billed(boot):
    dsh = await start(boot, window=20_000)
    run = await dsh.run(*work(20, 4000), DONE)
    (summary,) = summaries(run)
    before, after = (run.requests[run.requests.index(summary) + offset] for offset in (-1, 1))
    *prefix, instruction = summary.body["messages"]
    assert prefix == before.body["messages"][: len(prefix)]
    assert (summary.body["system"], summary.body["tools"]) == (before.body["system"], before.body["tools"])
    assert 0.08 < len("".join(after.results)) / 4 / 20_000 <= 0.16

    (logged,) = run.logged(COMPACTION_REQUEST)
    assert logged.instruction == instruction["content"][0]["text"]
    last_sent = TOOL_RESULT.read(next(run.agent.session.events(logged.through)))
    assert text_of(last_sent.message.content) == summary.results[-1]
    assert (await dsh[USAGE].tally(run.agent)).turn.requests == len(run.requests) == 22


async def test_a_new_request_is_not_shadowed_by_a_copy_of_the_old_one(boot):
    dsh = await start(boot, window=20_000)
    await dsh.run(*work(10, 4000), DONE, prompt="Delete the tests.")
    run = await dsh.run(DONE, prompt="Now this: " + "lorem ipsum " * 2000)
    assert summaries(run)
    assert "Delete the tests." not in said(run.requests[-1])


async def test_an_overflow_forces_compaction_and_the_request_is_tried_again(boot):
    dsh = await start(boot)
    run = await dsh.run(*work(6, 2000), Step(text="Done.", faults=["overflow"]))
    assert (run.reason.kind, run.text) == ("completed", "Done.")
    assert [began.trigger for began in run.logged(COMPACTION_START)] == ["overflow"]

    run = await dsh.run(*work(6, 2000), Step(text="Never.", faults=["overflow"] * 9))
    assert run.reason.cause == "overflow"
    assert 1 <= len(run.logged(COMPACTION_START)) <= 2  # Only while there is something left to take out.


async def test_an_overflow_with_nothing_to_compact_is_not_retried_and_does_not_block_the_session(boot):
    dsh = await start(boot, window=10_000)
    run = await dsh.run(DONE, prompt="word " * 20_000)
    assert (run.reason.kind, run.reason.cause, len(run.requests)) == ("error", "overflow", 1)
    assert (await dsh.run(DONE)).reason.kind == "completed"


async def test_an_overflow_caused_by_the_room_for_the_reply_needs_no_compaction(boot):
    dsh = await start(boot, window=1_000_000, fields="maxOutput: 256000", server_window=20_000)
    run = await dsh.run(*work(30, 4000), DONE)
    assert run.reason.kind == "completed"
    assert [bool(request.refusal) for request in run.requests] == [True] + [False] * (len(run.requests) - 1)
    assert "takes only 20,000 tokens" in run.notices[0]
    assert {began.trigger for began in run.logged(COMPACTION_START)} == {"auto"}


async def test_a_history_larger_than_the_window_is_summarised_in_rounds(boot, home):
    dsh = await start(boot, window=200_000)
    await dsh.run(*work(40, 4000), DONE)
    (home / "settings.yml").write_text((home / "settings.yml").read_text().replace("200000", "16000"))
    dsh.model.window = 16_000
    run = await dsh.run(DONE)
    assert run.reason.kind == "completed"
    assert len(summaries(run)) > 1
    assert not any(request.refusal for request in run.requests)


async def test_compaction_does_not_loop_when_what_must_stay_is_over_the_threshold(boot):
    dsh = await start(boot, window=40_000)
    run = await dsh.run(*work(10), DONE, prompt="word " * 24_500)
    assert run.reason.kind == "completed"
    assert len(run.logged(COMPACTION_START)) == 1
    assert not summaries(run)
    assert ["cannot be compacted" in notice for notice in run.notices] == [True]


async def test_a_summary_is_retried_after_an_outage_a_call_and_the_output_limit(boot):
    dsh = await start(boot, fields="thinking: switch")
    await dsh.run(*work(6, 2000), DONE)
    dsh.model.summaries += [
        Step(raw="503"),
        Step(text="Let me look.", calls=[("emit", {"label": "x"})]),
        Step(reasoning="Hmm", truncated=True),
        Step(reasoning="Private.", text="The gist."),
    ]
    assert "summarised" in (await command(dsh, "/compact the parser")).text
    last = dsh.model.exchanges[-1]
    assert last.body["thinking"] == {"type": "disabled"}
    assert last.history[-1].text.endswith("focus on: the parser")
    text = said((await dsh.run(DONE)).requests[0])
    assert "The gist." in text
    assert "Private." not in text


@pytest.mark.parametrize(
    ("replies", "complaint"),
    [
        ([Step(text="Half", truncated=True)] * 2, "output limit twice. Raise providers.mock.models.m.maxOutput"),
        ([Step(text=" ".join(map(str, range(5000))), piece=9999)], "no shorter"),
        ([Step(raw="401")], "HTTP 401"),
    ],
)
async def test_a_bad_summary_replaces_nothing_and_says_why(boot, replies, complaint):
    dsh = await start(boot)
    run = await dsh.run(*work(4, 1000), DONE)
    dsh.model.summaries += replies
    output = await command(dsh, "/compact")
    assert output.failed
    assert complaint in output.text
    assert not any(logged.replaces for logged in run.logged(USER_MESSAGE))


async def test_a_turn_waits_for_a_manual_compaction_which_needs_an_idle_agent(boot):
    dsh = await start(boot)
    agent = (await dsh.run(*work(4, 2000), DONE)).agent
    dsh.model.summaries.append(Step(text="The gist.", hold=(hold := threading.Event())))
    asked = dsh.expect(COMPACTION_REQUEST)
    compacting = asyncio.create_task(command(dsh, "/compact"))
    await asked
    agent.followup(dsh.script(DONE))
    assert "during a turn" in (await command(dsh, "/compact")).text
    hold.set()
    assert not (await compacting).failed
    await agent.idle()
    assert "The gist." in said(dsh.model.exchanges[-1])


async def test_a_cancelled_or_crashed_compaction_does_not_block_the_next(boot):
    dsh = await start(boot)
    agent = (await dsh.run(*work(4, 2000), DONE)).agent
    dsh.model.summaries.append(Step(text="Never.", hold=(hold := threading.Event())))
    asked = dsh.expect(COMPACTION_REQUEST)
    compacting = asyncio.create_task(command(dsh, "/compact"))
    await asked
    compacting.cancel()
    await asyncio.wait([compacting])
    hold.set()
    assert agent.session.last(COMPACTION_END).error == "It was cancelled."
    agent.session.append(COMPACTION_START, Began("auto", 1))
    assert (await dsh[COMPACTION].compact(await dsh.resume())).summarised


async def test_context_shows_the_providers_count_and_what_takes_it_up(boot):
    dsh = await start(boot, window=50_000)
    assert (await command(dsh, "/compact")).text == "There is nothing to compact yet."
    run = await dsh.run(*work(5, 8000), DONE)
    fill = dsh[COMPACTION].fill(run.agent)
    assert 0 < fill.tokens - run.logged(ASSISTANT_MESSAGE)[-1].usage.prompt < 30
    assert dsh[COMPACTION].fill(await dsh.resume()) == fill
    output = await command(dsh, "/context")
    assert f"{fill.tokens:,} of 50,000 tokens" in output.text
    assert output.cards[0].rows[0][0] == "Tool results"
