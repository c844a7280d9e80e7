"""Lets the model write plugins and run them. They run outside the sandbox, so the user sees and approves each run."""

import inspect
import io
import re
import sys
import tempfile
import tokenize
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated

import msgspec
from msgspec.structs import replace

from cordis import Context, CordisError, Effect, Fiber, Key, Plugin, describe, did_you_mean
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.data import new_id
from dsh.core.tools import TOOLS, Ask, Call, ToolError, tool
from dsh.core.ui import CallView, TextCard, plain, printable
from dsh.features.plugins import PLUGINS
from dsh.features.plugins.report import describe_node, report
from dsh.features.plugins.tree import node
from dsh.launch import HOST
from dsh.safety.approval import APPROVAL

inject = [HOST, TOOLS, APPROVAL, PLUGINS, COMMANDS]

#: More than this cannot be reviewed in a question.
_MAX_SOURCE = 20_000
#: The definitions that most plugins need.
_STARTING_POINTS = "cordis.context, dsh.core.tools, dsh.core.agent, dsh.core.prompt, dsh.core.commands"


class _Definition(msgspec.Struct):
    source: str
    #: The user has seen this source and agreed to run it.
    is_approved: bool = False
    fiber: Fiber | None = None
    #: Unloads it, and forgets its module.
    stop: Effect | None = None


def _definitions(agent: Agent) -> dict[str, _Definition]:
    """They belong to one agent, and are gone with it."""
    found: dict[str, _Definition] = agent.cache.setdefault("workshop", {})
    return found


def _definition(agent: Agent, name: str) -> _Definition:
    if name not in (known := _definitions(agent)):
        raise ToolError(f"no plugin '{name}' is defined in this session.{did_you_mean(name, known)}")
    return known[name]


def _has_a_user(agent: Agent) -> bool:
    return not agent.session.header.parent


async def _stop(definition: _Definition) -> None:
    if definition.stop:
        await definition.stop()
    definition.fiber = definition.stop = None


@tool(read_only=True, when=_has_a_user)
async def cordis_inspect(
    call: Call, name: Annotated[str, "A row, service or event; or a dsh or cordis module, for its source."] = ""
) -> str:
    """List the running plugins, services and events, and your definitions; or describe one."""
    if re.fullmatch(r"(cordis|dsh\.(core|world|safety|features))(\.[a-z]\w*)*", name):
        try:
            return inspect.getsource(import_module(name))
        except (ImportError, OSError):
            raise ToolError(f"there is no module {name}. Start from {_STARTING_POINTS}.") from None
    tree = call.ctx[PLUGINS].tree()
    tree = replace(tree, rows=[replace(row, config=None) for row in tree.rows])  # A config may hold a secret.
    parts = list(map(plain, report(tree, name)))
    if name in tree.services:
        parts += [f"Its key is {place}." for place in _keys_named(name)[:1]]
    if not name:
        parts.append(f"For the API, inspect {_STARTING_POINTS}.")
        for own, definition in _definitions(call.agent).items():
            parts.append("\n".join(describe_node(node(definition.fiber))) if definition.fiber else f"{own}: defined")
    return "\n\n".join(parts)


def _keys_named(service: str) -> list[str]:
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("dsh.")]
    holders = [
        (module, attribute)
        for module in modules
        for attribute, value in vars(module).items()
        if isinstance(value, Key) and value.name == service
    ]
    return [f"{name} in {module.__name__}" for module, name in holders if f"\n{name} = " in inspect.getsource(module)]


