"""Packages that `dsh plugin add` has installed. They are kept apart from dsh's own, which an upgrade replaces."""

import importlib
import sys
from pathlib import Path

from cordis import Options
from cordis.loader import Document

#: Lists them, in the home or in a profile's folder. They are in a virtual environment, `packages`, beside it.
PACKAGES_FILE = "packages.yml"


class Package(Options):
    #: What was given to `dsh plugin add`.
    source: str
    #: Each bundle's file, from the folder of installed modules.
    bundles: dict[str, str] = {}


def environment(folder: Path) -> Path:
    return folder / "packages"


def modules_folder(folder: Path) -> Path:
    version = "lib/python{}.{}".format(*sys.version_info)
    return environment(folder) / ("Lib" if sys.platform == "win32" else version) / "site-packages"


def listed(listing: Document) -> dict[str, Package]:
    return listing.at().convert(listing.value or {}, dict[str, Package])


def offered_bundles(listing: Document) -> dict[str, Path]:
    """Also makes the packages importable, after all of dsh's own."""
    modules = modules_folder(listing.path.parent)
    if str(modules) not in sys.path:
        sys.path.append(str(modules))
    importlib.invalidate_caches()
    found = {}
    for name, package in listed(listing).items():
        for bundle, file in package.bundles.items():
            if not (modules / file).exists():
                raise listing.at(name).error(
                    f"{name} is not installed for this version of Python. Run `dsh plugin add {package.source}`, "
                    f"or `dsh plugin remove {name}`."
                )
            found[bundle] = modules / file
    return found
