import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dsh.core.front_matter import Page, parse

CLEAN = "---\nname: tidy\ndescription: >\n  整理\n  imports\ntools: [read, edit]\n---\n\nOne\n---\nTwo\n"


@pytest.mark.parametrize(
    "saved",
    [CLEAN, CLEAN.encode("utf-8-sig"), CLEAN.encode("utf-16"), CLEAN.replace("\n", "\r\n"), f"\n\n{CLEAN}\n\n"],
)
def test_a_file_reads_the_same_however_it_was_saved(saved):
    fields = {"name": "tidy", "description": "整理 imports\n", "tools": ["read", "edit"]}
    assert parse(saved, "a.md") == Page(fields, "One\n---\nTwo")


def test_a_field_that_is_not_yaml_is_text_and_the_line_is_named():
    page = parse("---\ntools:\n- read\ndescription: Tidy: imports\n  well\nhidden: yes\n---\nBody", "a.md")
    assert page.fields == {"tools": ["read"], "description": "Tidy: imports well", "hidden": "yes"}
    assert (page.flag("hidden"), page.flag("absent", True), page.text("tools")) == (True, True, "[read]")
    assert page.warnings[0].startswith("a.md:4: ")


def test_text_without_front_matter_is_all_body():
    assert parse("# Title\n---\n", "a.md") == Page({}, "# Title\n---")
    assert "never closed" in parse("---\nname: a\n", "a.md").warnings[0]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text(alphabet="ab:-[]{}*&!|>'\"# \t\n\0", max_size=40))
def test_no_front_matter_loses_the_body(head):
    assert parse(f"---\n{head}\n---\nBody", "a.md").body.endswith("Body")
