"""The other machine's files. Each operation is one round trip."""

from collections.abc import Collection
from typing import Any, cast

from dsh.world.fs import Glance, Kind, Loaded, Stat
from dsh.world.fs.disk import to_the_end
from dsh.world.ssh.link import Link


class RemoteFileSystem:
    def __init__(self, link: Link) -> None:
        self._link = link

    async def resolve(self, path: str) -> str:
        return cast(str, await self._ask("resolve", path))

    async def stat(self, path: str) -> Stat | None:
        return cast(Stat | None, await self._ask("stat", path))

    async def read(self, path: str, offset: int, limit: int) -> bytes:
        return cast(bytes, await self._ask("read", path, offset, limit))

    async def load(self, path: str, limit: int) -> Loaded:
        return cast(Loaded, await self._ask("load", path, limit))

    async def write(self, path: str, data: bytes, *, expect: str | None = None, mode: int = 0o666) -> Stat:
        return cast(Stat, await to_the_end(self._ask("write", path, data, expect=expect, mode=mode)))

    async def entries(self, path: str) -> dict[str, Kind]:
        return cast(dict[str, Kind], await self._ask("entries", path))

    async def glance(self, folders: Collection[str], paths: Collection[str]) -> Glance:
        return cast(Glance, await self._ask("glance", list(folders), list(paths)))

    async def births(self, path: str, limit: int) -> list[float] | None:
        return cast(list[float] | None, await self._ask("births", path, limit))

    async def make_directory(self, path: str, *, mode: int = 0o777) -> None:
        await to_the_end(self._ask("make_directory", path, mode=mode))

    async def rename(self, source: str, destination: str) -> None:
        await to_the_end(self._ask("rename", source, destination))

    async def remove(self, path: str) -> None:
        await to_the_end(self._ask("remove", path))

    async def _ask(self, method: str, *arguments: object, **options: object) -> Any:
        return await (await self._link.channel()).ask("fs", method, *arguments, **options)
