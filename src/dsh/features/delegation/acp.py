"""Any ACP agent as a subagent. Its tools cannot be switched off, so the whole program runs in the sandbox."""

import shlex
from functools import partial

from msgspec.structs import replace

from cordis import Context, CordisError, Options
from dsh import __version__
from dsh.core.data import Json
from dsh.core.session.events import EndReason
from dsh.core.tools import Ask, Call, Result, ToolError, own_call
from dsh.core.ui import CallKind, CallView, DiffCard, TerminalCard, TextCard
from dsh.features.delegation.offering import NEEDS, granted, offer
from dsh.features.delegation.program import Program
from dsh.features.delegation.relay import Relay
from dsh.features.subagents import Preset
from dsh.features.usage import USAGE_SPENT, Spent
from dsh.launch import HOST
from dsh.safety.approval import APPROVAL
from dsh.safety.sandbox import SANDBOX, inside
from dsh.world.fs import FS
from dsh.world.fs.diff import unified
from dsh.world.shell import SHELL, Running
from dsh.world.subprocess import SUBPROCESS, Command
from dsh.world.subprocess.lookup import find_safe

inject = [*NEEDS, APPROVAL, FS, SHELL]

_KINDS: dict[object, CallKind] = {
    "read": "read", "edit": "edit", "delete": "edit", "move": "edit", "search": "search", "execute": "execute",
    "fetch": "fetch", "think": "think",
}  # fmt: skip
_ENDINGS = {"end_turn": EndReason("completed"), "max_tokens": EndReason("max-tokens")}


class Config(Options):
    #: The program and its arguments.
    command: list[str]
    name: str = "acp"
    description: str = "Another coding agent."
    env: dict[str, str] = {}
    #: The credentials in the user's environment that it gets.
    variables: tuple[str, ...] = ()
    #: Where it keeps its sign-in and its conversations. It can read and write these in every mode.
    state: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.command:
            raise ValueError("command needs a program")


class _Client:
    def __init__(self, ctx: Context, relay: Relay, call: Call) -> None:
        self._ctx, self._relay, self._call = ctx, relay, call
        self._open_calls: dict[str, Json] = {}

    async def handle(self, method: str, params: Json) -> Json | None:
        if method == "session/request_permission":
            return {"outcome": await self._ask(self._track(params["toolCall"]), params["options"])}
        update: Json = params["update"] if method == "session/update" else {}
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}:
                self._relay.say("text", text)
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": text}}:
                self._relay.say("reasoning", text)
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                if self._track(update).get("status") in ("completed", "failed"):
                    self._log(self._open_calls.pop(update["toolCallId"]))
            case {"sessionUpdate": "usage_update", "cost": {"amount": total, "currency": "USD"}}:
                if (known := self._relay.conversation) and total > known.cost:
                    spent = Spent("delegation", self._call.tool.name, self._relay.model, cost=total - known.cost)
                    self._relay.agent.session.append(USAGE_SPENT, spent)
                    self._relay.remember(known.id, total)
        return None

    def log_unfinished(self) -> None:
        for call in self._open_calls.values():
            self._log(call)

    def _track(self, update: Json) -> Json:
        call = self._open_calls.setdefault(update["toolCallId"], {})
        call.update({key: value for key, value in update.items() if value is not None})
        return call

    async def _ask(self, call: Json, options: list[Json]) -> Json:
        text, diff = _shown(call)
        reason = f"{self._call.tool.name} asks to go ahead with: {call.get('title', 'a call')}"
        try:
            await self._ctx[APPROVAL].require(
                self._call, Ask(reason, card=diff or TextCard(text or str(call.get("rawInput", ""))))
            )
            wanted = "allow_once"
        except ToolError:
            wanted = "reject_once"
        picked = next((option["optionId"] for option in options if option["kind"] == wanted), None)
        return {"outcome": "cancelled"} if picked is None else {"outcome": "selected", "optionId": picked}

    def _log(self, call: Json) -> None:
        (text, diff), kind = _shown(call), _KINDS.get(call.get("kind"), "other")
        view = CallView(call.get("title", ""), kind, [place["path"] for place in call.get("locations", [])])
        result = replace(
            Result.of(text or "(no output)", diff), code=None if call.get("status") == "completed" else "FAILED"
        )
        self._relay.witness(call.get("name") or kind, call.get("rawInput", {}), view, result)


