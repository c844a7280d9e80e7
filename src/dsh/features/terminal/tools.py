"""The `terminal_*` tools. All but the first are offered only once a session has opened a terminal."""

from typing import Literal

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.tools import TOOLS, Arguments, Call, Result, ToolError, tool
from dsh.core.ui import CallView, TerminalCard
from dsh.features.terminal import EOF, INT, QUIT, TERMINAL_OPENED, TERMINALS, TSTP
from dsh.safety.rules import RULES

inject = [TOOLS, TERMINALS, RULES]

_KEYS = {"INT": INT, "EOF": EOF, "TSTP": TSTP, "QUIT": QUIT}
_MAX_SECONDS = 3600


def _has_opened(agent: Agent) -> bool:
    # It stays true after the last one closes, since each change of the tools costs the provider's cache.
    return agent.session.last_seq(TERMINAL_OPENED) >= 0


def _view(arguments: Arguments) -> CallView:
    return CallView(arguments.get("command") or arguments.get("text") or "", "execute")


@tool(view=_view, confined=True, spill=False)
async def terminal_open(
    call: Call, command: str = "", sandbox_permissions: str = "", justification: str = ""
) -> Result:
    """Start a lasting bash terminal, for a REPL, debugger or prompt. Adds tools to drive it."""
    terminal = await call.ctx[TERMINALS].open(call, sandbox_permissions, justification)
    try:
        output = await terminal.send(call, command and command + "\n")
        return Result.of(output, TerminalCard(command, interactive=True))
    except ToolError:
        await terminal.close()
        raise


@tool(view=_view, confined=True, spill=False, when=_has_opened)
async def terminal_send(call: Call, id: str, text: str = "", enter: bool = True, timeout_ms: int = 0) -> Result:
    """Type, and wait for a prompt. To only wait, set enter false."""
    keys = text.removesuffix("\n") + "\n" if enter else text
    seconds = min(timeout_ms / 1000, _MAX_SECONDS) if timeout_ms > 0 else None
    output = await call.ctx[TERMINALS].get(call.agent, id).send(call, keys, seconds)
    return Result.of(output, TerminalCard(text, interactive=True))


@tool(read_only=True, spill=False, when=_has_opened)
async def terminal_read(call: Call, id: str, lines: int = 100) -> str:
    """Show the last lines."""
    terminal = call.ctx[TERMINALS].get(call.agent, id)
    return f"{await terminal.read(max(lines, 1))}\n[{id}: {terminal.status}]"


@tool(confined=True, spill=False, when=_has_opened)
async def terminal_signal(call: Call, id: str, signal: Literal["INT", "EOF", "TSTP", "QUIT"] = "INT") -> str:
    """Send a signal."""
    return await call.ctx[TERMINALS].get(call.agent, id).send(call, _KEYS[signal])


@tool(confined=True, when=_has_opened)
async def terminal_close(call: Call, id: str) -> str:
    """End its programs."""
    await call.ctx[TERMINALS].get(call.agent, id).close()
    return f"Closed {id}."


@tool(read_only=True, when=_has_opened)
async def terminal_list(call: Call) -> str:
    """List terminals."""
    terminals = call.ctx[TERMINALS].of(call.agent)
    return "\n".join(f"{terminal.id}: {terminal.status}" for terminal in terminals) or "No terminal is open."


def apply(ctx: Context) -> None:
    for offered in (terminal_open, terminal_send, terminal_read, terminal_signal, terminal_close, terminal_list):
        ctx[TOOLS].register(ctx, offered)
    for typing in (terminal_open, terminal_send):
        ctx[RULES].reviews_itself(ctx, typing.name)
