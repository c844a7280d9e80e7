"""A session's temporary folder. The history names files in it, so it outlasts the process, within bounds."""

import re
import time
from contextlib import suppress
from posixpath import dirname, join

from dsh.core.data import Data, new_id
from dsh.core.session import EventType, Session
from dsh.core.tools import ToolError
from dsh.world.fs import FileSystem, Stat

#: Folders that are kept, and the seconds for which an unused one is kept at most and at least.
_KEPT, _LONGEST, _SHORTEST = 50, 7 * 86_400, 86_400
_NAME = r"dsh-[0-9a-f]{16}"


class Temp(Data):
    path: str


SANDBOX_TEMP = EventType("sandbox/temp", Temp)


async def open_temp(fs: FileSystem, session: Session, base: str) -> str:
    """The folder that the log names, if it is still there and ours; otherwise a new one in `base`."""
    if (logged := session.last(SANDBOX_TEMP)) and re.fullmatch(rf"/(.*/)?{_NAME}", logged.path):
        with suppress(OSError):
            if _is_ours(await fs.stat(logged.path)):
                # Changing a folder marks it as used.
                mark = join(logged.path, new_id())
                await fs.make_directory(mark)
                await fs.remove(mark)
                return logged.path
    # Never the old name again: others have seen it, and could take it first.
    temp = await fs.resolve(f"{base if base.startswith('/') else '/tmp'}/dsh-{new_id()}")
    try:
        await fs.make_directory(temp, mode=0o700)
    except OSError as error:
        raise ToolError(f"cannot make the temporary folder {temp}: {error.strerror}. Check TMPDIR.") from None
    session.append(SANDBOX_TEMP, Temp(temp))
    return temp


async def leave_temp(fs: FileSystem, temp: str) -> None:
    """Remove the folder if it is empty; otherwise keep it, and remove old ones."""
    with suppress(OSError):  # What cannot be removed is left to the system's own cleaning.
        if await _is_empty(fs, temp):
            await fs.remove(temp)
            return
        base = dirname(temp)
        others = {join(base, name) for name in await fs.entries(base) if re.fullmatch(_NAME, name)} - {temp}
        stats = (await fs.glance((), others)).stats.items()
        ages = [
            (time.time() - stat.modified, path) for path, stat in stats if isinstance(stat, Stat) and _is_ours(stat)
        ]
        for rank, (age, path) in enumerate(sorted(ages), 1):
            if age > (_LONGEST if rank < _KEPT else _SHORTEST):
                with suppress(OSError):
                    await fs.remove(path)


async def _is_empty(fs: FileSystem, temp: str) -> bool:
    """Empty folders do not count: a sandbox leaves those that it has mounted on."""
    entries = await fs.entries(temp)
    if any(kind != "directory" for kind in entries.values()):
        return False
    return not entries or not any((await fs.glance([join(temp, name) for name in entries], ())).entries.values())


def _is_ours(stat: Stat | None) -> bool:
    return bool(stat and stat.kind == "directory" and stat.mine)
