"""One running language server, and what it knows of the files."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from posixpath import basename, join, splitext
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from msgspec.structs import replace

from cordis import Context
from dsh.core.data import Json
from dsh.core.tools import Call, ToolError
from dsh.features.lsp import ServerSettings
from dsh.features.lsp.connection import Connection
from dsh.features.lsp.progress import Progress
from dsh.safety.sandbox import Policy
from dsh.world.fs import FS, Stat
from dsh.world.search import SEARCH, Scope
from dsh.world.shell import SHELL, Running
from dsh.world.subprocess import SUBPROCESS, Command

_LANGUAGES = {
    "python": "py pyi", "typescript": "ts mts cts", "typescriptreact": "tsx", "javascript": "js mjs cjs",
    "javascriptreact": "jsx", "rust": "rs", "c": "c h", "cpp": "cc cpp cxx hh hpp", "ruby": "rb", "csharp": "cs",
}  # fmt: skip
_CAPABILITIES = {
    "textDocument": {
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "publishDiagnostics": {"versionSupport": True},
        "diagnostic": {},
    },
    "window": {"workDoneProgress": True},
    "workspace": {"didChangeWatchedFiles": {"dynamicRegistration": True}},
}
_CREATED, _CHANGED, _DELETED = 1, 2, 3
#: Seconds to wait for a server that sends diagnostics when it likes, and for more after the first.
_PUSH_WAIT, _PUSH_SETTLE = 10, 0.2


def uri_of(path: str) -> str:
    return "file://" + quote(path, errors="surrogateescape")


def path_of(uri: str) -> str:
    return unquote(urlsplit(uri).path, errors="surrogateescape") if uri.startswith("file:") else uri


class Server:
    def __init__(self, ctx: Context, settings: ServerSettings, policy: Policy, running: Running) -> None:
        self.policy = policy
        self.connection = Connection(basename(settings.command[0]), running.process, self._heard)
        self.capabilities: Json = {}
        self.progress = Progress()
        #: Files may have changed in ways that it has not been told of.
        self.behind = False
        self._ctx, self._settings = ctx, settings
        self._versions = count(1)
        self._open: tuple[str, int] = "", 0
        self._pushed: asyncio.Queue[list[Json]] = asyncio.Queue()
        #: It has pushed diagnostics, and so has read the project; and it has named the version that they are for.
        self._has_pushed, self._pushes_versions = asyncio.Event(), False
        self._files: dict[str, str] = {}
        self._serving = ctx.spawn(self.connection.serve(), f"language server {self.connection.name}")
        self._serving.add_done_callback(self._ended)

    async def initialize(self) -> None:
        root = self.policy.workspace
        folders = [{"uri": uri_of(root), "name": basename(root)}]
        # In the sandbox our process id means nothing, and a server would take us for dead.
        params = {"processId": None, "rootUri": uri_of(root), "workspaceFolders": folders}
        more = {"capabilities": _CAPABILITIES, "initializationOptions": self._settings.options}
        self._files = await self._survey()
        self.capabilities = (await self.connection.request("initialize", params | more))["capabilities"]
        await self.connection.notify("initialized", {})

    async def stop(self) -> None:
        self._serving.cancel()
        await asyncio.wait([self._serving])

    async def catch_up(self) -> None:
        """Servers leave it to the editor to watch the files."""
        if self.behind:
            old, new = self._files, await self._survey()
            changes = {path: _CHANGED if path in old else _CREATED for path in new if old.get(path) != new[path]}
            await self._tell(changes | dict.fromkeys(old.keys() - new.keys(), _DELETED))
            self._files, self.behind = new, False

    async def changed(self, path: str) -> None:
        await self._tell({path: _CHANGED if path in self._files else _CREATED})
        self._files[path] = ""

    @asynccontextmanager
    async def opened(self, path: str, text: str) -> AsyncIterator[Json]:
        """Gives the parameters that name the document."""
        ending = splitext(path)[1][1:]
        language = next((name for name, endings in _LANGUAGES.items() if ending in endings.split()), ending)
        document, version = {"uri": uri_of(path)}, next(self._versions)
        self._open, self._pushed = (path, version), asyncio.Queue()
        content = {"languageId": language, "version": version, "text": text}
        await self.connection.notify("textDocument/didOpen", {"textDocument": document | content})
        try:
            if version == 1 and not self._is_pulled:  # Until then, pyright knows of no other file, and does not say so.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_pushed.wait(), _PUSH_WAIT)
            yield {"textDocument": document}
        finally:
            self._open = "", 0
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await self.connection.notify("textDocument/didClose", {"textDocument": document})

    async def request(self, method: str, params: Json) -> Any:
        """Work that opening a file sets off is known only once the server has answered."""
        answer = await self.connection.request(method, params)
        return await self.connection.request(method, params) if await self.progress.wait() else answer

    async def diagnostics(self, document: Json) -> list[Json]:
        if self._is_pulled:
            return list((await self.request("textDocument/diagnostic", document))["items"])
        found: list[Json] | None = None
        with suppress(TimeoutError):
            async with asyncio.timeout(_PUSH_WAIT):
                while True:
                    found = await asyncio.wait_for(self._pushed.get(), None if found is None else _PUSH_SETTLE)
        if found is None:
            raise ToolError(f"{self.connection.name} sent no diagnostics in {_PUSH_WAIT} s. Try again.")
        return found

    @property
    def _is_pulled(self) -> bool:
        return self.capabilities.get("diagnosticProvider") is not None

    def _ended(self, _: object) -> None:
        self.progress.abandon()
        self._has_pushed.set()

    def _heard(self, method: str, params: Any) -> None:
        self.progress.heard(method, params)
        if method != "textDocument/publishDiagnostics":
            return
        self._has_pushed.set()
        # From such a server, those without a version only clear what it said before the file was closed.
        self._pushes_versions |= params.get("version") is not None
        path, version = self._open
        if path_of(params["uri"]) == path and params.get("version") == (version if self._pushes_versions else None):
            self._pushed.put_nowait(params["diagnostics"])

    async def _tell(self, changes: dict[str, int]) -> None:
        if changes:
            events = [{"uri": uri_of(path), "type": kind} for path, kind in changes.items()]
            await self.connection.notify("workspace/didChangeWatchedFiles", {"changes": events})

    async def _survey(self) -> dict[str, str]:
        root, endings = self.policy.workspace, (*self._settings.extensions, ".toml", "config.json", ".mod")
        versions: dict[str, str] = {}
        async for names in self._ctx[SEARCH].files(Scope(root, self.policy, names=[f"*{end}" for end in endings])):
            glance = await self._ctx[FS].glance((), [join(root, name) for name in names if name.endswith(endings)])
            versions |= {path: stat.version for path, stat in glance.stats.items() if isinstance(stat, Stat)}
        return versions


async def start(ctx: Context, call: Call, settings: ServerSettings, policy: Policy, seconds: float) -> Server:
    name, *arguments = settings.command
    if not (program := await ctx[SUBPROCESS].which(name)):
        raise ToolError(f"the language server {name} is not on PATH. The user can mend languageServers in settings.")
    variables = {"CARGO_TARGET_DIR": f"{policy.temp}/.cache/cargo-target"}
    command = Command([program, *arguments], policy.workspace, variables, stdin=True)
    try:
        running = await ctx[SHELL].spawn(ctx, call, _read_only(policy), command)
    except ToolError as error:
        if error.code != "SANDBOX_DENIED" or policy.mode == "read-only":
            raise
        # Nothing can confine it, so it is a command like any other.
        running = await ctx[SHELL].spawn(ctx, call, policy, command)
    server = Server(ctx, settings, policy, running)
    try:
        async with asyncio.timeout(seconds):
            await server.initialize()
    except BaseException:
        await server.stop()
        raise
    return server


def _read_only(policy: Policy) -> Policy:
    """Servers run a project's build scripts and macros, and nobody is asked first."""
    writable = (policy.temp, *([policy.cache] if policy.cache and policy.cache in policy.writable else []))
    policy = replace(policy, network=False, variables=(), sockets=())
    return replace(policy, mode="read-only", writable=writable, protected=(), anchors=())
