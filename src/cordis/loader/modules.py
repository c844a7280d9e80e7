"""From a row's name to its plugin."""

import importlib
import importlib.util
import sys
import zlib
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from cordis.errors import CordisError
from cordis.plugin import Plugin

#: A plugin may declare `api = N`. A kernel with another number refuses it, rather than let it fail halfway.
API_VERSION = 1


class _FreshSource(SourceFileLoader):
    """Always compiles: cached bytecode misses a second edit of the same length within a second."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def locate(name: str, document: Path) -> str:
    """`name`, made absolute if it is a file's."""
    is_file = name.startswith((".", "/", "~")) or name.partition(":")[0].endswith(".py")
    return str((document.parent / Path(name).expanduser()).resolve()) if is_file else name


def load_plugin(located: str) -> Plugin:
    target, _, attribute = located.rpartition(":")
    if not attribute.isidentifier() or not target:
        target, attribute = located, ""
    module = _import_file(Path(target)) if Path(target).is_absolute() else _import_module(target)
    if isinstance(wanted := getattr(module, "api", None), int) and wanted != API_VERSION:
        raise CordisError(f"it was written for plugin API {wanted}, and this is API {API_VERSION}. Update one of them.")
    if not attribute and not hasattr(module, "apply"):
        raise CordisError(f"{target} has no function apply(ctx).")
    return Plugin.of(getattr(module, attribute) if attribute else module)


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise CordisError(f"no module '{name}' is installed. For a file, write its path, as in ./plugin.py") from None


def _import_file(path: Path) -> ModuleType:
    """Import it as part of a package made of its folder, so that `from . import helper` works."""
    if not path.exists():
        raise CordisError(f"{path} does not exist.")
    folder = str(path.parent)
    package = f"cordis_local_{zlib.crc32(bytes(path.parent)):08x}"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [folder]
        sys.modules[package] = importlib.util.module_from_spec(spec)
    sys.path_importer_cache[folder] = FileFinder(folder, (_FreshSource, [".py"]))
    return importlib.import_module(f"{package}.{path.stem}")
