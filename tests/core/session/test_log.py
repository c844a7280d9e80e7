import json
import math
import random
import resource
import signal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh.core.data import Data, clean
from dsh.core.llm import HUMAN, AssistantMessage, Text, ToolCall, ToolMessage, UserMessage, text_of
from dsh.core.session import SESSION_EVENT, SESSIONS, EventType, Session, SessionError, SessionHeader
from dsh.core.session import events as log
from dsh.core.session.jsonl import JsonlStore
from dsh.testing import Step

ANYTHING = EventType("demo/ping", dict)


@pytest.fixture
async def app(boot):
    return await boot()


@pytest.fixture
def session(app, workspace):
    return app[SESSIONS].create(str(workspace))


def say(session, text, **more):
    return session.append(log.USER_MESSAGE, log.UserSaid(UserMessage([Text(text)], HUMAN), **more))


def call(session, *ids):
    message = AssistantMessage([ToolCall(call_id, "read", "{}") for call_id in ids], "p", "m")
    return session.append(log.ASSISTANT_MESSAGE, log.AssistantSaid(message))


def answer(session, call_id, text="ok", **more):
    return session.append(log.TOOL_RESULT, log.ToolAnswered(ToolMessage(call_id, [Text(text)]), **more))


def texts(session):
    return [text_of(message.content) for message in session.surface.messages]


def reopened(app, session):
    app[SESSIONS].close(session)
    return app[SESSIONS].resume(session.id)


async def test_a_log_is_a_private_file_of_a_header_and_numbered_events(session, home, workspace):
    say(session, "one")
    say(session, "x\u2028y\u0085z 日本 k\ud83e")
    path = home / "sessions" / f"{session.id}.jsonl"
    header, *events = map(json.loads, path.read_text().splitlines())
    assert header == {
        "type": "session", "version": 1, "id": session.id, "createdAt": header["createdAt"], "cwd": str(workspace),
    }  # fmt: skip
    assert [(list(event), event["seq"]) for event in events] == [(["seq", "time", "type", "data"], n) for n in (0, 1)]
    assert texts(session) == ["one", "x\u2028y\u0085z 日本 k\ufffd"]
    assert (path.stat().st_mode & 0o777, home.stat().st_mode & 0o777) == (0o600, 0o700)


async def test_an_event_is_a_copy_and_is_stored_before_it_is_announced(app, session):
    stored = []
    app.ctx.on(SESSION_EVENT, lambda logged: 1 / 0)
    app.ctx.on(SESSION_EVENT, lambda logged: stored.append(b"demo/ping" in session.journal.path.read_bytes()))
    session.append(ANYTHING, data := {"list": [1]})
    data["list"].append(2)
    assert (stored, session.last(ANYTHING)) == ([True], {"list": [1]})


async def test_a_view_that_fails_troubles_only_its_own_plugin(app, session):
    class Fragile:
        types = {"user/message"}

        def apply(self, event):
            raise ValueError("fragile")

    session.view(Fragile)
    say(session, "hi")
    assert texts(session) == ["hi"]
    with pytest.raises(ValueError, match="fragile"):
        session.view(Fragile)


async def test_appending_from_an_observer_is_refused(app, session, caplog):
    app.ctx.on(SESSION_EVENT, lambda logged: session.append(ANYTHING, {}))
    say(session, "hi")
    assert session.next_seq == 1
    assert "cannot be logged from a session/event listener" in caplog.text


class Counted(Data):
    count: int


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        (ANYTHING, {"n": math.nan}),
        (ANYTHING, {"f": print}),
        (ANYTHING, {1: "key"}),
        (EventType("demo/counted", Counted), Counted("three")),
        (EventType("user/message", dict), {"message": "hello"}),
        (log.TOOL_RESULT, log.ToolAnswered(ToolMessage("never-called", []))),
    ],
)
async def test_what_the_reader_would_refuse_is_not_written(app, session, kind, data):
    with pytest.raises(SessionError):
        session.append(kind, data)
    assert reopened(app, session).next_seq == 0


async def test_unknown_events_are_kept_and_never_reach_the_model(app):
    (await app.agent()).session.append(ANYTHING, {"secret": "ping-7"})
    agent = await app.resume()
    run = await app.run(Step(text="Fine."))
    assert list(agent.session.all(ANYTHING)) == [{"secret": "ping-7"}]
    assert (run.text, b"ping-7" in run.requests[0].raw) == ("Fine.", False)


