"""What can go without asking: build output, and what the session made."""

from bisect import bisect_right
from contextlib import suppress
from posixpath import join, relpath

from dsh.core.session import Event, Session
from dsh.core.session.events import TOOL_CALL, TOOL_RESULT
from dsh.safety.approval import APPROVAL_ASKED, APPROVAL_DECIDED
from dsh.safety.sandbox import inside
from dsh.safety.sandbox.look import Look
from dsh.world.fs import FileSystem
from dsh.world.fs.access import repository_root

#: Nobody keeps their own work under these names.
_GENERATED = {
    "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".eggs", ".coverage",
    "htmlcov", "node_modules", ".next", ".nuxt", ".turbo", ".parcel-cache", ".svelte-kit", ".vite", ".nyc_output",
    ".gradle", "CMakeFiles", "CMakeCache.txt", ".ipynb_checkpoints", ".DS_Store", ".venv",
}  # fmt: skip
_GENERATED_ENDINGS = (".pyc", ".pyo", ".py[co]", ".egg-info", ".o", ".class", ".tsbuildinfo", ".gcda", ".gcno", ".tmp")
#: These are output unless git tracks something in them.
_OUTPUT = {"build", "_build", "_site", "dist", "out", "target", "obj", "coverage", "venv", "tmp", "temp", ".cache"}
_OUTPUT_ENDINGS = (".log", ".so", ".a", ".whl", ".orig", ".rej")
_MAX_FILES, _MAX_INDEX = 200_000, 1 << 28
#: Seconds by which the clock that stamps files can lag.
_TICK = 0.01


def is_generated(name: str) -> bool:
    return name in _GENERATED or name.endswith(_GENERATED_ENDINGS)


class _WorkingTimes:
    """When the session's commands and edits ran: a start, an end, a start, and so on."""

    types = {TOOL_CALL.name, TOOL_RESULT.name, APPROVAL_ASKED.name, APPROVAL_DECIDED.name}

    def __init__(self) -> None:
        self.times: list[float] = []
        self._began: float | None = None
        self._changes = False

    def apply(self, event: Event) -> None:
        now = event.time / 1000
        if began := TOOL_CALL.match(event):
            self._changes = began.view.kind in ("execute", "edit")
        # The result of a call that a crash cut off is logged at the resume, perhaps days later.
        if event.type == TOOL_RESULT.name and self._began and b'"TOOL_OUTCOME_UNKNOWN"' not in bytes(event.data):
            self.times += [max(self._began - _TICK, *self.times[-1:], 0), now + 0.001]
        self._began = now if self._changes and event.type in (TOOL_CALL.name, APPROVAL_DECIDED.name) else None

    def covers(self, moment: float) -> bool:
        return bisect_right(self.times, moment) % 2 == 1


class Disposables:
    def __init__(self, fs: FileSystem, look: Look, session: Session, workspace: str) -> None:
        self._fs, self._look, self._session, self._workspace = fs, look, session, workspace
        self._index: tuple[str, bytes] | None = None

    async def holds(self, path: str) -> bool:
        """`path` is resolved, and exists."""
        try:
            return await self._is_output(path) or await self._is_the_sessions(path)
        except OSError:
            return False

    async def _is_output(self, path: str) -> bool:
        if not inside(path, [self._workspace]):
            return False
        names = relpath(path, self._workspace).split("/")
        if any(map(is_generated, names)):
            return True
        for count, name in enumerate(names, 1):
            if name in _OUTPUT or name.endswith(_OUTPUT_ENDINGS) or name.startswith("cmake-build-"):
                return not await self._is_tracked(join(self._workspace, *names[:count]))
        return False

    async def _is_the_sessions(self, path: str) -> bool:
        """Whether it, and all in it, came into being during the session's calls."""
        working = self._session.view(_WorkingTimes)
        for limit in (0, _MAX_FILES):  # First the path alone, which usually settles it without a walk.
            births = await self._fs.births(path, limit)
            if not births or len(births) > _MAX_FILES or not all(map(working.covers, births)):
                return False
        return True

    async def _is_tracked(self, path: str) -> bool:
        """Read from git's index, since running git would run what the repository configures."""
        self._index = self._index or await self._read_index()
        root, index = self._index
        name = relpath(path, root).encode(errors="replace")
        if index[4:8] == b"\0\0\0\4":  # This version leaves out what a path shares with the one before.
            name = name.rpartition(b"/")[2]
            return any(name[skipped:] + ending in index for ending in (b"/", b"\0") for skipped in (0, 1, 2))
        start = -1
        while (start := index.find(name, start + 1)) >= 0:
            # A path follows two bytes, or four, that hold its length.
            entry = index[start : index.find(b"\0", start)]
            lengths = [int.from_bytes(index[start - back : start - back + 2]) & 0xFFF for back in (2, 4)]
            if len(entry) in lengths and entry[len(name) : len(name) + 1] in (b"", b"/"):
                return True
        return False

    async def _read_index(self) -> tuple[str, bytes]:
        if root := await repository_root(self._fs, self._workspace):
            pointer = (await self._look.text(f"{root}/.git")).removeprefix("gitdir:").strip()
            with suppress(FileNotFoundError):
                index = await self._fs.resolve(join(root, pointer or ".git", "index"))
                return root, await self._fs.read(index, 0, _MAX_INDEX)
        return self._workspace, b""
