"""Installing packages into a folder of the home, with uv or else pip. dsh's own environment needs neither."""

import asyncio
import os
import re
import shutil
import site
import sys
import venv
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import Distribution, distributions
from pathlib import Path

from dsh.features.plugins import PluginError
from dsh.launch import Host
from dsh.launch.packages import Package, environment, modules_folder
from dsh.launch.profiles import ENTRY_POINTS

_OURSELVES = "dsh-py"


def canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def requirement(source: str, cwd: Path) -> str:
    """What to ask an installer for, given a path, a git URL or a package's name."""
    if source.startswith("-") or not source.strip():
        raise PluginError(f"'{source}' is not a file, a folder, a git URL or a package's name.")
    path = cwd / os.path.expanduser(source)
    if path.is_file() or any((path / name).exists() for name in ("pyproject.toml", "setup.py")):
        return str(path.resolve())
    if path.is_dir():
        raise PluginError(f"{path} is not a plugin: it has neither pyproject.toml nor __init__.py.")
    if scp := re.fullmatch(r"([\w.-]+@[\w.-]+):(?!//)(.+)", source):
        return f"git+ssh://{scp[1]}/{scp[2]}"
    if re.match(r"(https?|ssh|git|file)://", source) and not source.endswith((".whl", ".tar.gz", ".zip")):
        return f"git+{source}"
    if "://" not in source and (source.endswith(".py") or "/" in source or source.startswith(".")):
        raise PluginError(f"{path} does not exist.")
    return source


class Installer:
    def __init__(self, host: Host, folder: Path) -> None:
        self._host = host
        self._root = environment(folder)
        self._modules = modules_folder(folder)
        self._python = str(self._root / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))
        # What is in the workspace may be the agent's work.
        found = shutil.which("uv", path=host.env.get("PATH", ""))
        in_workspace = found and host.cwd in Path(found).absolute().parents and host.cwd != Path(host.user_home)
        self._uv = None if in_workspace else found

    @asynccontextmanager
    async def undone_on_failure(self) -> AsyncIterator[None]:
        backup = self._root.with_name(".packages.before")
        await asyncio.to_thread(shutil.rmtree, backup, ignore_errors=True)
        if self._root.exists():
            await asyncio.to_thread(shutil.copytree, self._root, backup, symlinks=True)
        try:
            yield
        except BaseException:
            shutil.rmtree(self._root, ignore_errors=True)
            with suppress(FileNotFoundError):
                backup.rename(self._root)
            raise
        await asyncio.to_thread(shutil.rmtree, backup, ignore_errors=True)

    async def install(self, wanted: str) -> tuple[str, Package]:
        """The package's name, and the bundles that it offers."""
        await asyncio.to_thread(self._prepare)
        before = self._stamps()
        options = ["--constraint", "constraints.txt"]
        if self._uv:
            options += ["--overrides", "overrides.txt", "--reinstall" if _named(wanted) is None else "--upgrade"]
        else:
            options += ["--upgrade"]
        await self._installer("install", *options, wanted)
        fresh = {name for name, stamp in self._stamps().items() if before.get(name) != stamp}
        name = _named(wanted) or next((name for name in fresh if self._is_direct(name)), None)
        name = name or next((name for name in before if self._came_from(name, wanted)), "")
        if not (found := self._installed().get(name)) or not (points := found.entry_points.select(group=ENTRY_POINTS)):
            raise PluginError(f"{wanted} is not a dsh plugin: it has no entry point in the group {ENTRY_POINTS}.")
        bundles = {point.name: f"{point.value.replace('.', '/')}/{point.name}.yml" for point in points}
        for file in bundles.values():
            if not (self._modules / file).exists():
                raise PluginError(f"{name} declares a bundle, but does not ship {file}.")
        return name, Package(wanted, bundles)

    async def uninstall(self, name: str) -> None:
        if name in self._installed():
            await self._installer("uninstall", *(() if self._uv else ["--yes"]), name)

    def _prepare(self) -> None:
        if not self._modules.exists() or not Path(self._python).exists():
            for stale in Path(self._python).parent.glob("python*"):
                stale.unlink()
            venv.create(self._root, symlinks=sys.platform != "win32")
        ours = [folder for folder in (*site.getsitepackages(), site.getusersitepackages()) if folder in sys.path]
        # pip counts what it can import as installed. uv does not, and must never look for dsh in a registry.
        (self._modules / "dsh.pth").write_text("".join(f"import site; site.addsitedir({each!a})\n" for each in ours))
        (self._root / "overrides.txt").write_text(f"{_OURSELVES}; sys_platform == 'none'\n")
        pins = {canonical(each.name): each.version for each in distributions(path=ours[::-1]) if each.name}
        (self._root / "constraints.txt").write_text("".join(f"{name}=={pins[name]}\n" for name in sorted(pins)))

    def _installed(self) -> dict[str, Distribution]:
        found = map(Distribution.at, self._modules.glob("*.dist-info"))
        return {canonical(each.name): each for each in found}

    def _stamps(self) -> dict[str, int]:
        records = self._modules.glob("*.dist-info/RECORD")
        return {canonical(Distribution.at(path.parent).name): path.stat().st_ctime_ns for path in records}

    def _is_direct(self, name: str) -> bool:
        found = self._installed()[name]
        return found.read_text("REQUESTED") is not None and found.read_text("direct_url.json") is not None

    def _came_from(self, name: str, wanted: str) -> bool:
        address = re.sub(r"@[^/]*$|#.*", "", wanted.removeprefix("git+"))
        found = self._installed().get(name)
        return found is not None and f'{address}"' in (found.read_text("direct_url.json") or "")

    async def _installer(self, action: str, *arguments: str) -> None:
        if self._uv:
            status, output = await self._run(self._uv, "pip", action, "--python", self._python, *arguments)
        else:
            await self._ensure_pip()
            quiet = ["--disable-pip-version-check", "--no-input"]
            status, output = await self._run(self._python, "-m", "pip", *quiet, action, *arguments)
        if status:
            ending = "\n".join(output.strip().splitlines()[-15:])
            raise PluginError(
                f"could not {action} {arguments[-1]}. It has to fit the versions that dsh uses.\n{ending}"
            )

    async def _ensure_pip(self) -> None:
        for attempt in (["-c", "import pip"], ["-m", "ensurepip"]):
            if (await self._run(self._python, *attempt))[0] == 0:
                return
        raise PluginError("this Python comes without pip. Install uv, or your system's python3-venv package.")

    async def _run(self, *argv: str) -> tuple[int, str]:
        # Not in the workspace, whose files would configure the installer.
        process = await asyncio.create_subprocess_exec(
            *argv,
            cwd=self._root,
            env={**self._host.env, "GIT_TERMINAL_PROMPT": "0"},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        try:
            output, _ = await process.communicate()
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        return await process.wait(), output.decode(errors="replace")


def _named(wanted: str) -> str | None:
    """The package's name, where the requirement gives it."""
    match = re.match(r"([A-Za-z0-9][\w.-]*)\s*($|[\[<>=!~@;(])", wanted)
    return canonical(match[1]) if match else None
