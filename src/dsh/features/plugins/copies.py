"""The copies that the home keeps of plugins which are files or folders. These functions block."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dsh.features.plugins import PluginError


@contextmanager
def copied(source: Path, target: Path) -> Iterator[None]:
    """If the block raises, what was there comes back."""
    if source == target:
        yield
        return
    backup = target.with_name(f".{target.name}.before")
    if had_one := target.exists():
        move(target, backup)
    try:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, target, ignore=shutil.ignore_patterns(".git", ".venv", "__pycache__"))
            else:
                shutil.copyfile(source, target)
        except OSError as error:
            raise PluginError(f"{source} cannot be copied to {target}: {error.strerror or error}.") from None
        yield
    except BaseException:
        _delete(target)
        if had_one:
            backup.rename(target)
        raise
    _delete(backup)


def move(source: Path, target: Path) -> None:
    _delete(target)
    target.parent.mkdir(exist_ok=True)
    source.rename(target)


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
