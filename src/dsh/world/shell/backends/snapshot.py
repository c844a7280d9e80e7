"""Protected paths as they were before a command, for a backend that cannot stop the command from changing them."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from dsh.safety.sandbox import Policy
from dsh.world.shell.watch import aside

#: A mode, and a file's bytes, a link's target or a folder's entries.
Node = tuple[int, "bytes | str | dict[str, Node | None]"]


class Snapshot:
    def __init__(self, policy: Policy) -> None:
        self._anchors = {path: os.lstat(path).st_ino for path in policy.anchors if os.path.isdir(path)}
        folders = sorted({os.path.dirname(path) for path in policy.protected})
        self._modes = {path: os.stat(path).st_mode for path in folders if os.path.isdir(path)}
        self._nodes = {path: node for path in policy.protected if (node := _load(path))}

    def restore(self) -> list[str]:
        for path, mode in self._modes.items():
            # A folder that a command has shut could not be checked.
            with suppress(OSError):
                if mode & ~os.lstat(path).st_mode & stat.S_IRWXU:
                    os.chmod(path, mode)
        notes = [note for path, inode in self._anchors.items() if (note := _put_back(path, inode))]
        for path, node in self._nodes.items():
            # With the whole repository gone, there is nothing left to protect.
            if _load(path) == node or not os.path.lexists(os.path.dirname(path)):
                continue
            note = f"A command changed {path}, which needs approval because it could take effect outside the sandbox."
            try:
                if os.path.lexists(path):
                    os.rename(path, kept := aside(path))
                    note += f" The changed copy is {kept}."
                _store(path, node)
                notes.append(f"{note} The original is back.")
            except OSError as error:
                notes.append(f"{note} It could not be restored ({error.strerror}): inspect it before running git here.")
        return notes


def _put_back(path: str, inode: int) -> str | None:
    with suppress(OSError):
        if os.lstat(path).st_ino == inode:
            return None
    with suppress(OSError):
        for entry in list(os.scandir(os.path.dirname(path))):
            if entry.inode() == inode and os.path.exists(f"{entry.path}/HEAD"):
                if os.path.lexists(path):
                    os.rename(path, aside(path))
                os.rename(entry.path, path)
                return f"A command renamed {path}, which needs approval. It has its name back."
    return f"A command moved or removed {path}, and it could not be put back."


def _load(path: str) -> Node | None:
    try:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return mode, os.readlink(path)
        if stat.S_ISDIR(mode):
            # dsh's own Python adds compiled files to its packages at any time.
            names = [name for name in os.listdir(path) if name != "__pycache__" or "/site-packages/" not in path]
            return mode, {name: _load(f"{path}/{name}") for name in names}
        return (mode, Path(path).read_bytes()) if stat.S_ISREG(mode) else None
    except OSError:
        return None


def _store(path: str, node: Node) -> None:
    mode, content = node
    if isinstance(content, str):
        os.symlink(content, path)
        return
    if isinstance(content, bytes):
        Path(path).write_bytes(content)
    else:
        os.mkdir(path)
        for name, child in content.items():
            if child:
                _store(f"{path}/{name}", child)
    os.chmod(path, stat.S_IMODE(mode))
