"""A few cheap cases of the check of limits, which also keep that script in working order."""

import runpy
from pathlib import Path

import pytest

CHECK = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/limits.py"))
CASES = {case.name: case for case in CHECK["CASES"]}


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("YAML aliased text", 9999),
        ("JSON-RPC nesting", 500),
        ("Command length", 2_100_000),
        ("Image pixels", 2 * 10**8),
    ],
)
def test_input_past_a_limit_is_refused_by_name(name, size):
    assert CHECK["attempt"](CASES[name], size, refused=True)[2] == ""