def _shown(call: Json) -> tuple[str, DiffCard | None]:
    content = call.get("content", [])
    text = "\n".join(each["content"].get("text", "") for each in content if each["type"] == "content")
    diffs = [each for each in content if each["type"] == "diff"]
    hunks = "".join(unified(each.get("oldText") or "", each["newText"]) for each in diffs)
    return text[-50_000:], DiffCard(", ".join(dict.fromkeys(each["path"] for each in diffs)), hunks) if diffs else None


async def _start(ctx: Context, config: Config, call: Call) -> Running:
    why = f"{config.name} has to reach its model, and what it runs shares its network."
    policy = await ctx[SANDBOX].widen(call, "network", why, TerminalCard(shlex.join(config.command)))
    program, *arguments = config.command
    if "/" not in program and not (program := await find_safe(ctx[FS], ctx[SUBPROCESS], program, policy) or ""):
        raise CordisError(f"{config.command[0]} is not on PATH, outside the workspace. Install it, or give its path.")
    state = [await ctx[FS].resolve(policy.locate(path)) for path in config.state]
    for folder in state:
        if inside(folder, [home := str(ctx[HOST].home)]) or inside(home, [folder]):
            raise CordisError(f"{config.name} cannot have {folder} as its state: dsh's own home is there.")
        if not await ctx[FS].stat(folder):
            raise CordisError(f"{folder}, which is named as {config.name}'s state, does not exist. Create it.")
    hidden = tuple(path for path in policy.hidden if not inside(path, state))
    policy = replace(policy, writable=(*policy.writable, *state), hidden=hidden)
    command = Command([program, *arguments], policy.workspace, config.env | granted(ctx, config.variables), stdin=True)
    await call.agent.session.sync()
    return await ctx[SHELL].spawn(call.agent.ctx, call, policy, command)


async def _converse(program: Program, client: _Client, relay: Relay, history: str, prompt: str) -> str:
    async def quietly(method: str, params: Json) -> Json | None:
        """A session that is loaded repeats what we have logged already."""
        return None if method == "session/update" else await client.handle(method, params)

    hello = {"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": {"name": "dsh-py", "version": __version__}}
    able = (await program.request("initialize", hello, quietly)).get("agentCapabilities", {})
    place = {"cwd": relay.agent.session.cwd, "mcpServers": []}
    if relay.conversation and able.get("loadSession"):
        await program.request("session/load", place | {"sessionId": (key := relay.conversation.id)}, quietly)
    else:
        relay.remember(key := (await program.request("session/new", place, quietly))["sessionId"])
        prompt = history + prompt
    turn = {"sessionId": key, "prompt": [{"type": "text", "text": prompt}]}
    return str((await program.request("session/prompt", turn, client.handle)).get("stopReason"))


async def _run(ctx: Context, config: Config, relay: Relay) -> EndReason:
    history, prompt = relay.history(), await relay.begin(facts=False)
    call = own_call(ctx, relay.agent, config.name)
    running, client = await _start(ctx, config, call), _Client(ctx, relay, call)
    try:
        async with Program(config.name, running.process) as program:
            stop = await _converse(program, client, relay, history, prompt)
    finally:
        await running.review("", False)
        client.log_unfinished()
    return _ENDINGS.get(stop, EndReason("error", "delegate", f"{config.name} stopped: {stop}"))


def apply(ctx: Context, config: Config) -> None:
    offer(ctx, Preset(config.name, config.description, own_loop=True), config.name, partial(_run, ctx, config))
