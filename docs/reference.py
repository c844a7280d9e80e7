"""Writes reference.md from the code. Run it with `make reference`."""

import ast
import asyncio
import importlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

import dsh
from cordis import Context, Plugin
from cordis.loader import Row, walk
from dsh.core.agent import AGENTS
from dsh.core.commands import COMMANDS
from dsh.core.session import SESSIONS
from dsh.core.tools import TOOLS
from dsh.launch import Host
from dsh.launch.boot import boot
from dsh.launch.profiles import BUILT_IN, Profiles

SOURCE = Path(dsh.__file__).parents[1]
TARGET = Path(__file__).with_suffix(".md")
NO_HOME = Path(os.devnull)
MODES = ("Emit", "Parallel", "Serial", "Bail", "Waterfall")


class Constant(msgspec.Struct):
    """A key, event, log event type or setting, as the source declares it."""

    kind: str
    name: str
    module: str
    variable: str
    types: str
    comment: str

    @property
    def place(self) -> str:
        return f"`{self.module}.{self.variable}`"

    @property
    def value(self) -> Any:
        return getattr(importlib.import_module(self.module), self.variable)


def constants() -> Iterator[Constant]:
    for path in sorted(SOURCE.glob("**/*.py")):
        text = path.read_text(encoding="utf-8")
        module = ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.parse(text).body:
            match node:
                case ast.Assign([ast.Name(variable)], ast.Call(maker, [ast.Constant(str(name)), *_])):
                    declared = ast.unparse(maker)
                case ast.AnnAssign(ast.Name(variable), annotation, ast.Call(_, [ast.Constant(str(name)), *_])):
                    declared = ast.unparse(annotation)
                case _:
                    continue
            kind, _, types = declared.removesuffix("]").partition("[")
            above = "".join(text.splitlines(keepends=True)[: node.lineno - 1])
            comment = re.search(r"(^#:.*\n)*\Z", above, re.MULTILINE)[0].replace("#:", "")
            yield Constant(kind, name, module, variable, types, " ".join(comment.split()))


def table(title: str, note: str, columns: str, rows: Iterable[list[str]]) -> str:
    cells = [columns.split(", "), ["---"] * len(columns.split(", ")), *rows]
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells)
    return "\n\n".join(filter(None, [f"## {title}", note, "\n".join(lines)]))


def code(words: Iterable[str]) -> str:
    return ", ".join(f"`{word}`" for word in words)


def keys(shape: Any) -> str:
    return code(getattr(shape, "__struct_encode_fields__", ()))


def shown(default: Any) -> str:
    if isinstance(default, msgspec.Struct):
        return options(type(default))
    return f"`{msgspec.json.encode(default).decode()}`"


def options(config: Any) -> str:
    """Each key, with its default where that is a plain value."""
    fields = msgspec.structs.fields(config) if config else ()
    return code(
        field.encode_name
        + (f": {msgspec.json.encode(field.default).decode()}" if isinstance(field.default, int | float | str) else "")
        for field in fields
    )


def rows() -> Iterator[list[str]]:
    found: dict[str, Row] = {}
    for path in sorted(BUILT_IN.glob("*.yml")):
        profiles = Profiles(NO_HOME)
        if path.stem in profiles.commands() or profiles.flags([path.stem]) or path.stem == "live":
            profiles.layers = list(profiles.flags([path.stem]))
            composed = walk(profiles.rows("base" if profiles.layers else path.stem))
            found |= {row.id: row for row in composed if row.origin.document.path == path or row.id not in found}
    found |= {row.id: row for row in walk(Profiles(NO_HOME).rows("live"))}
    for row in sorted(found.values(), key=lambda row: (row.origin.document.layer, row.id)):
        if not row.group:
            name, _, attribute = row.name.partition(":")
            module = importlib.import_module(name)
            config = Plugin.of(getattr(module, attribute) if attribute else module).config
            bundle = row.origin.document.layer.removeprefix("bundle ")
            yield [f"`{row.id}`{' (off)' * (row.disabled is True)}", bundle, f"`{row.name}`", options(config)]


async def offered() -> tuple[list[list[str]], list[list[str]]]:
    """The slash commands and the tools of a profile that stays open."""
    with tempfile.TemporaryDirectory() as folder:
        home, workspace = Path(folder, "home"), Path(folder, "workspace")
        home.mkdir()
        workspace.mkdir()
        (home / "cordis.patch.yml").write_text("- {id: workshop, disabled: false}")
        host = Host(home, workspace, {"HOME": folder, "PATH": ""}, "live", [])
        async with boot(host, partial(Profiles(home).compose, "live")) as root:
            agent = await root[AGENTS].create(root[SESSIONS].create(str(workspace)))
            commands = root[COMMANDS].available(agent).items()
            return [[f"`{f'/{name} {each.usage}'.strip()}`", each.summary] for name, each in commands], tools(root)


def tools(root: Context) -> list[list[str]]:
    found = []
    for name, entry in root[TOOLS]._tools.visible().items():  # Withheld ones too, which the service does not give.
        schema = entry.value.parameters
        parameters = (key + "?" * (key not in schema.get("required", ())) for key in schema.get("properties", ()))
        found.append([f"`{name}`", code(parameters), entry.owner.fiber.name])
    return found


async def reference() -> str:
    declared = sorted(constants(), key=lambda constant: constant.name)

    def of(*kinds: str) -> list[Constant]:
        return [constant for constant in declared if constant.kind in kinds]

    commands, tool_rows = await offered()
    subcommands = [[f"`dsh {name}`", summary] for name, summary in Profiles(NO_HOME).commands().items()]
    sections = [
        "# Reference\n\nGenerated from the code by `make reference`.",
        table("Commands", "", "Command, What it does", [*subcommands, *commands]),
        table(
            "Tools",
            "A tool with nothing behind it is not offered. Those made for one agent, as from MCP, are not here.",
            "Tool, Parameters, Row",
            tool_rows,
        ),
        table(
            "Settings",
            "The keys of `settings.yml`.",
            "Key, Default or keys, Declared as",
            ([f"`{each.name}`", shown(each.value.default), each.place] for each in of("Setting")),
        ),
        table("Rows", "", "Row, Bundle, Module, Config", rows()),
        table(
            "Services",
            "Each type is documented beside its key.",
            "Service, Key, Type",
            ([f"`{each.name}`", each.place, f"`{each.types}`"] for each in of("Key")),
        ),
        table(
            "Events",
            "The brackets hold the payload's type, and then the result's. [Plugins](plugins.md#events) has the modes.",
            "Event, Mode, Declared as, Meaning",
            ([f"`{each.name}`", f"`{each.kind}[{each.types}]`", each.place, each.comment] for each in of(*MODES)),
        ),
        table(
            "Log events",
            "",
            "Type, Data, Declared as",
            ([f"`{each.name}`", keys(each.value.shape), each.place] for each in of("EventType")),
        ),
    ]
    return "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    TARGET.write_text(asyncio.run(reference()), encoding="utf-8")
