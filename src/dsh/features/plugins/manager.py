"""Changes to the user's patches. Each is tried before it is written."""

import asyncio
import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from ruamel.yaml.comments import TaggedScalar

from cordis import CordisError, did_you_mean
from cordis.loader import Document, Row, walk
from cordis.loader.editing import edit, preview
from cordis.loader.entries import all_entries, entries_for, with_entry, with_field, without_rows
from cordis.loader.rows import entries
from dsh.core.data import Json
from dsh.features.plugins import Changed, PluginError, Where
from dsh.features.plugins.copies import copied, move
from dsh.features.plugins.installing import Installer, canonical, requirement
from dsh.features.plugins.trial import COMMON_PROFILE, WHOLE_PROFILE, Trouble, Vet, trial
from dsh.launch import Compose, Host
from dsh.launch.packages import PACKAGES_FILE, Package, listed, modules_folder
from dsh.launch.profiles import PATCH_FILE, Profiles, is_built_in

#: For each file, the function that changes its data.
Edits = Mapping[Path, Callable[[Any], Any]]


class Manager:
    """For the profile of `host`, running or not. The methods are those of `Plugins`."""

    def __init__(self, host: Host, compose: Compose, where: Where, vet: Vet | None = None) -> None:
        self._host = host
        self._compose = compose
        self._vet = vet
        self._folder = Profiles(host.home).folder(host.profile if where == "profile" else None)
        self._patch = self._folder / PATCH_FILE
        self._listing = self._folder / PACKAGES_FILE

    async def enable(self, row_id: str, instead_of: str | None = None) -> Changed:
        return await self._set("disabled", {row_id: False, **({instead_of: True} if instead_of else {})})

    async def disable(self, row_id: str) -> Changed:
        if (row := self._row(row_id)).required and is_built_in(row) and row.disabled is not True:
            raise PluginError(
                f"dsh needs the row '{row_id}'. To swap it: dsh plugin enable OTHER --instead-of {row_id}"
            )
        return await self._set("disabled", {row_id: True})

    async def configure(self, row_id: str, config: Json) -> Changed:
        if self._row(row_id).group:
            raise PluginError(f"'{row_id}' is a group. Configure one of its rows.")
        return await self._set("config", {row_id: _tagged(config)})

    async def add(self, source: str) -> Changed:
        path = self._host.cwd / os.path.expanduser(source)
        is_project = (path / "pyproject.toml").exists()
        if (path.suffix == ".py" and path.is_file()) or ((path / "__init__.py").is_file() and not is_project):
            return await self._add_copy(path.resolve())
        installer, wanted = Installer(self._host, self._folder), requirement(source, self._host.cwd)
        async with installer.undone_on_failure():
            name, package = await installer.install(wanted)
            entry = msgspec.to_builtins(package)
            rows = self._rows_of(package)
            return await self._commit({self._listing: lambda data: {**(data or {}), name: entry}}, rows)

    async def remove(self, name: str) -> Changed:
        for key, package in listed(Document.read_or_empty(self._listing)).items():
            rows = self._rows_of(package)
            if canonical(name) == key or name in rows:
                return await self._remove_package(key, rows)
        return await self._remove_row(name)

    async def _remove_package(self, name: str, rows: list[str]) -> Changed:
        def unlist(data: Json) -> Json:
            return {key: package for key, package in data.items() if key != name}

        changed = await self._commit({**self._purging(rows), self._listing: unlist}, rows, removing=True)
        await Installer(self._host, self._folder).uninstall(name)
        return changed

    async def _remove_row(self, row_id: str) -> Changed:
        own = entries_for(_read_patch(self._patch), row_id)
        if not any("name" in entry for entry in own):  # This patch does not insert it.
            try:
                origin = self._row(row_id).origin
            except CordisError:
                if not own:  # Otherwise the row is gone, and its entries are what has to be removed.
                    raise
            else:
                raise PluginError(f"'{row_id}' comes from {origin.label}, not from {self._patch}. Disable it instead.")
        changed = await self._commit(self._purging([row_id]), [row_id], removing=True)
        plugins = self._folder / "plugins"
        for copy in (plugins / row_id, plugins / f"{row_id}.py"):
            if copy.exists() and any(entry.get("name") == f"./plugins/{copy.name}" for entry in own):
                kept = plugins / "removed" / copy.name  # It may be the only copy there is.
                move(copy, kept)
                changed.warnings.append(f"Its code is kept in {kept}.")
        return changed

    async def _add_copy(self, path: Path) -> Changed:
        """A copy, since the agent may be able to write to the original."""
        if not re.fullmatch(r"\w[\w-]*", row_id := path.name.removesuffix(".py")):
            raise PluginError(f"{path.name} cannot be imported. Name it with letters, digits, - and _ only.")
        row = {"id": row_id, "name": f"./plugins/{path.name}"}
        existing = next((each for each in walk(self._compose().rows) if each.id == row_id), None)
        if existing and (existing.name, existing.origin.document.path) != (row["name"], self._patch):
            raise PluginError(f"there is already a row '{row_id}', from {existing.origin.label}. Rename {path.name}.")
        _read_patch(self._patch)  # Nothing is copied if it is broken.
        with copied(path, self._folder / "plugins" / path.name):
            edits = {} if existing else {self._patch: lambda data: with_entry(data, {"insert": [row]})}
            return await self._commit(edits, [row_id])

    async def _set(self, field: str, values: Mapping[str, object]) -> Changed:
        def change(data: Any) -> Any:
            for row_id, value in values.items():
                data = with_field(data, row_id, field, value)
            return data

        for row_id in values:
            self._row(row_id)
        drafts = {self._patch: await asyncio.to_thread(preview, self._patch, change)}
        for row in walk(self._compose(drafts=drafts).rows):
            if row.id in values and (origin := row.origins[field]).document.path != self._patch:
                raise PluginError(f"{origin} sets '{field}' of '{row.id}' too, and comes later. Change it there.")
        return await self._commit({self._patch: change}, list(values))

    async def _commit(self, edits: Edits, rows: list[str], *, removing: bool = False) -> Changed:
        """What was broken already is no reason to refuse: it is mended one change at a time."""
        drafts = {path: await asyncio.to_thread(preview, path, change) for path, change in edits.items()}
        after = await trial(self._host, self._compose, drafts, self._vet)
        before = after
        if after.faults or after.waiting or not (after.has_app or self._host.profile == COMMON_PROFILE):
            before = await trial(self._host, self._compose, {}, self._vet)
        if faults := _new_faults(before, after, rows, removing):
            shown = "".join(f"\n  {fault}" for fault in faults[:8])
            raise PluginError(f"nothing was changed, as dsh would not start properly:{shown}")
        for path, change in edits.items():
            await asyncio.to_thread(edit, path, change)
        waiting = [problem for name, problem in after.waiting.items() if name not in before.waiting or name in rows]
        return Changed(rows, str(self._folder), [*after.faults.values(), *waiting])

    def _row(self, row_id: str) -> Row:
        rows = {row.id: row for row in walk(self._compose().rows) if row.id}
        if row_id not in rows:
            raise PluginError(
                f"there is no row '{row_id}'.{did_you_mean(row_id, rows)} See `dsh plugin list --all`. "
                "A row that only one profile has needs --for PROFILE."
            )
        return rows[row_id]

    def _rows_of(self, package: Package) -> list[str]:
        found = []
        for file in package.bundles.values():
            with suppress(CordisError):  # A broken package can still be removed.
                bundle = Document.read(modules_folder(self._folder) / file).value
                patch = bundle.get("patch") if isinstance(bundle, dict) else None
                found += [str(entry["id"]) for entry in all_entries(patch) if entry.keys() >= {"id", "name"}]
        return found

    def _purging(self, row_ids: Collection[str]) -> Edits:
        """Entries for a row that is gone would be mistakes, in whichever patch they stand."""
        shared = self._host.home / PATCH_FILE
        others = self._host.home.glob(f"profiles/*/{PATCH_FILE}") if self._patch == shared else [shared]
        edits = {}
        for path in (*others, self._patch):
            with suppress(CordisError):
                found = [entry for row_id in row_ids for entry in entries_for(_read_patch(path), row_id)]
                if found and (path == self._patch or not any("name" in entry for entry in found)):
                    edits[path] = partial(without_rows, row_ids=row_ids)
        return edits


def _read_patch(path: Path) -> list[Json]:
    """Raises `ConfigError` unless it is a list of entries."""
    document = Document.read_or_empty(path)
    return [entry for entry, _ in entries(document.value, document.at())]


def _new_faults(before: Trouble, after: Trouble, rows: list[str], removing: bool) -> list[str]:
    if WHOLE_PROFILE in before.faults:  # Nothing could start, so no row's fault is known to be new.
        return [] if removing else [fault for name, fault in after.faults.items() if name in (WHOLE_PROFILE, *rows)]
    faults = [fault for name, fault in after.faults.items() if name not in before.faults or name in rows]
    if not faults and before.has_app and not after.has_app:
        return ["the profile would be left without its app."]
    return faults


def _tagged(value: object) -> object:
    """With each `{"!expr": SOURCE}` as the YAML tag that it stands for."""
    if isinstance(value, dict) and list(value) == ["!expr"]:
        return TaggedScalar(value["!expr"], style="'", tag="!expr")
    if isinstance(value, dict):
        return {key: _tagged(item) for key, item in value.items()}
    return list(map(_tagged, value)) if isinstance(value, list) else value
