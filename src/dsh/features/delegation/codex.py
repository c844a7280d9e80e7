"""The subagent `codex`. It gets no environment to act in, and is lent our tools as dynamic ones."""

import os
from base64 import b64encode
from functools import partial

from cordis import Context, CordisError, Options
from dsh import __version__
from dsh.core.data import Json
from dsh.core.llm import Text, Usage
from dsh.core.session.events import EndReason
from dsh.features.delegation.offering import BORROWED_TOOLS, NEEDS, bundled, granted, offer, start_apart
from dsh.features.delegation.program import Program
from dsh.features.delegation.relay import Relay
from dsh.features.subagents import Preset
from dsh.safety.sandbox import SANDBOX
from dsh.world.subprocess import SUBPROCESS
from dsh.world.subprocess.lookup import is_safe

inject = NEEDS

#: Whatever would act, or reach out, other than through our tools.
_FEATURES_OFF = """
    apps browser_use computer_use goals hooks image_generation memories multi_agent plugins shell_snapshot shell_tool
    skill_mcp_dependency_install skill_search tool_suggest unbounded_connection_retries view_image
"""
_SETTINGS = [
    *('web_search="disabled"', "notify=[]", "analytics.enabled=false", "check_for_update_on_startup=false"),
    *("project_root_markers=[]", "project_doc_max_bytes=0", "skills.include_instructions=false"),
    *(f"features.{name}=false" for name in _FEATURES_OFF.split()),
]
#: Codex keeps some names for itself, such as all that start with `mcp__`.
_PREFIX = "dsh_"


class Config(Options):
    name: str = "codex"
    description: str = "Codex, OpenAI's coding agent."
    model: str | None = None
    #: The credentials in the user's environment that it gets.
    variables: tuple[str, ...] = ("OPENAI_API_KEY", "CODEX_API_KEY")


async def _run(ctx: Context, config: Config, relay: Relay) -> EndReason:
    argv = [await bundled("codex_cli_bin", "bin/codex", "codex"), *(f"--config={each}" for each in _SETTINGS)]
    policy = await ctx[SANDBOX].policy(relay.agent)
    home = os.path.realpath(ctx[SUBPROCESS].environment().get("CODEX_HOME") or f"{policy.user_home}/.codex")
    if not is_safe(home, policy):
        raise CordisError(f"Codex's settings can start programs, and {home} is in the workspace. Use another folder.")
    prompt = ("" if relay.conversation else relay.history()) + await relay.begin()
    relay.count(Usage())
    handler = partial(_handle, relay)
    async with Program(
        "Codex", await start_apart(ctx, relay, [*argv, "app-server"], granted(ctx, config.variables))
    ) as codex:
        hello = {"clientInfo": {"name": "dsh-py", "version": __version__}, "capabilities": {"experimentalApi": True}}
        await codex.request("initialize", hello, handler)
        await codex.send({"method": "initialized"})
        thread = await _open_thread(codex, config, relay)
        turn = {"threadId": thread, "input": [{"type": "text", "text": prompt}], "environments": []}
        await codex.request("turn/start", turn, _ignore)
        relay.remember(thread)
        while (frame := await codex.serve_one(handler)).get("method") != "turn/completed":
            pass
    if (ended := frame["params"]["turn"])["status"] != "completed":
        return EndReason("error", "delegate", f"Codex: {(ended.get('error') or {}).get('message', ended['status'])}")
    return EndReason("completed")


async def _open_thread(codex: Program, config: Config, relay: Relay) -> str:
    account = await codex.request("account/read", {}, _ignore)
    if account.get("requiresOpenaiAuth") and not account.get("account"):
        raise CordisError("Codex is not signed in. Run `codex login`.")
    servers = (await codex.request("config/read", {}, _ignore))["config"].get("mcp_servers") or {}
    header = relay.proposal.header
    thread = {
        "model": config.model,
        "approvalPolicy": "never",
        "sandbox": "read-only",
        "developerInstructions": f"{header.system}\n\nWhat is said of a read-only sandbox does not bind these tools.",
        "config": {"mcp_servers": {name: {"enabled": False} for name in servers}},
    }
    if relay.conversation:
        earlier = {"threadId": relay.conversation.id, "excludeTurns": True}
        opened = await codex.request("thread/resume", thread | earlier, _ignore)
    else:
        tools = [
            {"type": "function", "name": _PREFIX + t.name, "description": t.description, "inputSchema": t.parameters}
            for t in header.tools
        ]
        opened = await codex.request("thread/start", thread | {"environments": [], "dynamicTools": tools}, _ignore)
    relay.model = opened["model"]
    return str(opened["thread"]["id"])


async def _ignore(method: str, params: Json) -> None:
    """Before a turn, Codex only repeats what is past, such as the last turn's usage."""


async def _handle(relay: Relay, method: str, params: Json) -> Json | None:
    match method:
        case "item/agentMessage/delta":
            relay.say("text", params["delta"])
        case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta":
            relay.say("reasoning", params["delta"])
        case "thread/tokenUsage/updated":
            last = params["tokenUsage"]["last"]
            read, written = last["cachedInputTokens"], last.get("cacheWriteInputTokens", 0)
            fresh = last["inputTokens"] - read - written
            relay.count(Usage(fresh, read, written, last["outputTokens"], last["reasoningOutputTokens"]))
        case "item/tool/call":
            result = await relay.call(params["tool"].removeprefix(_PREFIX), params["arguments"])
            stored = relay.agent.session.journal.attachment
            items = [
                {"type": "inputText", "text": block.text}
                if isinstance(block, Text)
                else {
                    "type": "inputImage",
                    "imageUrl": f"data:{block.media_type};base64,{b64encode(stored(block.digest)).decode()}",
                }
                for block in result.content
            ]
            return {"contentItems": items, "success": result.code is None}
    return None


def apply(ctx: Context, config: Config) -> None:
    preset = Preset(config.name, config.description, f"{BORROWED_TOOLS} apply_patch is off too.", own_loop=True)
    offer(ctx, preset, "openai", partial(_run, ctx, config))
