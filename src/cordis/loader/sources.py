"""Plugins that are files: importing them from source, and setting aside the ones that have since changed."""

import ast
import importlib
import importlib.util
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

import msgspec

from cordis.errors import CordisError
from cordis.files import read_if_possible

_numbers = itertools.count(1)


class _Source(msgspec.Struct, frozen=True):
    path: Path
    text: bytes
    #: The modules that its relative imports may name.
    imports: set[str] = set()


class Sources:
    """Each folder of plugins becomes a package, so that `from . import helper` works. This is their import hook."""

    def __init__(self) -> None:
        #: Sees each file's bytes before they run, and raises to refuse them.
        self.vet: Callable[[Path, bytes], None] = lambda path, text: None
        #: Every file that was wanted, whether or not it loaded, and what it held when last read.
        self.files: dict[Path, bytes | None] = {}
        self._prefix = f"cordis_local_{next(_numbers)}_"
        self._packages: dict[Path, str] = {}
        self._loaded: dict[str, _Source] = {}

    def import_file(self, path: Path) -> ModuleType:
        if not path.exists():
            self.files[path] = None
            raise CordisError(f"{path} does not exist.")
        if not self._packages:
            sys.meta_path.insert(0, self)
        if path.parent not in self._packages:
            spec = ModuleSpec(f"{self._prefix}{len(self._packages)}", None, is_package=True)
            spec.submodule_search_locations = [str(path.parent)]
            sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            self._packages[path.parent] = spec.name
        return importlib.import_module(f"{self._packages[path.parent]}.{path.stem}")

    def find_spec(
        self, name: str, folders: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(self._prefix) or not folders:
            return None
        spec = FileFinder(next(iter(folders)), (SourceFileLoader, [".py"])).find_spec(name)
        if spec and spec.origin:
            spec.loader = _FromSource(name, spec.origin, self._compile)
        return spec

    @contextmanager
    def renewing(self) -> Iterator[None]:
        """Within the block, files that changed, and those that import them, load anew. If it raises, the old return."""
        modules, loaded = self._modules(), dict(self._loaded)
        stale = {name for name, source in loaded.items() if read_if_possible(source.path) != source.text}
        while more := {name for name in loaded.keys() - stale if _depends(name, loaded[name], stale)}:
            stale |= more
        self._install({name: module for name, module in modules.items() if name not in stale})
        try:
            yield
        except BaseException:
            self._install(modules)
            self._loaded = loaded
            raise

    def close(self) -> None:
        if self._packages:
            sys.meta_path.remove(self)
            self._install({})
            self._packages.clear()

    def _compile(self, name: str, path: Path) -> CodeType:
        text = self.files[path] = path.read_bytes()
        self.vet(path, text)
        tree = ast.parse(text, str(path))
        package = name if path.name == "__init__.py" else name.rpartition(".")[0]
        self._loaded[name] = _Source(path, text, set(_relative_imports(tree, package)))
        return compile(tree, str(path), "exec", dont_inherit=True)

    def _modules(self) -> dict[str, ModuleType]:
        if not self._packages:
            return {}
        return {name: module for name, module in list(sys.modules.items()) if name.startswith(self._prefix)}

    def _install(self, modules: dict[str, ModuleType]) -> None:
        """Make these our only modules. A package also holds its submodules as attributes."""
        for name, module in self._modules().items():
            if modules.get(name) is not module:
                parent, _, attribute = name.rpartition(".")
                if parent in modules and getattr(modules[parent], attribute, None) is module:
                    delattr(modules[parent], attribute)
                del sys.modules[name]
                self._loaded.pop(name, None)
        sys.modules.update(modules)


class _FromSource(SourceFileLoader):
    """Always compiles: cached bytecode misses a second edit of the same length within a second."""

    def __init__(self, name: str, path: str, compile: Callable[[str, Path], CodeType]) -> None:
        super().__init__(name, path)
        self._compile = compile

    def get_code(self, fullname: str) -> CodeType:
        return self._compile(fullname, Path(self.path))


def _depends(name: str, source: _Source, others: set[str]) -> bool:
    return name.rpartition(".")[0] in others or not source.imports.isdisjoint(others)


def _relative_imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = ".".join(filter(None, [package.rsplit(".", node.level - 1)[0], node.module]))
            yield module
            yield from (f"{module}.{alias.name}" for alias in node.names)
