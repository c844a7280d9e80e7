import pytest

from dsh.core.ui.progress import ProgressLines


@pytest.mark.parametrize(
    ("tool", "arguments", "mark"),
    [
        ("bash", {"command": "true"}, "✓"),
        ("bash", {"command": "false"}, "✗"),
        ("bash", {"command": "sleep 60", "timeoutMs": 50}, "✗"),
        ("terminal_open", {"command": "true"}, "✓"),
        ("read", {"file_path": "absent"}, "✗"),
    ],
)
async def test_a_call_is_marked_as_failed_only_if_it_did(boot, capsys, tool, arguments, mark):
    app = await boot()
    ProgressLines((await app.agent()).ctx)
    assert (await app.call(tool, **arguments)).code != "INVALID_ARGUMENTS"
    assert f"{mark} {tool} " in capsys.readouterr().err
