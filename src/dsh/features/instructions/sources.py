"""Finding and reading instruction files. A repository can hold any link, so few are followed."""

import asyncio
import posixpath
from pathlib import Path

import msgspec

from dsh.core.data import clean
from dsh.core.tools import ToolError
from dsh.safety.sandbox import Policy, inside
from dsh.world.fs.access import Files, one_line
from dsh.world.fs.text import Encoding, is_binary, with_plain_endings

NAMES = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")
#: A link must lead to prose, such as `.cursorrules`, and not to the user's `.env` or `.git/config`.
_PROSE = (".md", ".mdc", ".markdown", ".rst", ".txt", "rules")


class Source(msgspec.Struct, frozen=True):
    path: str
    text: str = ""
    #: False if `text` is only the start.
    whole: bool = True
    #: Why the file was not loaded.
    problem: str = ""


async def in_home(home: Path, policy: Policy, limit: int) -> list[Source]:
    """The user's own file, which is on this machine wherever the agent works. It may link into their dotfiles."""
    path = home / NAMES[0]

    def load() -> list[Source]:
        try:
            if not path.is_file():
                return []
            if path.is_symlink() and policy.hides(str(path.resolve())):
                return [Source(str(path), problem="it links to a secret")]
            with path.open("rb") as file:
                return [_decoded(str(path), file.read(limit), not file.read(1))]
        except OSError as error:
            return [Source(str(path), problem=str(error))]

    return await asyncio.to_thread(load)


async def in_folder(files: Files, folder: str, root: str, limit: int) -> list[Source]:
    """The files of one folder of the repository at `root`."""
    found = await asyncio.gather(*(_load(files, posixpath.join(folder, name), root, limit) for name in NAMES))
    return [source for source in found if source]


async def _load(files: Files, path: str, root: str, limit: int) -> Source | None:
    try:
        if not (stat := await files.stat(path)):
            return None
        target = await files.resolve(path) if stat.kind == "link" else path
        if not inside(target, [root]):
            return Source(path, problem="it links to a file outside the project")
        if not target.lower().endswith(_PROSE):
            return Source(path, problem="it links to a file that is not Markdown or text, and may hold secrets")
        if not (loaded := await files.load(target, limit)):
            return Source(path, problem="it links to nothing")
    except ToolError as error:
        return Source(path, problem=str(error).rstrip("."))
    return _decoded(path, loaded.data, loaded.whole)


def _decoded(path: str, data: bytes, whole: bool) -> Source:
    text = Encoding.of(data).shown(data, whole=whole)
    if is_binary(text):
        return Source(path, problem="it is not text; save it as UTF-8")
    return Source(one_line(path), clean(with_plain_endings(text)).strip(), whole)