@tool(read_only=True, when=_has_a_user, view=lambda arguments: CallView(arguments["name"]))
async def cordis_define(call: Call, name: str, source: str) -> str:
    """Define a plugin, without running it. Its source is a Python module such as:

    from dsh.core.tools import TOOLS, tool
    inject = [TOOLS]
    @tool
    def greet(name: str) -> str:
        "Greet someone."
        return f"Hello, {name}!"
    def apply(ctx):
        ctx[TOOLS].register(ctx, greet)
    """
    if not re.fullmatch(r"[a-z][a-z0-9_-]{0,39}", name):
        raise ToolError("a name is up to 40 of a-z 0-9 _ -, and starts with a letter.")
    if (old := _definitions(call.agent).get(name)) and old.fiber:
        raise ToolError(f"{name} is running. Call cordis_stop first.")
    source = source.replace("\r\n", "\n")
    if len(source) > _MAX_SOURCE:
        raise ToolError(f"the user cannot review more than {_MAX_SOURCE:,} characters. Write less.")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(source.encode()).readline)
        # Either would let what runs differ from what the user reads.
        if printable(source) != source or encoding != "utf-8":
            raise ToolError("write control characters as escapes, and declare no encoding.")
        compile(source, name, "exec", dont_inherit=True)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ToolError(describe(error)) from None
    _definitions(call.agent)[name] = _Definition(source)
    return f"Defined {name}. Start it with cordis_run."


@tool(when=_has_a_user)
async def cordis_run(call: Call, name: str) -> str:
    """Start a defined plugin, once the user has approved its source. Its tools appear at your next step."""
    definition = _definition(call.agent, name)
    if definition.fiber:
        raise ToolError(f"{name} is running already.")
    reason = f"The model wrote the plugin {name}. It would run inside dsh, outside the sandbox, with your rights."
    await call.ctx[APPROVAL].require(call, Ask(reason, card=TextCard(definition.source), in_person=True))
    definition.is_approved = True
    module = ModuleType(f"dsh_workshop_{new_id()}")

    def unload() -> object:
        sys.modules.pop(module.__name__, None)
        fiber, definition.fiber = definition.fiber, None
        return fiber.dispose() if fiber else None

    definition.stop = call.ctx.adopt(call.agent.ctx.defer(unload, f"definition {name}"))
    try:
        sys.modules[module.__name__] = module
        exec(compile(definition.source, name, "exec", dont_inherit=True), vars(module))
        if not hasattr(module, "apply"):
            raise CordisError("it has no function apply(ctx).")
        definition.fiber = fiber = call.agent.ctx.plugin(replace(Plugin.of(module), name=name))
        await fiber
    except (Exception, SystemExit) as error:
        await _stop(definition)
        raise ToolError(f"{name} did not start: {describe(error)}") from None
    return "\n".join(describe_node(node(fiber)))


@tool(read_only=True, when=_has_a_user)
async def cordis_stop(call: Call, name: str) -> str:
    """Undo all that a plugin of yours registered. It stays defined."""
    await _stop(_definition(call.agent, name))
    return f"Stopped {name}."


@tool(read_only=True, when=_has_a_user)
async def cordis_undefine(call: Call, name: str) -> str:
    """Stop a plugin of yours, and forget it."""
    await _stop(_definition(call.agent, name))
    del _definitions(call.agent)[name]
    return f"Forgot {name}."


def apply(ctx: Context) -> None:
    plugins = ctx[PLUGINS]

    async def keep(agent: Agent, name: str) -> Output:
        if not name:
            raise CordisError(f"name the plugin to keep. Defined here: {', '.join(_definitions(agent)) or 'none'}.")
        if not (definition := _definition(agent, name)).is_approved:
            raise CordisError(f"you have not seen this source of {name}. Have the model run it first.")
        if any(row.id == name for row in plugins.tree().rows):
            raise CordisError(f"there is already a row '{name}'. Remove it first, or have this one renamed.")
        await _stop(definition)
        with tempfile.TemporaryDirectory(dir=ctx[HOST].home) as folder:
            (file := Path(folder, f"{name}.py")).write_text(definition.source, encoding="utf-8")
            changed = await plugins.add(str(file))
        del _definitions(agent)[name]
        kept = f"Kept as {Path(changed.folder, 'plugins', file.name)}, for every session."
        return Output(" ".join([kept, *changed.warnings, f"To undo: dsh plugin remove {name}"]))

    for each in (cordis_inspect, cordis_define, cordis_run, cordis_stop, cordis_undefine):
        ctx[TOOLS].register(ctx, each)
    command = Command("keep", "Save a plugin that the model wrote", keep, "NAME", needs_idle=True, suggest=_definitions)
    ctx[COMMANDS].register(ctx, command)
