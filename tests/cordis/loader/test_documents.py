import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cordis import ConfigError
from cordis.loader import Document
from cordis.loader.documents import Memo
from cordis.loader.editing import edit, with_field
from cordis.loader.expressions import Expression, evaluate


def parse(source):
    return Document(Path("f.yml"), source.encode() if isinstance(source, str) else source)


def test_scalars_follow_yaml_1_2():
    source = "[no, on, true, ~, 010, 0x1f, 1e3, 1_000, 12:30, 2027-01-02, '5', !!str 6]"
    assert parse(source).value == ["no", "on", True, None, 10, 31, 1000.0, "1_000", "12:30", "2027-01-02", "5", "6"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(encoding, newline):
    document = parse("\n# 注释\n---\nname: 值\n\nlist:\n  - a\n---\n".replace("\n", newline).encode(encoding))
    assert (document.value, str(document.at("list", 0))) == ({"name": "值", "list": ["a"]}, "f.yml:7")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a: 1\nb: 2\na: 3", "f.yml:3: the key 'a' is already set on line 1"),
        ("a:\n\t- b", "f.yml:2: not valid YAML.*not tabs"),
        ("```yaml\na: 1\n```", "Remove the ``` lines"),
        ("- id:\xa0a\n  b: 1", "no-break space"),
        ("a: !js 1", "f.yml:1: unknown tag !js"),
        ("a: 1\n---\nb: 2", "f.yml:2: a second YAML document"),
        (b"a: 1\nb: \xf1o", "f.yml:2: .*Save the file as UTF-8"),
        ("a: *.py", "f.yml:1: not valid YAML"),
        ("a: &a [*a]", "names no earlier anchor"),
        ("- " * 100_000, "limit of 64 levels"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "500,000 values"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "f.yml:65: .*64 levels"),
        (f"[&a {'x' * 10_000}{', *a' * 999}]", "4 MB, with its aliases"),
        ("<<: 1", "<< takes a mapping"),
        ("#" * (5 << 20), "limit of 4 MB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_names_its_line(source, message):
    with pytest.raises(ConfigError, match=message):
        parse(source)


def test_a_mapping_can_be_merged_into_another():
    source = "[&a {x: 1, y: 1}, &b {y: 2, z: 2}, {x: 3, <<: [*a, *b]}, {'<<': *a}]"
    assert parse(source).value[2:] == [{"x": 3, "y": 1, "z": 2}, {"<<": {"x": 1, "y": 1}}]


@pytest.mark.parametrize("source", ["platform = 'x'", "1; 2", "4000000 ** 4000000", "(" * 9999])
def test_an_expression_that_is_wrong_or_endless_is_refused(source):
    with pytest.raises(ConfigError, match=r"^!expr .{1,200} failed"):
        evaluate(Expression(source), {"platform": "linux"})
    assert evaluate(Expression(" 2 ** 20"), {}) == 1 << 20


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("before", ["# 注释\n", "# 注释\n- id: a  # Mine.\n\n  text: |\n    one\n    two\n"])
def test_an_edit_keeps_how_the_file_was_saved(tmp_path, encoding, newline, before):
    (path := tmp_path / "f.yml").write_text(before, encoding, newline=newline)
    path.chmod(0o664)
    edit(path, lambda data: with_field(data, "b", "disabled", True))
    assert path.read_bytes() == f"{before}- id: b\n  disabled: true\n".replace("\n", newline).encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o664


@pytest.mark.parametrize("text", ["version: 2027-13-45\n", "since: 2027-1-2t3:04:05.10\n"])
def test_a_file_that_cannot_be_rewritten_as_it_is_is_left_alone(tmp_path, text):
    (path := tmp_path / "f.yml").write_text(text)
    with pytest.raises(ConfigError, match="make the change by hand"):
        edit(path, lambda data: data)
    assert path.read_text() == text


words = st.text(st.characters(codec="ascii"), max_size=8)
plain = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**20), 10**20) | words,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(words, inner, max_size=4),
)


@settings(derandomize=True, deadline=None, database=None)
@given(plain)
def test_json_is_read_as_itself(value):
    assert parse(json.dumps(value, indent=2)).value == value


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.lists(st.sampled_from([*"-:[]{},&*!?|>#%@'\"\n\t a1", "---", "!expr ", "\xff", "%TAG "])).map("".join))
def test_any_text_is_read_or_refused_with_a_line(source):
    try:
        place = str(parse(source).at())
    except ConfigError as error:
        place = str(error)
    assert place.split(":")[1].isdigit()


def test_a_memo_gives_fresh_copies_and_never_stale_or_damaged_ones(tmp_path):
    def read(source):
        document = Document(Path("f.yml"), source, memo=Memo(tmp_path / "memo"))
        return document.value, str(document.at("a"))

    read(b"\na: [!expr x]")[0]["a"].clear()
    assert read(b"\na: [!expr x]") == ({"a": [Expression("x")]}, "f.yml:2")
    assert read(b"a: 2") == ({"a": 2}, "f.yml:1")
    (tmp_path / "memo").write_bytes((tmp_path / "memo").read_bytes()[:-9])
    assert read(b"a: 2") == ({"a": 2}, "f.yml:1")
