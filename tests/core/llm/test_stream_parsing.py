import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh.core.llm import ModelChoice, ModelError, Reasoning, text_of
from dsh.core.llm.wire.anthropic import MessagesReader
from dsh.core.llm.wire.chat import ChatReader
from dsh.core.llm.wire.responses import ResponsesReader
from dsh.core.llm.wire.sse import Splitter
from dsh.testing import streams
from dsh.testing.model import Step

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
formats = pytest.mark.parametrize(
    ("stream", "reader_type"),
    [(streams.messages, MessagesReader), (streams.chat, ChatReader), (streams.responses, ResponsesReader)],
)
texts = st.text('ab "\\\n\r{}:é日🦀\u2028\u0085', max_size=30)
steps = st.builds(
    Step,
    text=texts,
    reasoning=texts,
    calls=st.lists(st.tuples(st.sampled_from(["read", "bash"]), st.dictionaries(texts, texts, max_size=2)), max_size=3),
    truncated=st.booleans(),
    piece=st.integers(1, 20),
)


def split(raw, size):
    splitter = Splitter()
    events = [event for at in range(0, len(raw), size) for event in splitter.feed(raw[at : at + size])]
    return events + splitter.close()


def events_of(stream, step, size=4096):
    return split("".join(stream(step, [f"id{n}" for n in range(len(step.calls))], 100)).encode(), size)


@seeded
@given(
    st.lists(st.lists(st.text("ab:é🦀\u2028\u0085", min_size=1), min_size=1, max_size=3), max_size=5),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", " "]),
    st.sampled_from(["", "\ufeff"]),
    st.integers(1, 40),
)
def test_events_do_not_depend_on_how_the_bytes_arrive(events, newline, space, bom, size):
    frames = ["".join(f"data:{space}{line}\n" for line in lines) + "id: 1\n\n: comment\n\n" for lines in events]
    raw = (bom + "".join(frames).replace("\n", newline)).encode()
    assert split(raw, size) == ["\n".join(lines).encode() for lines in events]


def test_a_last_event_needs_no_blank_line():
    assert split(b"data: one\n\ndata: two", 3) == [b"one", b"two"]


@pytest.mark.parametrize("piece", [b"x" * 100, b"data: " + b"x" * 94 + b"\n"])
def test_an_endless_event_is_refused(piece):
    splitter = Splitter(limit=1000)
    for _ in range(10):
        splitter.feed(piece)
    with pytest.raises(ModelError, match="over the limit"):
        splitter.feed(piece)


@formats
@seeded
@given(steps, st.integers(1, 200))
def test_a_reply_is_what_was_streamed(stream, reader_type, step, size):
    reader, shown = reader_type(), {"text": [], "reasoning": []}
    for event in events_of(stream, step, size):
        reader.take([event], lambda kind, text: shown[kind].append(text))
    reply = reader.reply(ModelChoice("p", "m"))
    content = reply.message.content
    assert (reader.whole, reader.over, reply.truncated) == (True, True, step.truncated)
    assert text_of(content) == "".join(shown["text"]) == step.text
    assert "".join(b.text for b in content if isinstance(b, Reasoning)) == "".join(shown["reasoning"]) == step.reasoning
    assert [(call.name, json.loads(call.arguments)) for call in reply.message.calls] == step.calls
    assert (reply.usage.input, reply.usage.cache_read) == (50, 50)


@formats
@seeded
@given(steps)
def test_no_part_of_a_stream_passes_for_the_whole(stream, reader_type, step):
    reader = reader_type()
    for event in events_of(stream, step)[: -2 if reader_type is ChatReader else -1]:
        reader.read(event)
        assert not reader.whole


def leaves(value):
    """The place of every value inside a JSON document."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from leaves(item)


@formats
def test_any_value_of_the_wrong_type_is_ignored_or_a_model_error(stream, reader_type):
    events = events_of(stream, Step(text="a", reasoning="b", calls=[("read", {})]))
    refused = 0
    for number, event in enumerate(events):
        document = {} if event == b"[DONE]" else json.loads(event)
        for holder, key in list(leaves(document)):
            right = holder[key]
            for holder[key] in (None, 7, "x", [7], {"x": 7}):
                reader = reader_type()
                try:
                    reader.take([*events[:number], json.dumps(document).encode(), *events[number + 1 :]], expect_text)
                    reply = reader.reply(ModelChoice("p", "m"))
                except ModelError:
                    refused += 1
                else:
                    assert all(isinstance(call.id + call.name, str) for call in reply.message.calls)
                    assert reply.usage is None or reply.usage.prompt + reply.usage.output + reply.usage.reasoning >= 0
            holder[key] = right
    assert refused


def expect_text(kind, text):
    assert isinstance(text, str)


@formats
def test_an_emoji_split_between_deltas_is_joined(stream, reader_type):
    reader = reader_type()
    reader.take(events_of(stream, Step(text="a\ud83e\udd80b\ud83e", piece=1)), lambda kind, text: text.encode())
    assert text_of(reader.reply(ModelChoice("p", "m")).message.content) == "a🦀b\ufffd"


@formats
@pytest.mark.parametrize(
    "step", [Step(text="a" * 1001), Step(calls=[("read", "a" * 1001)]), Step(calls=[("a", {})] * 9)]
)
def test_a_reply_is_refused_as_soon_as_it_holds_too_much(stream, reader_type, step, monkeypatch):
    monkeypatch.setattr("dsh.core.llm.wire.reader.MAX_REPLY_CHARACTERS", 1000)
    monkeypatch.setattr("dsh.core.llm.wire.reader.MAX_BLOCKS", 8)
    with pytest.raises(ModelError, match="the reply is over the limit"):
        reader_type().take(events_of(stream, step)[:-2], expect_text)