async def test_a_replacement_hides_a_span_and_the_log_keeps_it(app, session):
    first = say(session, "a")
    call(session, "c")
    result = answer(session, "c", "long")
    say(session, "b")
    pruned = answer(session, "c", "short", replaces=log.Span(result.seq, result.seq))
    assert texts(session) == ["a", "", "short", "b"]
    with pytest.raises(SessionError, match="would part a call from its result"):
        say(session, "summary", replaces=log.Span(first.seq, first.seq + 1))
    say(session, "summary", replaces=log.Span(first.seq, pruned.seq))
    session = reopened(app, session)
    assert (texts(session), session.next_seq) == (["summary", "b"], 6)


async def test_a_crashed_turn_is_closed_once_and_nothing_is_rerun(app, session):
    session.append(log.TURN_START, log.TurnStart(1))
    session.append(log.STEP_START, log.StepMark(1, 1))
    call(session, "done", "begun", "waiting")
    for call_id in ("done", "begun"):
        session.append(log.TOOL_CALL, log.CallBegan(call_id, "read", log.CallView("")))
    answer(session, "done")
    session = reopened(app, session)
    added = list(session.events(since=6))
    assert [event.type for event in added] == ["tool/result", "tool/result", "step/end", "turn/end"]
    assert [result.code for result in session.all(log.TOOL_RESULT, 6)] == ["TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED"]
    assert session.last(log.TURN_END).reason.kind == "interrupted"
    assert reopened(app, session).next_seq == 10


async def test_a_torn_last_line_is_set_aside_and_never_fuses_with_the_next(app, session):
    say(session, "kept")
    say(session, "torn")
    path = session.journal.path
    path.write_bytes(path.read_bytes()[:-9])
    session = reopened(app, session)
    say(session, "later")
    session = reopened(app, session)
    assert texts(session) == ["kept", "later"]
    (aside,) = path.parent.glob("*.torn-*")
    assert b"torn" in aside.read_bytes()
    assert str(aside) in session.last(log.NOTICE).text


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda line: line[:30] + b"\0" * 64 + line[30:], ["a", "", "ok", "b"]),
        (lambda line: line[:30] + b"\n", ["a", "", "Error: this call's result was lost.", "b"]),
        (lambda line: line[:30], ["a", "", "Error: this call's result was lost.", "b"]),
        (lambda line: line + b"\n" + line, ["a", "", "ok", "b"]),
    ],
)
async def test_damage_in_the_middle_is_recovered_into_a_new_file(app, session, damage, expected):
    say(session, "a"), call(session, "c"), answer(session, "c"), say(session, "b")
    path = session.journal.path
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(damaged := b"".join([*lines[:3], damage(lines[3]), *lines[4:]]))
    session = reopened(app, session)
    assert (texts(session), path.read_bytes()) == (expected, damaged)
    assert f"{path} is damaged at line" in session.last(log.NOTICE).text
    assert reopened(app, session).journal.path == path.with_name(f"{session.id}~1.jsonl")


@pytest.mark.parametrize("seed", range(25))
async def test_whatever_the_damage_the_model_accepts_the_history(app, workspace, seed):
    (workspace / "a").write_text("a\n")
    reads = Step(text="Reading.", calls=[("read", {"file_path": "a"})] * 2)
    agent = (await app.run(reads, reads, Step(text="Done."))).agent
    await agent.dispose()
    rng, data = random.Random(seed), bytearray(agent.session.journal.path.read_bytes())
    for _ in range(rng.randint(1, 6)):
        start = rng.randrange(data.index(b'"assistant/message"'), len(data))
        data[start : start + rng.choice([1, 9, 300])] = rng.choice([b"", b"\0" * 5, b"\n", b"\xff", b"X"])
    agent.session.journal.path.write_bytes(data)
    await app.resume(agent.id)
    run = await app.run(Step(text="Still here."))
    assert (run.reason.kind, run.text) == ("completed", "Still here.")


async def test_a_failed_write_is_rolled_back_and_reported(app, session):
    say(session, "before")
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (session.journal.path.stat().st_size + 20, limits[1]))
    try:
        with pytest.raises(SessionError, match="File too large"):
            say(session, "lost")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    say(session, "after")
    session = reopened(app, session)
    assert (texts(session), session.journal.repairs) == (["before", "after"], [])


