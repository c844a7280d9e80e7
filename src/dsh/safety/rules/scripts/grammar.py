"""The parser for bash."""

import importlib.util
from functools import cache
from importlib.machinery import PathFinder

from tree_sitter import Language, Parser


@cache
def parser() -> Parser:
    # The package around the compiled grammar spends 10 ms on imports for its highlighting queries.
    package = importlib.util.find_spec("tree_sitter_bash")
    spec = package and PathFinder.find_spec("tree_sitter_bash._binding", package.submodule_search_locations)
    if not spec or not spec.loader:
        raise ImportError("tree-sitter-bash is not installed")
    spec.loader.exec_module(binding := importlib.util.module_from_spec(spec))
    return Parser(Language(binding.language()))
