import asyncio
import json
import sys
from pathlib import Path

import pytest
from shell_rig import held, put

from dsh.core.data import encode
from dsh.core.tools import TOOLS
from dsh.features.lsp.progress import Progress
from dsh.testing.fixtures import require
from dsh.testing.model import Step

TOOLS_FOLDER = Path(sys.executable).parent


def wrapped(script):
    """Settings for a server that runs `script` first."""
    command = ["bash", "-c", f"{script}; exec {require(str(TOOLS_FOLDER / 'ty'))} server"]
    return json.dumps({"languageServers": {"mine": {"command": command, "extensions": [".py"]}}})


@pytest.fixture(autouse=True)
def _project(workspace):
    put(workspace / "shapes.py", 'class Box:\n    def area(self) -> int:\n        """In cm2."""\n        return 1\n')
    put(workspace / "my app.py", 'from shapes import Box\n\nprint("😀😀😀😀😀😀", Box().area())\nold: int = ""\n')


@pytest.fixture
async def dsh(boot, dsh_env):
    require(str(TOOLS_FOLDER / "ty"))
    dsh_env["PATH"] = f"{TOOLS_FOLDER}:{dsh_env['PATH']}"
    return await boot()


async def lsp(dsh, action, file_path="my app.py", **more):
    return (await dsh.call("lsp", action=action, file_path=file_path, **more)).text


async def test_it_is_offered_only_with_a_server_and_is_small(boot, dsh_env, tmp_path):
    async def offered(booted):
        return booted[TOOLS].offered(await booted.agent()).get("lsp")

    dsh_env["PATH"] = str(tmp_path)
    assert not await offered(await boot())
    dsh_env["PATH"] = str(TOOLS_FOLDER)
    assert len(encode((await offered(await boot())).schema)) < 600
    assert not await offered(await boot(settings="languageServers: {ty: null}"))


async def test_each_question(dsh):
    definition = "shapes.py:2: def area(self) -> int:"
    assert await lsp(dsh, "definition", line=3, symbol="area") == definition
    assert await lsp(dsh, "references", "shapes.py", symbol="area") == (
        f'my app.py:3: print("😀😀😀😀😀😀", Box().area())\n{definition}'
    )
    assert "In cm2." in await lsp(dsh, "hover", line=3, symbol="Box().area")
    assert await lsp(dsh, "symbols", "shapes.py") == "1: class Box\n  2: method area"
    assert definition in await lsp(dsh, "symbols", symbol="area")
    assert (await lsp(dsh, "diagnostics")).startswith("my app.py:4: error [invalid-assignment]")
    assert await lsp(dsh, "diagnostics", "shapes.py") == "No problems."
    assert "area is not on line 1, but on: 3" in await lsp(dsh, "definition", line=1, symbol="area")
    assert "no language server reads a.txt" in await lsp(dsh, "symbols", "a.txt")
    assert "does not exist" in await lsp(dsh, "symbols", "gone.py")


async def test_only_new_errors_follow_an_edit_once_a_server_runs(dsh):
    async def edit(old, new):
        return (await dsh.call("edit", file_path="my app.py", old_string=old, new_string=new)).text

    await dsh.call("read", file_path="my app.py")
    assert await edit("print(", "\nprint(nothing, ") == "Edited my app.py."
    await lsp(dsh, "symbols")
    _, heading, error = (await edit("area", "volume")).split("\n")
    assert heading == "New errors, from ty:"
    assert error.startswith("my app.py:4: error")
    assert "volume" in error
    assert await edit("volume", "area") == "Edited my app.py."


async def test_it_follows_what_a_command_changes_and_caps_its_answer(dsh):
    references = ("lsp", {"action": "references", "file_path": "shapes.py", "symbol": "Box"})
    more = ("bash", {"command": "rm 'my app.py'; (echo 'from shapes import Box'; yes 'Box()' | head -148) > many.py"})
    await lsp(dsh, "symbols")
    run = await dsh.run(Step(calls=[references]), Step(calls=[more]), Step(calls=[references]), Step(text="Done."))
    assert "my app.py" in run.results[0].text
    assert run.results[2].text.endswith("many.py:100: Box()\n[and 50 more]")


async def test_a_server_is_confined_retried_once_and_ends_with_us(boot, workspace):
    before = asyncio.all_tasks()
    put(workspace / "lock", "")
    dsh = await boot(settings=wrapped("touch made; mkdir /tmp/once && exit; exec 9< lock; flock 9"))
    assert "class Box" in await lsp(dsh, "symbols", "shapes.py")
    assert held(workspace)
    assert not (workspace / "made").exists()
    await boot.stop()
    assert not held(workspace)
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize(("script", "cause"), [("echo no toolchain >&2; exit 1", "no toolchain"), ("yes", "protocol")])
async def test_a_broken_server_is_explained(boot, script, cause):
    assert cause in await lsp(await boot(settings=wrapped(script)), "symbols")


UNREADY = r"""
import json, sys

def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message})
    print(f"Content-Length: {len(body)}\r\n\r\n{body}", end="", flush=True)

answers = iter(["a part", "all"])
while header := sys.stdin.buffer.readline():
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1]) + 2))
    method, params = message["method"], message["params"]
    if method == "initialize":
        send(id=message["id"], result={"capabilities": {}})
        if params["capabilities"]["window"]["workDoneProgress"]:
            send(method="$/progress", params={"token": 1, "value": {"kind": "begin"}})
    elif method == "textDocument/didOpen":
        uri, version = params["textDocument"]["uri"], params["textDocument"]["version"]
        for said in {"version": version, "diagnostics": [{"message": "Wrong"}]}, {"diagnostics": []}:
            send(method="textDocument/publishDiagnostics", params={"uri": uri, **said})
    elif method == "textDocument/hover":
        send(id=message["id"], result={"contents": next(answers)})
"""


async def test_a_server_that_is_indexing_is_asked_again_and_a_late_clearing_hides_nothing(boot, workspace, monkeypatch):
    monkeypatch.setattr("dsh.features.lsp.progress._PATIENCE", 0.05)
    put(workspace / "server", UNREADY)
    entry = {"command": [sys.executable, "server"], "extensions": [".py"]}
    dsh = await boot(settings=json.dumps({"languageServers": {"mine": entry}}))
    assert (await lsp(dsh, "hover", symbol="Box")).startswith("all\n[The server is still at work")
    assert (await lsp(dsh, "diagnostics")).startswith("my app.py:1: error: Wrong")


async def test_work_is_waited_for_through_its_stages():
    def tell(token, kind):
        progress.heard("$/progress", {"token": token, "value": {"kind": kind}})

    progress = Progress()
    assert not await progress.wait()
    progress.heard("window/workDoneProgress/create", {"token": "load"})
    waiting = asyncio.create_task(progress.wait())
    for token, kind in ("load", "begin"), ("load", "end"), ("index", "begin"), ("index", "end"):
        await asyncio.sleep(0)
        assert not waiting.done()
        tell(token, kind)
    assert (await waiting, progress.busy) == (True, False)
