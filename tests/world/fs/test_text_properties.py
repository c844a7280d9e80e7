"""Seeded properties of the splice, the diff and the pager."""

import re

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dsh.world.fs.diff import unified
from dsh.world.fs.hints import near_miss
from dsh.world.fs.page import Page
from dsh.world.fs.splice import splice
from dsh.world.fs.text import Encoding

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=250)


def joined(*pieces, size=12):
    return st.lists(st.sampled_from(pieces), max_size=size).map(pieces[0][:0].join)


around = joined(b"a", b" ", b"\n", b"\r\n", b"\rz", b"\xf1 ", "日 ".encode(), b"\x0c", "\u2028 ".encode())
inside = joined(b"b", b"\t", b"\n", b"\r\n")


@seeded
@given(st.sampled_from([b"", b"\xef\xbb\xbf"]), around, inside, around, joined("b", "c", "\n", "<", ">"))
def test_an_edit_changes_no_byte_outside_its_match(mark, before, middle, after, new):
    data = mark + before + b"<" + middle + b">\n" + after
    old = "<" + middle.decode().replace("\r\n", "\n") + ">"
    assume(old != new)
    encoding = Encoding.of(data)
    text, count = splice(encoding.decode(data), old, new, everywhere=False, encoding=encoding)
    result = encoding.encode(text)
    assert count == 1
    assert result.startswith(mark + before)
    assert result.endswith(b"\n" + after)
    assert result[len(mark + before) : -len(after) - 1].replace(b"\r\n", b"\n") == new.encode()


@seeded
@given(st.lists(st.sampled_from(["\n", "\r\n"]), min_size=1, max_size=8), st.data())
def test_lines_inside_a_match_keep_their_own_endings(endings, data):
    changed = data.draw(st.sets(st.integers(0, len(endings) - 1), min_size=1))
    old = [f"line{n}" for n in range(len(endings))]
    new = [line.upper() if n in changed else line for n, line in enumerate(old)]
    stored, expected = ("".join(map(str.__add__, lines, endings)) for lines in (old, new))
    assert splice(stored, "\n".join(old), "\n".join(new), everywhere=False, encoding=Encoding("utf-8"))[0] == expected


@seeded
@given(joined("a", "b", "\n", size=30), joined("a", "b", "\n", size=3), joined("a", "c", "\n", size=4))
def test_replacing_all_in_a_crlf_file_is_as_in_a_plain_one(text, old, new):
    text += old + "\n"
    assume(old and old != new)
    result = splice(text.replace("\n", "\r\n"), old, new, everywhere=True, encoding=Encoding("utf-8"))
    assert result == (text.replace(old, new).replace("\n", "\r\n"), text.count(old))


def patched(text, diff):
    lines, result, done = text.splitlines(keepends=True), [], 0
    for line in re.findall(r".*\n(?:\\ No newline at end of file\n)?", diff):
        line = line.replace("\n\\ No newline at end of file\n", "")
        if header := re.match(r"@@ -(\d+),(\d+) \+(\d+),(\d+)", line):
            start = int(header[1]) - (header[2] != "0")
            result, done = result + lines[done:start], start
            assert len(result) == int(header[3]) - (header[4] != "0")
            continue
        if line[0] != "+":
            assert lines[done] == line[1:]
            done += 1
        if line[0] != "-":
            result.append(line[1:])
    return "".join(result + lines[done:])


prose = joined("a\n", "b\n", "\n", "c", "1\n2\n3\n4\n5\n6\n7\n", size=15)


@seeded
@given(prose, prose, prose, prose)
def test_a_diff_turns_the_old_text_into_the_new(start, old, new, end):
    assert patched(start + old + end, unified(start + old + end, start + new + end)) == start + new + end


def test_a_diff_is_bounded_and_says_so():
    diff = unified("a\nb\n" * 100_000, "a\nc\n" * 100_000 + "d" * 1_000_000)
    assert len(diff) < 25_000
    assert diff.endswith("More changes are not shown\n")


@seeded
@given(joined("a", "b ", "\t", "\n", size=20), joined("a", "b", " ", "\n"))
def test_there_is_a_hint_for_any_miss(text, wanted):
    assert near_miss(text, wanted).startswith((" The nearest lines", " Read it again"))


@seeded
@given(joined("a", "\n", "\r\n", "\u2028", size=30), st.integers(1, 8), st.integers(1, 8), st.integers(1, 40))
def test_a_page_is_the_same_however_the_text_arrives(text, first, count, piece):
    page = Page(first, count)
    for start in range(0, len(text), piece):
        if not page.more:
            page.feed(text[start : start + piece])
    page.finish()
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    assert page.lines == [f"{n}: {line}" for n, line in enumerate(lines, 1)][first - 1 : first - 1 + count]
    assert page.more == (len(lines) >= first + count)
