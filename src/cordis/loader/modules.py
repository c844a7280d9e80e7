"""From a row's name to its plugin."""

import importlib
import os
from pathlib import Path
from types import ModuleType

from cordis.errors import CordisError
from cordis.loader.sources import Sources
from cordis.plugin import Plugin

#: A plugin may declare `api = N`. A kernel with another number refuses it, rather than let it fail halfway.
API_VERSION = 1


def locate(name: str, document: Path) -> str:
    """`name`, made absolute if it is a file's."""
    is_file = name.startswith((".", "/", "~")) or name.partition(":")[0].endswith(".py")
    return os.path.realpath(document.parent / os.path.expanduser(name)) if is_file else name


def load_plugin(located: str, sources: Sources) -> tuple[ModuleType, Plugin]:
    target, _, attribute = located.rpartition(":")
    if not attribute.isidentifier() or not target:
        target, attribute = located, ""
    module = sources.import_file(Path(target)) if Path(target).is_absolute() else _import_module(target)
    if isinstance(wanted := getattr(module, "api", None), int) and wanted != API_VERSION:
        raise CordisError(f"it was written for plugin API {wanted}, and this is API {API_VERSION}. Update one of them.")
    if not attribute and not hasattr(module, "apply"):
        raise CordisError(f"{target} has no function apply(ctx).")
    return module, Plugin.of(getattr(module, attribute) if attribute else module)


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise CordisError(f"no module '{name}' is installed. For a file, write its path, as in ./plugin.py") from None