async def test_a_session_has_one_writer_and_others_read_or_fork(app, session, cli):
    say(session, "mine")
    before = session.journal.path.read_bytes()
    refused = cli("headless", "--session-id", session.id, "hello")
    assert (refused.returncode, "is open in another dsh" in refused.stderr) == (2, True)
    reader = app[SESSIONS].read(session.id)
    with pytest.raises(SessionError, match="not open for writing"):
        say(reader, "theirs")
    forked = cli("headless", "--session-id", session.id, "--fork", cli.script(Step(text="In the copy.")))
    assert (texts(reader), forked.stdout, session.journal.path.read_bytes()) == (["mine"], "In the copy.\n", before)


async def test_a_reader_keeps_to_the_log_as_it_was_and_outlasts_the_writer(app, session):
    say(session, "first")
    reader = app[SESSIONS].read(session.id)
    say(session, "second")
    session.append(ANYTHING, {})
    app[SESSIONS].close(app[SESSIONS].read(session.id))
    say(session, "third")
    app[SESSIONS].close(session)
    assert (texts(reader), reader.last_seq(ANYTHING)) == (["first"], -1)
    assert texts(app[SESSIONS].read(session.id)) == ["first", "second", "third"]


async def test_a_fork_copies_a_prefix_closes_a_cut_turn_and_diverges(app, workspace):
    (workspace / "a").write_text("a\n")
    parent = (await app.run(Step(calls=[("read", {"file_path": "a"})]), Step(text="Done."))).agent.session
    digest, cut = parent.attach(b"picture"), parent.last_seq(log.TOOL_CALL)
    child = app[SESSIONS].fork(parent.id, through=cut)
    assert (child.header.forked_from, child.header.seed_length) == (parent.id, cut + 1)
    assert list(child.events())[: cut + 1] == list(parent.events())[: cut + 1]
    assert [event.type for event in child.events(cut + 1)] == [
        "tool/result",
        "step/end",
        "turn/end",
        "session/end-seed",
    ]
    say(child, "only here")
    assert (texts(parent)[-1], child.journal.attachment(digest)) == ("Done.", b"picture")


@pytest.mark.parametrize("session_id", ["../escape", "a/b", ".hidden", "x~1", "x" * 200])
async def test_an_id_cannot_name_another_file(app, session_id):
    with pytest.raises(SessionError, match="cannot be a session's id"):
        app[SESSIONS].create("/", session_id=session_id)


text = st.text(st.characters() | st.sampled_from("\n\r\u2028\u0085\ud83e\0"), max_size=12)
json_data = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False) | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(values=st.lists(st.dictionaries(text, json_data, max_size=3), max_size=5))
def test_any_json_comes_back_from_the_file(tmp_path_factory, values):
    store = JsonlStore(tmp_path_factory.mktemp("store"))
    writer = Session(store.create(SessionHeader(1, "s", 0, "/")))
    for value in values:
        writer.append(ANYTHING, value)
    writer.journal.close()
    reader = Session(store.open("s", write=False))
    read = list(reader.all(ANYTHING))
    reader.journal.close()
    assert read == clean(values)
    assert len(writer.journal.path.read_text().splitlines()) == len(values) + 1


async def test_a_renamed_key_in_any_event_leaves_the_session_usable(app):
    calls = [("bash", {"command": "touch a"}), ("todo_write", {"todos": [{"content": "x", "status": "pending"}]})]
    agent = (await app.run(Step(calls=calls), Step(text="Done."))).agent
    await agent.dispose()
    path = agent.session.journal.path
    lines = path.read_bytes().splitlines(keepends=True)
    latest = {json.loads(line)["type"]: number for number, line in enumerate(lines) if number}
    assert len(latest) > 12
    for kind, number in latest.items():
        damaged = [*lines[:number], lines[number].replace(b'"data":{"', b'"data":{"x', 1), *lines[number + 1 :]]
        name = f"damaged-{number}"
        path.with_stem(name).write_bytes(b"".join(damaged).replace(agent.id.encode(), name.encode()))
        await app.resume(name)
        run = await app.run(Step(text="Still here."))
        assert (kind, run.reason.kind) == (kind, "completed")
