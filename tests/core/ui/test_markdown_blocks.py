import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh.core.ui.streaming import MAX_OPEN, Blocks

LINES = ["word", "", "- item", "  more", "```", "~~~", "````py", "# Title", "> quote", "中文"]


def pieces(text, size):
    blocks = Blocks()
    done = [piece for at in range(0, len(text), size) for piece in blocks.feed(text[at : at + size])]
    return [*done, blocks.open]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=30), st.integers(1, 20))
def test_nothing_is_lost_however_it_arrives(lines, size):
    text = "\n".join(lines)
    assert pieces(text, size) == pieces(text, len(text) + 1)
    assert "".join(piece.text for piece in pieces(text, size)).strip() == text.strip()


def test_a_blank_line_does_not_end_code():
    assert [piece.text for piece in pieces("```\na\n\nb\n```\n\nc\n", 3)] == ["```\na\n\nb\n```\n\n", "c\n"]


@pytest.mark.parametrize(
    ("start", "unit"), [("", "{} "), ("", "- {}\n"), ("```py\n", "{}\n\n"), ("|a|\n|-|\n", "|{}|\n"), ("", "> {}\n")]
)
def test_a_long_block_is_cut_and_keeps_its_kind(start, unit):
    cut = pieces(start + "".join(map(unit.format, range(5000))), 50)
    assert all(len(piece.text) < 4 * MAX_OPEN and piece.text.startswith(start) for piece in cut)
    assert re.findall(r"\d+", "".join(piece.text for piece in cut)) == list(map(str, range(5000)))
