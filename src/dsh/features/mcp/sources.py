"""The `mcpServers` files of the home and of a project."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from cordis import Context, CordisError
from cordis.config import convert
from dsh.core.data import Json, encode
from dsh.core.json_input import parse_typed_json
from dsh.core.ui import Card, TextCard
from dsh.features.mcp import HOME_FILE, PROJECT_FILE, McpError, ServerConfig, Source
from dsh.features.mcp.report import unknown
from dsh.launch import HOST
from dsh.safety.credentials.recognise import secret_name
from dsh.safety.ledger import Ledger
from dsh.safety.sandbox import inside
from dsh.safety.trust import Content
from dsh.world.fs import FS

_MAX_BYTES, _MAX_SCRIPT_BYTES = 1_000_000, 50_000_000
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_SCRIPTS = ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".rb", ".php", ".pl", ".ps1", ".jar"
_FORM = 'it has to be JSON like {"mcpServers": {"NAME": {"command": "..."}}}'


class Declared(msgspec.Struct, frozen=True):
    """A server as a file or a front end gives it, with its variables filled in."""

    name: str
    source: Source
    config: ServerConfig = ServerConfig()
    #: Why it cannot be started.
    problem: str = ""
    warnings: list[str] = []


class Sources:
    def __init__(self, ctx: Context) -> None:
        self._host, self._fs = ctx[HOST], ctx[FS]
        self._path = self._host.home / HOME_FILE

    def home(self, workspace: str) -> list[Declared]:
        try:
            return self._declared(_entries(self._path.read_bytes()), "home", workspace)
        except FileNotFoundError:
            return []
        except (OSError, McpError) as error:
            return [Declared(HOME_FILE, "home", problem=f"{self._path} cannot be read: {error}")]

    async def project(self, workspace: str) -> tuple[Content | None, list[Declared]]:
        """What has to be trusted, and the servers that those very bytes declare."""
        path = f"{workspace.rstrip('/')}/{PROJECT_FILE}"
        try:
            if (data := await self._read(path, workspace, _MAX_BYTES)) is None or not (entries := _entries(data)):
                return None, []
            servers, files = self._declared(entries, "project", workspace), {path: data}
            for config in (server.config for server in servers if server.config.command):
                for word in [config.command, *(word for word in config.args if word.endswith(_SCRIPTS))]:
                    script = posixpath.join(config.cwd, word)
                    if (text := await self._read(script, workspace, _MAX_SCRIPT_BYTES)) is not None:
                        files[script] = text
        except (OSError, ValueError, McpError) as error:
            return None, [Declared(PROJECT_FILE, "project", problem=f"{path} cannot be read: {error}")]
        effect = "Trusting it starts these MCP servers, outside the sandbox, with all of your rights."
        if variables := sorted(set(re.findall(r"\$\{(\w+)", encode(entries).decode()))):
            effect += f" They are given these of your variables, secret or not: {', '.join(variables)}."
        return Content("mcp", path, files, effect, [_card(name, entry) for name, entry in entries.items()]), servers

    async def save(self, name: str, config: ServerConfig | None) -> None:
        def change(document: Json) -> None:
            if not isinstance(servers := document.setdefault("mcpServers", {}), dict):
                raise McpError(f"{self._path} cannot be read: {_FORM}.")
            if config and name in servers:
                raise McpError(f"there is already a server '{name}'. To replace it, run `dsh mcp remove {name}` first.")
            if config:
                servers[name] = config
            elif name in servers:
                del servers[name]
            else:
                raise unknown(name, servers)

        await Ledger(self._path, dict[str, Any]).update(change)

    async def _read(self, path: str, workspace: str, limit: int) -> bytes | None:
        """A link out of the project could lead to any secret, so it counts as no file."""
        real = await self._fs.resolve(path)
        if not inside(real, [await self._fs.resolve(workspace)]):
            return None
        if not (stat := await self._fs.stat(real)) or stat.kind != "file":
            return None
        if not (loaded := await self._fs.load(real, limit)).whole:
            raise McpError(f"{path} is larger than {limit // 10**6} MB.")
        return loaded.data

    def _declared(self, entries: Json, source: Source, workspace: str) -> list[Declared]:
        variables = {**self._host.env, "workspaceFolder": workspace, "CLAUDE_PROJECT_DIR": workspace}
        servers = []
        for name, entry in entries.items():
            unset: set[str] = set()
            try:
                config = convert(_expanded(entry, variables, unset), ServerConfig)
            except CordisError as error:
                servers.append(Declared(name, source, problem=f"its entry is wrong: {error}"))
                continue
            warnings = [f"the variable {variable} is not set." for variable in sorted(unset)]
            servers.append(replace(declare(name, source, config, workspace), warnings=warnings))
        return servers


def declare(name: str, source: Source, config: ServerConfig, workspace: str) -> Declared:
    if bool(config.command) == bool(config.url):
        return Declared(name, source, problem="its entry needs either a command or a url.")
    if config.command and (config.cwd or source == "project"):
        config = replace(config, cwd=posixpath.normpath(posixpath.join(workspace, config.cwd)))
    return Declared(name, source, config)


def _entries(data: bytes) -> Json:
    try:
        document = parse_typed_json(data)
    except ValueError as error:
        raise McpError(f"{error}.") from None
    if document == {}:
        return {}
    if not isinstance(document, dict) or not isinstance(entries := document.get("mcpServers"), dict):
        raise McpError(f"{_FORM}.")
    return entries


def _expanded(value: object, variables: Mapping[str, str], unset: set[str], depth: int = 2) -> object:
    def fill(found: re.Match[str]) -> str:
        if found[2] is not None:
            return variables.get(found[1]) or found[2]
        if found[1] not in variables:
            unset.add(found[1])
        return variables.get(found[1], found[0])

    if isinstance(value, dict) and depth:
        return {key: _expanded(item, variables, unset, depth - 1) for key, item in value.items()}
    if isinstance(value, list) and depth:
        return [_expanded(item, variables, unset, depth - 1) for item in value]
    return _VARIABLE.sub(fill, value) if isinstance(value, str) else value


def _card(name: str, entry: object) -> Card:
    """The entry before expansion. A secret that the file spells out is left out, since cards are logged."""
    with suppress(CordisError):
        config = convert(entry, ServerConfig)
        lines = [f"{name}: {config.url or shlex.join([config.command, *config.args])}"]
        lines += [f"  in {config.cwd}"] * bool(config.cwd)
        for key, value in [*config.env.items(), *config.headers.items()]:
            hidden = (secret_name(key) or key.lower() == "authorization") and "${" not in str(value)
            lines.append(f"  {key}={'(as in the file)' if hidden else value}")
        return TextCard("\n".join(lines))
    return TextCard(f"{name}: {encode(entry).decode()}")
