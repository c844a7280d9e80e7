"""The files in `version-1` were written by a release with that format. Never change them."""

import json
import shutil
from pathlib import Path

from dsh.core.llm import Image
from dsh.core.session import SESSIONS
from dsh.core.session.events import WORKING_DIRECTORY, WorkingDirectory
from dsh.core.ui.transcript import CallItem, CommandItem, Transcript
from dsh.features.checkpoints import CHECKPOINTS
from dsh.features.library import LIBRARY
from dsh.testing.model import Step

FIXTURE = Path(__file__).with_name("version-1")


async def test_a_log_of_version_1_opens_whole_and_goes_on(boot, home, workspace):
    shutil.copytree(FIXTURE, home / "sessions")
    original = (FIXTURE / "stored.jsonl").read_bytes()
    dsh = await boot()
    entry = await dsh[LIBRARY].find("stored")
    assert (entry.title, entry.turns, entry.state) == ("The cart total is wrong. 请修复。", 2, "ok")

    session = dsh[SESSIONS].resume("stored")
    records = [json.loads(line) for line in original.split(b"\n")[1:-1]]
    assert [(event.type, json.loads(bytes(event.data))) for event in session.events()] == [
        (record["type"], record["data"]) for record in records
    ]
    items = dict.fromkeys(map(Transcript().apply, session.events()))
    assert [item.call.name for item in items if isinstance(item, CallItem)] == ["read", "read", "edit", "bash"]
    assert [item.line for item in items if isinstance(item, CommandItem)] == ["/undo", "/undo 1 --yes", "/redo --yes"]
    [image] = [block for message in session.surface.messages for block in message.content if isinstance(block, Image)]
    assert session.journal.attachment(image.digest).startswith(b"\x89PNG")

    session.append(WORKING_DIRECTORY, WorkingDirectory(str(workspace)))
    dsh[SESSIONS].close(session)
    assert [turn.changed for turn in dsh[CHECKPOINTS].turns(await dsh.resume("stored"))] == [True, False]
    run = await dsh.run(Step(text="Still here."))
    assert (run.text, len(run.requests[0].results)) == ("Still here.", 4)
    assert (home / "sessions/stored.jsonl").read_bytes().startswith(original)
