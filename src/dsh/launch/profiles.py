"""Profiles and bundles, and the layers that turn them into rows."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from cordis import ConfigError, CordisError, Options, did_you_mean
from cordis.loader import Document, Origin, Row, apply_patch, walk
from dsh.launch import Composition, UsageError
from dsh.launch.packages import PACKAGES_FILE, offered_bundles

BUILT_IN = Path(__file__).with_name("bundles")
PATCH_FILE = "cordis.patch.yml"
#: An installed package offers a bundle with an entry point here, whose value is the package that holds `NAME.yml`.
ENTRY_POINTS = "dsh.bundles"


class Bundle(Options):
    """A named patch. One with a `command` is also a profile, and so a subcommand."""

    #: A line for `dsh --help`.
    command: str = ""
    #: A line for `dsh --help`. With it, `--NAME VALUE` lays the bundle over any profile; rows find it in `Host.flags`.
    flag: str = ""
    extends: list[str] = []
    #: No patch, flag or package of the user's applies, so that this command runs even when they are broken.
    standalone: bool = False
    #: Slow modules that this bundle is sure to need, to import in a thread while the rows start. Each maps to the
    #: module after which its import mostly waits, and so is worth overlapping; or to null, to overlap all of it.
    preload: dict[str, str | None] = {}
    patch: Any = None


class Profiles:
    """Finds bundles: the user's `profiles/NAME/profile.yml`, else a built-in one, else an installed one."""

    def __init__(self, home: Path) -> None:
        self._home = home
        #: The bundles that flags have asked for.
        self.layers: Sequence[str] = ()
        self._read: dict[Path, tuple[Bundle, Document]] = {}
        self._files: dict[Path, bytes | None] = {}
        self._drafts: Mapping[Path, bytes] = {}

    def names(self) -> list[str]:
        own = [path.parent.name for path in self._home.glob("profiles/*/profile.yml")]
        return sorted({*own, *(path.stem for path in BUILT_IN.glob("*.yml")), *self._installed})

    def commands(self) -> dict[str, str]:
        """What can follow `dsh`, each with its summary."""
        summaries = {}
        for name in self.names():
            with suppress(CordisError):
                bundle, document = self._bundle(name)
                summaries[name] = bundle.command or ("Your own profile." if self._home in document.path.parents else "")
        return {name: summary for name, summary in summaries.items() if summary}

    def flags(self, among: Iterable[str]) -> dict[str, str]:
        """Those of the names that are flags, each with its summary. Installed bundles are too slow to look for."""
        found = [name for name in among if self._find(name, installed=False)]
        return {name: summary for name in found if (summary := self._bundle(name)[0].flag)}

    def folder(self, profile: str | None) -> Path:
        """Where a profile's patch and plugins are kept; for `None`, those of every profile."""
        return self._home / "profiles" / profile if profile else self._home

    def patch_file(self, profile: str | None) -> Path:
        return self.folder(profile) / PATCH_FILE

    def preload(self, profile: str) -> dict[str, str | None]:
        return dict(item for bundle, _ in self._bundles(profile, []) for item in bundle.preload.items())

    def rows(self, profile: str, patches: Sequence[Path] = ()) -> list[Row]:
        """The profile's bundles, those of added packages, its patch, then the home's, then each of `patches`."""
        rows = self._own_rows(profile)
        if self._bundle(profile)[0].standalone:
            return rows
        if shared := self._optional(self.patch_file(None)):
            rows = apply_patch(rows, shared.value, shared.at(), may_be_absent=self._is_in_some_profile)
        for patch in map(self._document, patches):
            rows = apply_patch(rows, patch.value, patch.at())
        return rows

    def compose(
        self, profile: str, patches: Sequence[Path] = (), *, safe: bool = False, drafts: Mapping[Path, bytes] = {}
    ) -> Composition:
        """Reads the user's files anew. With `safe`, every plugin that is not part of dsh is disabled."""
        self._read = {path: read for path, read in self._read.items() if path not in self._files}
        self._files, self._drafts = {}, drafts
        rows = self.rows(profile, patches)
        return Composition(_built_in_only(rows) if safe else rows, self._files)

    def _bundled_rows(self, profile: str, layers: Sequence[str] = ()) -> list[Row]:
        rows: list[Row] = []
        seen: list[str] = []
        for name in (profile, *layers):
            if name not in seen:
                for bundle, document in self._bundles(name, seen):
                    rows = apply_patch(rows, bundle.patch, document.at("patch"))
        return rows

    def _own_rows(self, profile: str) -> list[Row]:
        if self._bundle(profile)[0].standalone:
            return self._bundled_rows(profile)
        rows = self._bundled_rows(profile, self.layers)
        # An added package's bundle applies by itself, unless it is a command or a flag, or is among those already.
        for name, path in (self._added(None) | self._added(profile)).items():
            bundle, document = _parsed(Document.read(path, f"bundle {name}"))
            if not bundle.command and not bundle.flag and name not in self._names_used_by(profile):
                rows = apply_patch(
                    rows, bundle.patch, document.at("patch"), may_be_absent=self._is_in_some_built_in_bundle
                )
        own = self._optional(self.patch_file(profile))
        return apply_patch(rows, own.value, own.at()) if own else rows

    def _added(self, profile: str | None) -> dict[str, Path]:
        listing = self._optional(self.folder(profile) / PACKAGES_FILE)
        return offered_bundles(listing) if listing else {}

    def _names_used_by(self, profile: str) -> list[str]:
        seen: list[str] = []
        list(self._bundles(profile, seen))
        return seen

    def _is_in_some_built_in_bundle(self, row_id: str) -> bool:
        return any(row.id == row_id for path in BUILT_IN.glob("*.yml") for row in self._rows_if_valid(path.stem))

    def _rows_if_valid(self, name: str) -> list[Row]:
        with suppress(CordisError):
            return list(walk(self._bundled_rows(name)))
        return []

    def _optional(self, path: Path) -> Document | None:
        self._files[path] = None
        return self._document(path) if path in self._drafts or path.exists() else None

    def _document(self, path: Path) -> Document:
        document = Document(path, self._drafts[path]) if path in self._drafts else Document.read(path)
        self._files[path] = document.source
        return document

    def _is_in_some_profile(self, row_id: str) -> bool:
        def has_it(name: str) -> bool:
            with suppress(CordisError):
                rows = self._bundled_rows("live", [name]) if self._bundle(name)[0].flag else self._own_rows(name)
                return any(row.id == row_id for row in walk(rows))
            return False

        # The usual answer first: looking for installed bundles is slow.
        return has_it("live") or any(map(has_it, self.names()))

    def _bundles(self, name: str, seen: list[str], origin: Origin | None = None) -> Iterator[tuple[Bundle, Document]]:
        """The bundle, after those that it extends. Each comes once."""
        seen.append(name)
        bundle, document = self._bundle(name, origin)
        for index, parent in enumerate(bundle.extends):
            if parent == name:
                raise document.at("extends", index).error(f"'{name}' cannot extend itself; give it another name.")
            if parent not in seen:
                yield from self._bundles(parent, seen, document.at("extends", index))
        yield bundle, document

    def _bundle(self, name: str, origin: Origin | None = None) -> tuple[Bundle, Document]:
        path = self._find(name)
        if not path and origin:
            raise origin.error(f"there is no bundle '{name}'.{did_you_mean(name, self.names())}")
        if not path:
            hint = did_you_mean(name, self.commands()) or " For a task, use: dsh chat TASK, or dsh headless TASK"
            raise UsageError(f"there is no command or profile '{name}'.{hint}")
        if path not in self._read:
            document = self._document(path) if self._home in path.parents else Document.read(path, f"bundle {name}")
            self._read[path] = _parsed(document)
        return self._read[path]

    def _find(self, name: str, *, installed: bool = True) -> Path | None:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            return None
        for path in (self._home / "profiles" / name / "profile.yml", BUILT_IN / f"{name}.yml"):
            if path.exists():
                return path
        if not installed or name not in self._installed:
            return None
        from importlib.resources import files

        try:
            return Path(str(files(self._installed[name]) / f"{name}.yml"))
        except Exception as error:
            raise ConfigError(f"the package that offers the bundle '{name}' cannot be imported: {error}") from None

    @cached_property
    def _installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        with suppress(CordisError):  # Composing a profile says what is wrong.
            self._added(None)
        return {entry.name: entry.value for entry in entry_points(group=ENTRY_POINTS)}


def is_built_in(row: Row) -> bool:
    """Whether the row's plugin is part of dsh."""
    return row.name.startswith("dsh.")


def _parsed(document: Document) -> tuple[Bundle, Document]:
    return document.at().convert(document.value or {}, Bundle), document


def _built_in_only(rows: list[Row]) -> list[Row]:
    def visit(row: Row) -> Row:
        if row.group:
            return replace(row, config=_built_in_only(row.children))
        return row if is_built_in(row) else replace(row, disabled=True)

    return [visit(row) for row in rows]
