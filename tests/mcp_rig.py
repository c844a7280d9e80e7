"""What the MCP tests share."""

import asyncio
import json
import sys

import mcp_mock

from dsh.core.tools import TOOLS
from dsh.features.mcp import MCP, MCP_CHANGED

ALLOW = "permissions: {allow: [mcp__*]}"


def mock(*mode, **more):
    return {"command": sys.executable, "args": ["-S", mcp_mock.__file__, *mode], **more}


def declare(path, **servers):
    path.write_text(json.dumps({"mcpServers": servers}))


async def offered(dsh):
    return [name for name in dsh[TOOLS].offered(await dsh.agent()) if name.startswith("mcp_")]


async def states(dsh):
    return {status.name: status.state for status in await dsh[MCP].status(await dsh.agent())}


async def until_listed(dsh, tool):
    changed = asyncio.Event()
    dsh.ctx.on(MCP_CHANGED, lambda _: changed.set())
    while not any(tool in status.tools for status in await dsh[MCP].status(await dsh.agent())):
        await changed.wait()
        changed.clear()
