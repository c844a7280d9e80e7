"""The subagent `claude-code`. Its own tools are off, and it is lent ours as an MCP server on its control channel."""

import json
from base64 import b64encode
from functools import partial

from cordis import Context, Options
from dsh import __version__
from dsh.core.data import Json
from dsh.core.llm import Text, Usage
from dsh.core.session.events import EndReason
from dsh.features.delegation.offering import BORROWED_TOOLS, NEEDS, bundled, granted, offer, start_apart
from dsh.features.delegation.program import Program
from dsh.features.delegation.relay import Relay
from dsh.features.subagents import Preset

inject = NEEDS

_FLAGS = [
    *("--input-format=stream-json", "--output-format=stream-json", "--verbose", "--include-partial-messages"),
    *("--tools=", "--setting-sources=", "--strict-mcp-config", "--disable-slash-commands"),
    *("--permission-mode=dontAsk", "--allowedTools=mcp__dsh"),
    "--mcp-config=" + json.dumps({"mcpServers": {"dsh": {"type": "sdk", "name": "dsh"}}}),
]
_ENV = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "ENABLE_TOOL_SEARCH": "false",
    # A call can wait long for the user, and our pipeline has already cut its result to size.
    "MCP_TOOL_TIMEOUT": "2000000000",
    "MAX_MCP_OUTPUT_TOKENS": "1000000",
}
_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


class Config(Options):
    name: str = "claude-code"
    description: str = "Claude Code, Anthropic's coding agent."
    model: str | None = None
    #: The credentials in the user's environment that it gets.
    variables: tuple[str, ...] = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


async def _run(ctx: Context, config: Config, relay: Relay) -> EndReason:
    argv = [await bundled("claude_agent_sdk", "_bundled/claude", "claude-code"), *_FLAGS]
    argv += [f"--model={config.model}"] if config.model else []
    argv += [f"--resume={relay.conversation.id}"] if relay.conversation else []
    prompt = ("" if relay.conversation else relay.history()) + await relay.begin()
    argv.append(f"--append-system-prompt={relay.proposal.header.system}")
    relay.count(Usage())
    async with Program(
        "Claude Code", await start_apart(ctx, relay, argv, _ENV | granted(ctx, config.variables))
    ) as claude:
        await claude.send({"type": "control_request", "request_id": "start", "request": {"subtype": "initialize"}})
        # Unless it is marked as composed, Claude Code itself reads each file that the text names with an @.
        await claude.send({"type": "user", "message": {"role": "user", "content": prompt}, "client_composed": True})
        tokens: Json = {}
        while (frame := await claude.receive()).get("type") != "result":
            if frame.get("type") == "control_request":
                response = await _control(relay, frame["request"]) | {"request_id": frame["request_id"]}
                await claude.send({"type": "control_response", "response": response})
            elif frame.get("type") == "stream_event":
                relay.remember(frame["session_id"])
                _follow(relay, frame["event"], tokens)
    if frame.get("is_error") or frame.get("subtype") != "success":
        problem = frame.get("result") or " ".join(frame.get("errors", [])) or frame.get("subtype")
        problem = str(problem).replace("run /login", "sign in to Claude Code, or set ANTHROPIC_API_KEY")
        return EndReason("error", "delegate", f"Claude Code: {problem}")
    return EndReason("completed")


def _follow(relay: Relay, event: Json, tokens: Json) -> None:
    match event:
        case {"type": "message_start", "message": {"model": model, "usage": usage}}:
            relay.model = model
            tokens.clear()
            tokens.update(usage)
        case {"type": "message_delta", "usage": usage}:
            relay.count(Usage(*(usage.get(name) or tokens.get(name) or 0 for name in _TOKENS)))
        case {"delta": {"text": text}}:
            relay.say("text", text)
        case {"delta": {"thinking": text}}:
            relay.say("reasoning", text)


async def _control(relay: Relay, request: Json) -> Json:
    if request.get("subtype") != "mcp_message":
        return {"subtype": "error", "error": "not supported"}
    message = request["message"]
    result = await _serve_tools(relay, message.get("method"), message.get("params") or {})
    answer = {"jsonrpc": "2.0", "result": result} | ({"id": message["id"]} if "id" in message else {})
    return {"subtype": "success", "response": {"mcp_response": answer}}


async def _serve_tools(relay: Relay, method: str | None, params: Json) -> Json:
    if method == "initialize":
        about = {"name": "dsh", "version": __version__}
        return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        tools = relay.proposal.header.tools
        return {"tools": [{"name": t.name, "description": t.description, "inputSchema": t.parameters} for t in tools]}
    if method == "tools/call":
        result, read = (
            await relay.call(params["name"], params.get("arguments", {})),
            relay.agent.session.journal.attachment,
        )
        content = [
            {"type": "text", "text": block.text}
            if isinstance(block, Text)
            else {"type": "image", "mimeType": block.media_type, "data": b64encode(read(block.digest)).decode()}
            for block in result.content
        ]
        return {"content": content, "isError": result.code is not None}
    return {}


def apply(ctx: Context, config: Config) -> None:
    preset = Preset(config.name, config.description, BORROWED_TOOLS, own_loop=True)
    offer(ctx, preset, "anthropic", partial(_run, ctx, config))
