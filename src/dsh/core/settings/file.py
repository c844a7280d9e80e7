"""Settings from `settings.yml` in the home. The file is looked at on each use, so no watcher is needed."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import msgspec

from cordis import ConfigError, Context, Registry, Service
from cordis.errors import log, nearest
from cordis.loader import Document
from dsh.core.settings import SETTINGS, Setting
from dsh.core.stamp import Stamp
from dsh.launch import HOST, READY

T = TypeVar("T")


class FileSettings(Service):
    key = SETTINGS
    inject = [HOST]

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._path = ctx[HOST].home / "settings.yml"
        self._declared = Registry[Setting[Any]]("setting")
        self._look = Stamp(self._path)
        self._stamp = self._look()
        self._document = self._read()
        self._values: dict[str, object] = {}
        ctx.on(READY, lambda _: self._warn_of_unknown_keys(self._document))

    def declare(self, owner: Context, setting: Setting[T]) -> Callable[[], T]:
        self._refresh()
        self._values[setting.name] = _value(self._document, setting)
        self._declared.add(owner, setting.name, setting)

        def current() -> T:
            self._refresh()
            return cast(T, self._values[setting.name])

        return current

    async def write(self, path: Sequence[str], value: object) -> None:
        settings = self._settings()

        def change(data: Any) -> Any:
            data = branch = {} if data is None else data
            for key in path[:-1]:
                if not isinstance(branch.get(key), dict):
                    branch[key] = {}
                branch = branch[key]
            if value is None:
                branch.pop(path[-1], None)
            else:
                branch[path[-1]] = msgspec.to_builtins(value)
            return data

        def save() -> None:
            from cordis.loader.editing import edit

            self._read()
            edit(self._path, change, lambda new: [_value(new, setting) for setting in settings])

        await asyncio.to_thread(save)

    def _settings(self) -> list[Setting[Any]]:
        return [entry.value for entry in self._declared.visible().values()]

    def _read(self) -> Document:
        document = Document.read_or_empty(self._path)
        if not isinstance(document.value, dict | None):
            raise document.at().error("expected keys and values, such as 'model: provider/model'.")
        return document

    def _refresh(self) -> None:
        if (stamp := self._look()) == self._stamp:
            return
        self._stamp = stamp
        try:
            document = self._read()
            values = {setting.name: _value(document, setting) for setting in self._settings()}
            self._warn_of_unknown_keys(document)
        except ConfigError as error:
            log.warning("%s The previous settings still apply.", error)
        else:
            self._document = document
            self._values.update(values)

    def _warn_of_unknown_keys(self, document: Document) -> None:
        """A near miss is a typo and an error. Any other key may belong to a plugin that is not running."""
        for key in self._unknown_keys(document):
            if match := nearest(key, self._declared.visible(), cutoff=0.75):
                raise document.at(key).error(f"unknown setting '{key}'. Did you mean '{match}'?")
            log.warning("%s: no running plugin reads the setting '%s'.", document.at(key), key)

    def _unknown_keys(self, document: Document) -> Iterator[str]:
        return (key for key in document.value or () if key not in self._values)


def _value(document: Document, setting: Setting[T]) -> T:
    raw = (document.value or {}).get(setting.name)
    return setting.default if raw is None else document.at(setting.name).convert(raw, setting.shape)


apply = FileSettings
