"""Looking back: checkpoints, the session library, costs and explanations."""

import shutil
from itertools import count, repeat

from suite import corpus, logs
from suite.rig import Rig, Shell, Slash, Turn, call, case

#: Starts up as `dsh sessions` does, and reads no log.
_START_UP = ["sessions", "--help"]


@case("A `write` that waits for the first checkpoint of {} files", 5000)
def first_checkpoint(rig: Rig, files: int):
    corpus.tree(rig.workspace, files)
    for number in count():
        shutil.rmtree(rig.home / "checkpoints", ignore_errors=True)
        yield Turn([call("write", file_path=f"new{number}.txt", content="new")], "Created", timed="step")


@case("The same, for a later checkpoint", 5000, target=300)
def checkpoint(rig: Rig, files: int):
    corpus.tree(rig.workspace, files)
    for number in count():
        yield Turn([call("write", file_path=f"new{number}.txt", content="new")], "Created", timed="step")


def _changing(rig: Rig, files: int):
    names = corpus.tree(rig.workspace, files)
    for number in count():
        yield rig.session([call("bash", command=f"sed -i '1i turn_{number}_end' {' '.join(names)}")]), number


@case("`/diff` of {} files", 10)
def diff(rig: Rig, files: int):
    return (Slash("/diff", session, f"file{files - 1}.py") for session, _ in _changing(rig, files))


@case("`/undo` of {} files", 10)
def undo(rig: Rig, files: int):
    return (Slash("/undo --yes", session, "/redo") for session, _ in _changing(rig, files))


def _fill(rig: Rig, sessions: int) -> str:
    """Gives the id of the oldest."""
    oldest, *_ = (logs.write(rig, 5) for _ in range(sessions))
    return oldest


@case("`dsh sessions` among {}, beyond start-up", 1000, target=100)
def listing(rig: Rig, sessions: int):
    _fill(rig, sessions)
    return repeat(Shell(["sessions"], "TITLE", _START_UP))


@case("The same, printing all {}", 1000, target=100)
def whole_listing(rig: Rig, sessions: int):
    return repeat(Shell(["sessions", "list", "-n", "0"], _fill(rig, sessions)[:8], _START_UP))


@case("`dsh sessions search` in {}, beyond start-up", 1000, target=200)
def search(rig: Rig, sessions: int):
    _fill(rig, sessions)
    return repeat(Shell(["sessions", "search", "exception", "object"], "xception", _START_UP))


@case("The same search, with no index yet", 1000)
def first_search(rig: Rig, sessions: int):
    _fill(rig, sessions)
    while True:
        for file in rig.home.glob("cache/sessions-*"):
            file.unlink()
        yield Shell(["sessions", "search", "exception", "object"], "xception", _START_UP)


@case("`dsh usage` of {} sessions", 1000)
def usage(rig: Rig, sessions: int):
    _fill(rig, sessions)
    return repeat(Shell(["usage", "--by", "model"], "deepseek-flash"))


@case("`dsh sessions export` of {} steps, as HTML", 300)
def export(rig: Rig, steps: int):
    return repeat(Shell(["sessions", "export", logs.write(rig, steps), "--format", "html"], f"file{steps}.py"))


@case("`dsh why`, on {} steps", 300)
def why(rig: Rig, steps: int):
    return repeat(Shell(["why", logs.write(rig, steps)], f"file{steps}.py"))
