"""Reading a project's plugins, and running exactly the bytes that were read."""

import asyncio
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from cordis import Context, CordisError, Effect, Plugin
from cordis.loader import LOADER, Document, Loader, Row, apply_patch
from cordis.loader.expressions import Environment
from cordis.loader.modules import locate
from dsh.core.agent import Agent
from dsh.core.ui import Card, TextCard
from dsh.launch import HOST
from dsh.safety.trust import Content
from dsh.safety.trust.report import fingerprint

_MAX_BYTES, _MAX_SHOWN = 4 << 20, 20_000
_EFFECT = "Trusting it runs these plugins inside dsh, outside the sandbox, with all of your rights."


def gather(workspace: str, name: str) -> Content:
    """The patch, and every Python file in its folder, since a plugin can import any of them. This blocks."""
    root = Path(workspace).resolve()
    patch, files, size = root / name, {}, 0
    try:
        for path in [patch, *sorted(patch.parent.rglob("*.py"))]:
            if not path.resolve().is_relative_to(root) or not path.is_file():
                raise CordisError(f"{path} has to be a file inside the project.")
            if (size := size + path.stat().st_size) > _MAX_BYTES:
                raise CordisError(f"the plugins in {patch.parent} are past the limit of {_MAX_BYTES >> 20} MB.")
            files[str(path)] = path.read_bytes()
    except OSError as error:
        raise CordisError(f"{error.filename} cannot be read: {error.strerror}.") from None
    cards: list[Card] = [
        TextCard(f"--- {Path(path).relative_to(root)}\n{_shown(data)}") for path, data in files.items()
    ]
    return Content("plugins", str(patch), files, _EFFECT, cards)


def _shown(data: bytes) -> str:
    start, rest = data[:_MAX_SHOWN].decode("utf-8-sig", "replace").rstrip(), len(data) - _MAX_SHOWN
    return f"{start}\n[{rest:,} more bytes: read the file itself]" if rest > 0 else start


class Mounted:
    """One agent's project plugins."""

    def __init__(self, ctx: Context, agent: Agent) -> None:
        self._ctx, self._host, self._agent = ctx, ctx[HOST], agent
        self._lock = asyncio.Lock()
        self._content: Content | None = None
        self._effect: Effect | None = None
        #: Each problem, and whether the user has been told.
        self._complaints: dict[str, bool] = {}

    async def switch_to(self, content: Content | None) -> None:
        async with self._lock:
            if content == self._content and not (self._effect and self._effect.undone):
                return
            if self._effect:
                await self._fiber.dispose()
            self._content = self._effect = None
            if content:
                await self._mount(content)
                self._content = content

    def complain(self, problem: str) -> None:
        self._complaints.setdefault(problem, False)

    def tell(self) -> None:
        """Call it in a turn: while an agent is being created, no front end is listening yet."""
        for problem, told in self._complaints.items():
            if not told:
                self._agent.session.notice(f"In the project's plugins: {problem}")
                self._complaints[problem] = True

    async def _mount(self, content: Content) -> None:
        host, patch = self._host, Path(content.path)
        document = Document(patch, content.files[content.path])
        copy = host.home / "trusted" / fingerprint([content])
        rows = [_from_copy(row, patch, copy) for row in apply_patch([], document.value, document.at())]
        try:
            await asyncio.to_thread(_write_copy, content, copy)
        except OSError as error:
            raise CordisError(f"{copy} cannot be written: {error.strerror}.") from None
        variables = {"env": Environment(host.env), "platform": sys.platform, "home": str(host.home)}
        fiber = self._fiber = self._agent.ctx.isolate(LOADER).plugin(Plugin(lambda _: None, "project plugins"))
        effect = self._effect = self._ctx.defer(fiber.dispose, "project plugins")
        await fiber
        fiber.ctx.defer(effect.forget)
        loader = Loader(fiber.ctx, {**variables, "cwd": self._agent.session.cwd})
        await loader.load(rows)
        for mount in loader.mounts.values():
            if mount.problem:
                self.complain(mount.problem.replace(str(copy), str(patch.parent)))


def _from_copy(row: Row, patch: Path, copy: Path) -> Row:
    if row.group:
        return replace(row, config=[_from_copy(child, patch, copy) for child in row.children])
    if not (file := Path(locate(row.name, patch))).is_absolute():
        return row
    if not file.is_relative_to(folder := patch.parent.resolve()):
        raise row.origin.error(f"{row.name} has to be in {patch.parent}, so that trust covers it.")
    return replace(row, name=str(copy / file.relative_to(folder)))


def _write_copy(content: Content, copy: Path) -> None:
    """Plugins run from a copy in the home, so that a later import cannot pick up what a command has since written."""
    if copy.exists():
        return
    copy.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=copy.parent) as scratch:
        for path, data in content.files.items():
            target = Path(scratch, "copy", Path(path).relative_to(Path(content.path).parent))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)
        try:
            Path(scratch, "copy").rename(copy)
        except OSError:
            if not copy.exists():  # Otherwise another agent was first.
                raise
