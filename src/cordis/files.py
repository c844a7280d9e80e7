"""Small files of the program's own. These functions block."""

import os
from collections.abc import Iterable
from pathlib import Path


def read_if_possible(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def write_whole(path: Path, parts: Iterable[bytes], *, keep_mode: bool = False) -> None:
    """The file appears whole or not at all, even after a power cut. It allows one writer at a time.

    Only the user can read it, unless `keep_mode` is set and it replaces one that others could.
    """
    draft = path.with_name(f".{path.name}.new")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        if keep_mode and path.exists():
            draft.chmod(path.stat().st_mode & 0o777)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
