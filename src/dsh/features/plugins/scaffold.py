"""A new plugin: a package with a tool, a config, a bundle and a test."""

import os
import re
from pathlib import Path
from string import Template

from cordis.loader import API_VERSION, walk
from dsh.features.plugins import PluginError
from dsh.features.plugins.trial import COMMON_PROFILE
from dsh.launch.profiles import BUILT_IN, Profiles

_TEMPLATES = Path(__file__).with_name("template")
_FILES = {
    "pyproject.toml": "project.txt",
    "$module/$name.yml": "bundle.txt",
    "$module/__init__.py": "plugin.txt",
    "tests/test_$word.py": "test.txt",
}


def scaffold(parent: Path, name: str) -> Path:
    if len(name) > 40 or not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name):
        raise PluginError("a plugin's name is up to 40 small letters, digits and dashes, such as word-count.")
    ours = [row.id for row in walk(Profiles(Path(os.devnull)).rows(COMMON_PROFILE))]
    if name in ("py", *ours) or (BUILT_IN / f"{name}.yml").exists():
        raise PluginError(f"dsh itself uses the name '{name}'. Choose another.")
    folder, word = parent / name, name.replace("-", "_")
    values = {"name": name, "word": word, "module": f"dsh_{word}", "api": API_VERSION}
    try:
        folder.mkdir()
        for file, template in _FILES.items():
            path = folder / Template(file).substitute(values)
            path.parent.mkdir(exist_ok=True)
            text = (_TEMPLATES / template).read_text(encoding="utf-8")
            path.write_text(Template(text).substitute(values), encoding="utf-8")
    except OSError as error:
        raise PluginError(f"{folder} cannot be made: {error.strerror}. Choose another name or folder.") from None
    return folder
