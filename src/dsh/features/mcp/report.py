"""How `/mcp` and `dsh mcp list` show servers."""

from collections.abc import Iterable

from cordis import did_you_mean
from dsh.core.ui import Card, ListCard, TableCard, TextCard
from dsh.features.mcp import McpError, Status


def unknown(name: str, known: Iterable[str]) -> McpError:
    return McpError(f"there is no MCP server '{name}'.{did_you_mean(name, known)}")


def remarks(status: Status) -> list[str]:
    return [f"MCP server {status.name}: {text}" for text in (status.problem, *status.warnings) if text]


def report(servers: list[Status], name: str = "") -> list[Card]:
    """All of them; or one, with its tools."""
    shown = [server for server in servers if name in ("", server.name)]
    if name and not shown:
        raise unknown(name, [server.name for server in servers])
    if not shown:
        return [TextCard("No MCP server is configured. Add one with `dsh mcp add`.")]
    rows = [[server.name, server.source, server.state, str(len(server.tools))] for server in shown]
    cards: list[Card] = [TableCard(["Server", "From", "State", "Tools"], rows)]
    cards += [TextCard(remark) for server in shown for remark in remarks(server)]
    return [*cards, ListCard(shown[0].tools)] if name and shown[0].tools else cards
