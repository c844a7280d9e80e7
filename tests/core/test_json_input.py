import pytest
from mcp_rig import states

from dsh.core.json_input import parse_typed_json
from dsh.testing import Step


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b'{\n  "a": [1,],\n}', "line 2, .*a comma too many"),
        (b"{\n  // Mine.\n}", "line 2, column 3 .*no comments"),
        (b"```json\n{}\n```", "remove the ``` lines"),
        ("{“a”: 1}".encode(), "straight double quotes"),
        (b'{"a": "\xf1o"}', "not UTF-8"),
        (b'{"a": 1, "a": 2}', "'a' is given twice"),
    ],
)
def test_a_usual_slip_is_named(source, message):
    with pytest.raises(ValueError, match=message):
        parse_typed_json(source)


async def test_a_hook_or_a_server_is_not_lost_to_a_repeated_key(boot, home):
    (home / "hooks.json").write_text('{"hooks": {"Stop": [{"hooks": [{"command": "true"}]}], "Stop": []}}')
    (home / "mcp.json").write_text('{"mcpServers": {"m": {"command": "true"}}, "mcpServers": {}}')
    dsh = await boot()
    notices = " ".join((await dsh.run(Step(text="Done."))).notices)
    assert "'Stop' is given twice" in notices
    assert "'mcpServers' is given twice" in notices
    assert await states(dsh) == {"mcp.json": "failed"}


@pytest.mark.parametrize(("depth", "refused"), [(99, False), (100, True), (600, True), (100_000, True)])
async def test_arguments_that_nest_too_deeply_fail_only_their_call(boot, depth, refused):
    call = ("glob", '{"pattern": ' + "[" * depth + "]" * depth + "}")
    run = await (await boot()).run(Step(calls=[call], piece=50_000), Step(text="Done."))
    assert (run.text, run.results[0].code) == ("Done.", "INVALID_ARGUMENTS")
    assert ("limit of 100 levels" in run.results[0].text) == refused
