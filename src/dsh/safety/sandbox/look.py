"""Asking about many paths with few trips to the file system."""

from collections.abc import Iterable
from posixpath import dirname, normpath, split

from dsh.world.fs import FileSystem, Glance, Kind

#: What these hold does not change during a session.
_SYSTEM = ("/", "/etc", "/etc/ssl", "/run", "/var")


class Look:
    """One look at the files: each folder is listed once, and nothing is asked below one that is known to be missing."""

    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs
        #: `None` is a folder that cannot be listed, or that lies behind a link.
        self._listings: dict[str, dict[str, Kind] | None] = {}
        self._kinds: dict[str, Kind | None] = {}
        self._shut: set[str] = set()
        #: What this look has asked of `fs`, and the answers that were fetched ahead of it.
        self._listed: set[str] = set()
        self._statted: set[str] = set()
        self._ahead = Glance({}, {})

    def forget(self) -> None:
        """Look afresh from now on."""
        self._listings = {folder: self._listings[folder] for folder in _SYSTEM if folder in self._listings}
        self._kinds = {}
        self._shut.clear()
        self._ahead = Glance({}, {})

    async def again(self) -> None:
        """Look afresh, and fetch in one trip all that the last look needed."""
        self.forget()
        folders, paths = self._listed, self._statted
        self._listed, self._statted = set(), set()
        if folders or paths:
            self._ahead = await self._fs.glance(folders - self._listings.keys(), paths)

    async def existing(self, paths: Iterable[str]) -> dict[str, Kind]:
        """A folder that cannot be entered stands in for what it may hold, since its owner could open it again."""
        found = {}
        for path in paths:
            while not (kind := await self.kind(path)) and self.shut_in(path):
                path = dirname(path)
            if kind:
                found[path] = kind
        return found

    def shut_in(self, path: str) -> bool:
        """Whether a path that was asked about lies in a folder that cannot be entered."""
        return path in self._shut

    async def entries(self, folder: str) -> dict[str, Kind]:
        return await self._listing(folder) or {}

    async def kind(self, path: str) -> Kind | None:
        folder, _, name = path.rpartition("/")
        if name and (listing := await self._listing(folder or "/")) is not None:
            return listing.get(name)
        return await self.kind_alone(path)

    async def kind_alone(self, path: str) -> Kind | None:
        """Without listing its folder, which may be a large one."""
        if self._listings.get(path):
            return "directory"
        if path not in self._kinds:
            self._statted.add(path)
            glance = self._ahead if path in self._ahead.stats else await self._fs.glance((), [path])
            stat = glance.stats[path]
            if isinstance(stat, PermissionError):
                self._shut.add(path)
            self._kinds[path] = None if stat is None or isinstance(stat, OSError) else stat.kind
        return self._kinds[path]

    async def resolve(self, path: str) -> str:
        folder, name = split(path)
        listing = await self._listing(folder) if path == normpath(path) else None
        if listing is not None and listing.get(name) != "link":
            return path
        try:
            return await self._fs.resolve(path)
        except ConnectionError:  # It says nothing about the path, and a guess could leave a secret open.
            raise
        except OSError:
            return normpath(path)

    async def text(self, path: str) -> str:
        """A small file's text, or none."""
        path = await self.resolve(path)
        if await self.kind(path) != "file":
            return ""
        try:
            return (await self._fs.read(path, 0, 1 << 20)).decode("utf-8-sig", "replace")
        except ConnectionError:
            raise
        except OSError:
            return ""

    async def _listing(self, folder: str) -> dict[str, Kind] | None:
        if folder not in self._listings and self._known_missing(folder):
            self._listings[folder] = {}
        elif folder not in self._listings:
            self._listed.add(folder)
            glance = self._ahead if folder in self._ahead.entries else await self._fs.glance([folder], ())
            if isinstance(found := glance.entries[folder], OSError):
                self._listings[folder] = {} if isinstance(found, FileNotFoundError) else None
            else:
                self._listings[folder] = found
        return self._listings[folder]

    def _known_missing(self, path: str) -> bool:
        while path != "/":
            folder, _, name = path.rpartition("/")
            path = folder or "/"
            if (listing := self._listings.get(path)) is not None:
                return name not in listing
        return False
