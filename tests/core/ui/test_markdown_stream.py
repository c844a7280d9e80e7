"""Streamed Markdown comes out as the whole would, at a bounded cost for each piece."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh.core.ui.markdown import MarkdownStream, to_html
from dsh.core.ui.streaming import MAX_OPEN

PARTS = ["\n", "\n\n", "word ", "- ", "1. ", "> ", "# ", "```", "    ", "| a | b |\n", "|---|---|\n", "===", "*", "`"]


def streamed(text, size):
    stream = MarkdownStream()
    updates = [stream.feed(text[start : start + size]) for start in range(0, len(text), size)]
    return stream, updates, "".join(settled for settled, _ in updates) + updates[-1][1]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=30).map("".join), st.integers(1, 9))
def test_the_pieces_add_up_to_the_whole_or_it_says_so(text, size):
    stream, _, html = streamed(text, size)
    assert html == to_html(text) or not stream.exact


def test_a_usual_reply_need_not_be_drawn_again():
    text = "# Title\n\nWords:\n- one\n- two\n\n```py\ndef f(a: list[int]):\n\n    pass\n```\n\n|a|\n|-|\n|1|\n\nEnd."
    stream, _, html = streamed(text, 3)
    assert (stream.exact, html) == (True, to_html(text))
    assert not streamed("1. one\n\n2. two\n", 3)[0].exact


@pytest.mark.parametrize(
    ("start", "line", "tag"),
    [
        ("", "item\n\n", "<p>"),
        ("```\n", "item\n", "<pre>"),
        ("", "- item\n", "<li>"),
        ("|a|\n|-|\n", "|item|\n", "<td>"),
    ],
)
def test_a_long_block_is_cut_and_goes_on_as_its_kind(start, line, tag):
    _, updates, html = streamed(start + line * 1500, 97)
    assert html.count("item") == 1500
    assert tag in updates[-1][1]
    assert max(open_block.count("item") for _, open_block in updates) <= 3 * MAX_OPEN / len("item")


def test_one_endless_line_is_bounded_too():
    stream, updates, html = streamed("x" * 20_000, 300)
    assert (html.count("x"), stream.exact) == (20_000, False)
    assert max(len(open_block) for _, open_block in updates) < 2 * MAX_OPEN


@pytest.mark.parametrize("within", ["", "- ", "> 1. "])
def test_a_link_defined_later_asks_for_the_whole_to_be_drawn(within):
    assert not streamed(f"See [this].\n\nMore.\n\n{within}[this]: https://example.org\n", 5)[0].exact
