"""Reading hook files. A mistake costs only the hook that it is in, and is named."""

import asyncio
import re
from pathlib import Path
from posixpath import dirname
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from cordis import did_you_mean
from dsh.core.json_input import parse_typed_json
from dsh.features.hooks import Dialect, Hook, HookFile
from dsh.features.hooks.matching import matches_name
from dsh.safety.sandbox import inside
from dsh.world.fs import FileSystem
from dsh.world.fs.project import Project
from dsh.world.fs.text import Encoding

MAX_BYTES = 1_000_000
EVENTS = (
    "SessionStart", "SessionEnd", "UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse",
    "PostToolUseFailure", "Stop", "SubagentStart", "SubagentStop", "PreCompact", "PostCompact", "Notification",
)  # fmt: skip

Origin = Literal["home", "user", "project"]


class _Settings(msgspec.Struct, rename="camel"):
    hooks: dict[str, Any] = {}
    disable_all_hooks: bool = False


class _Group(msgspec.Struct):
    hooks: list[Any]
    matcher: str | None = None


class _Handler(msgspec.Struct):
    type: str = "command"
    command: str = ""
    args: tuple[str, ...] | None = None
    condition: str = msgspec.field(default="", name="if")
    background: bool = msgspec.field(default=False, name="async")
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    shell: Literal["bash", "powershell"] = "bash"


async def of_user(paths: list[str], own: str) -> list[HookFile]:
    """Files on this machine, of which `own` is the one in our home."""

    def read(path: str) -> HookFile:
        origin: Origin = "home" if path == own else "user"
        dialect: Dialect = "dsh" if path == own else "claude" if path.endswith("/settings.json") else "codex"
        try:
            with Path(path).open("rb") as file:
                return parse(path, origin, dialect, file.read(MAX_BYTES + 1))
        except OSError as error:
            return _unreadable(path, origin, error)

    return _in_force(await asyncio.to_thread(lambda: list(map(read, paths)))) if paths else []


async def of_project(fs: FileSystem, project: Project) -> list[HookFile]:
    async def read(path: str) -> HookFile:
        dialects: dict[str, Dialect] = {".claude": "claude", ".codex": "codex", ".dsh": "dsh"}
        try:
            if not inside(resolved := await fs.resolve(path), [project.root]):
                return HookFile(path, "project", problems=["it links to a file outside the project."])
            return parse(path, "project", dialects[path.split("/")[-2]], (await fs.load(resolved, MAX_BYTES + 1)).data)
        except OSError as error:
            return _unreadable(path, "project", error)

    return _in_force(await asyncio.gather(*map(read, project.paths)))


def parse(path: str, origin: Origin, dialect: Dialect, data: bytes) -> HookFile:
    if len(data) > MAX_BYTES:
        return HookFile(path, origin, problems=[f"it is past the limit of {MAX_BYTES // 10**6} MB."])
    try:
        settings = msgspec.convert(_decode(path, data), _Settings)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        return HookFile(path, origin, problems=[f"no hook in it runs until this is mended: {error}."])
    file = HookFile(path, origin, [], [], settings.disable_all_hooks)
    for event, groups in settings.hooks.items():
        if event in EVENTS:
            for group in groups if isinstance(groups, list) else [groups]:
                _add_group(file, event, dialect, group)
        elif groups and (dialect, event) != ("codex", "state"):  # Codex keeps its own record of trust there.
            file.problems.append(f"the event {event} is not supported.{did_you_mean(event, EVENTS)}")
    return file


def _decode(path: str, data: bytes) -> object:
    if not path.endswith(".toml"):
        return parse_typed_json(data)
    import tomllib

    encoding = Encoding.of(data)
    return tomllib.loads(data[len(encoding.mark) :].decode(encoding.codec))


def _add_group(file: HookFile, event: str, dialect: Dialect, written: object) -> None:
    try:
        group = msgspec.convert(written, _Group)
        matches_name(matcher := group.matcher or "", [""])
    except (msgspec.ValidationError, re.error, OverflowError, RecursionError, ValueError) as error:
        is_shape = isinstance(error, msgspec.ValidationError)
        cause = error if is_shape else f"its matcher is not a regular expression: {error}"
        file.problems.append(f"a group of {event} hooks is skipped: {cause}.")
        return
    for entry in group.hooks:
        try:
            it = msgspec.convert(entry, _Handler, strict=False)
            if it.type != "command":
                raise ValueError(f"the type '{it.type}' is not supported, only 'command'")
            if not it.command.strip():
                raise ValueError("it has no command")
        except (ValueError, msgspec.ValidationError) as error:
            file.problems.append(f"a {event} hook is skipped: {error}.")
            continue
        file.hooks.append(
            Hook(event, it.command, dialect, it.args, matcher, it.condition, it.timeout, it.background, it.shell)
        )


def _unreadable(path: str, origin: Origin, error: OSError) -> HookFile:
    absent = isinstance(error, FileNotFoundError)
    return HookFile(path, origin, problems=[] if absent else [f"it cannot be read: {error.strerror}."])


def _in_force(files: list[HookFile]) -> list[HookFile]:
    disabled = {dirname(file.path) for file in files if file.disables}
    return [replace(file, disables=dirname(file.path) in disabled) for file in files if file.hooks or file.problems]
