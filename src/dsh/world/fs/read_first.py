"""Read before edit: an agent changes a file only as it last saw it."""

from cordis import Context
from dsh.core.data import Data
from dsh.core.session import Event, EventType
from dsh.core.tools import ToolError
from dsh.world.fs import ABSENT
from dsh.world.fs.access import FS_EDIT_INTENT, FS_OBSERVED, FS_WRITE_INTENT, Sighting, one_line, stale


class Seen(Data):
    path: str
    version: str
    digest: str = ""


FILE_SEEN = EventType("fs/seen", Seen)


class _SeenFiles:
    types = {FILE_SEEN.name}

    def __init__(self) -> None:
        self.by_path: dict[str, Seen] = {}

    def apply(self, event: Event) -> None:
        seen = FILE_SEEN.read(event)
        self.by_path[seen.path] = seen


def _remember(file: Sighting) -> None:
    session, seen = file.agent.session, Seen(file.path, file.version, file.digest)
    if session.view(_SeenFiles).by_path.get(file.path) != seen:
        session.append(FILE_SEEN, seen)


def _check(file: Sighting) -> None:
    if file.version == ABSENT:  # There is nothing to lose.
        return
    seen = file.agent.session.view(_SeenFiles).by_path.get(file.path)
    if seen is None:
        raise ToolError(f"{one_line(file.path)} exists, and you have not read it. Read it first.", "FS_NOT_OBSERVED")
    # Content is the better witness: `touch` and `git stash pop` change a version, and a coarse clock may not.
    is_same = seen.digest == file.digest if seen.digest and file.digest else seen.version == file.version
    if not is_same:
        raise stale(one_line(file.path))


def apply(ctx: Context) -> None:
    ctx.on(FS_OBSERVED, _remember)
    ctx.on(FS_WRITE_INTENT, _check)
    ctx.on(FS_EDIT_INTENT, _check)
