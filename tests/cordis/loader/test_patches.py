import copy
import textwrap
from pathlib import Path

import pytest

from cordis import ConfigError
from cordis.loader import Document, apply_patch, dump, read_rows, walk

BASE = """
- insert:
    - {id: sandbox, name: box, config: {mode: strict, depth: 2}}
    - id: tools
      group: true
      config:
        - {id: read, name: read}
"""


def layered(*layers):
    rows = []
    for number, source in enumerate(layers):
        document = Document(Path(f"layer{number}.yml"), textwrap.dedent(source).encode())
        rows = apply_patch(rows, document.value, document.at())
    return rows


def test_a_later_layer_replaces_whole_fields_and_can_target_inserted_rows():
    rows = layered(
        BASE,
        "[{id: sandbox, config: {mode: lax}}, {id: tools, insert: [{id: edit, name: edit}]}, {insert: [{name: last}]}]",
        "[{id: edit, name: edit, disabled: true}]",
    )
    assert [(row.name, row.disabled) for row in walk(rows) if row.name] == [
        ("box", False), ("read", False), ("edit", True), ("last", False),
    ]  # fmt: skip
    assert rows[0].config == {"mode": "lax"}


def test_inputs_are_never_mutated():
    rows = layered(BASE)
    document = Document(Path("p.yml"), b"[{id: read, disabled: true}, {id: tools, insert: [{name: x}]}]")
    before = dump(rows), copy.deepcopy(document.value)
    apply_patch(rows, document.value, document.at())
    assert (dump(rows), document.value) == before


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ("\n- id: sandbx\n  disabled: true", "layer1.yml:2: no row has the id 'sandbx'. Did you mean 'sandbox'?"),
        ("- disabled: true", "layer1.yml:1: an entry needs the id"),
        ("- insrt: []", "Did you mean 'insert'?"),
        ("- id: sandbox\n  name: other", "layer1.yml:2: the row 'sandbox' is named 'box'"),
        ("- id: sandbox\n  insert: []", "layer1.yml:1: 'sandbox' is not a group"),
        ("- id: sandbox\n  disable: true", "layer1.yml:2: unknown key 'disable'. Did you mean 'disabled'?"),
        ("- id: sandbox\n  disabled: yes", "layer1.yml:2: disabled must be true, false"),
        ("- id: sandbox\n  required: !expr 1", "layer1.yml:2: required: expected `bool`"),
        ("- insert:\n  - {id: read, name: again}", "layer1.yml:2: the id 'read' is already used at layer0.yml:7"),
        ("- insert:\n  - id: nameless", "layer1.yml:2: this row needs a name"),
        ("id: sandbox", "layer1.yml:1: expected a list"),
    ],
)
def test_a_mistake_gives_file_line_and_the_nearest_name(patch, message):
    with pytest.raises(ConfigError) as caught:
        layered(BASE, patch)
    assert message in str(caught.value)


def test_the_dump_shows_layers_keeps_expressions_and_reads_back():
    rows = layered(BASE, "- id: read\n  config: {path: !expr home + '/x', flag: 'true', 'a b': [1.5, null]}")
    text = dump(rows)
    assert "- id: read  # layer0.yml:7" in text
    assert """config: {path: !expr "home + '/x'", flag: "true", "a b": [1.5, null]}  # layer1.yml:2""" in text
    document = Document(Path("dump.yml"), text.encode())
    again = read_rows(document.value, document.at())
    assert [(row.id, row.group or row.config) for row in walk(again)] == [
        (row.id, row.group or row.config) for row in walk(rows)
    ]
