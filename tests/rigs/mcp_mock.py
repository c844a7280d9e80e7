"""An MCP server of the handshake generation, written by hand so that it can misbehave. Run it for stdio."""

import json
import os
import signal
import sys
import time

OBJECT = {"type": "object"}


def tool(name, description="", schema=OBJECT, **hints):
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


class Mock:
    def __init__(self, mode=""):
        self.mode, self.calls = mode, []
        self.tools = [tool(name) for name in ("change", "flood", "crash", "grow", "fail")]
        self.tools += [tool("look", "fills {{slot}} {0}", readOnlyHint=True)]
        self.tools += [tool("browse", readOnlyHint=True, openWorldHint=True)]
        if mode == "odd":
            self.tools = [tool("a.b"), tool("a/b"), tool("x" * 90), {"name": "bare"}, tool("工具")]
            self.tools += [tool("wrong", schema=OBJECT | {"properties": {"a": {"type": "text"}}})]
            self.tools += [tool("either", schema=OBJECT | {"anyOf": [{"properties": {"a": {"type": "string"}}}]})]
        if mode == "odata":
            pair = {"type": "array", "items": [{"type": "string"}, {"type": ["array", "null"]}]}
            self.tools = [
                tool("echo", schema=OBJECT | {"properties": {"$top": {}, "items": pair}, "required": ["$top"]})
            ]
        if mode.isdigit():
            schema = OBJECT | {"properties": {f"field{n}": {"type": "string", "description": "A."} for n in range(8)}}
            self.tools = [tool(f"tool_{n}", f"Handles topic{n}x.", schema, readOnlyHint=True) for n in range(int(mode))]

    def reply(self, message):
        """The messages that answer one."""
        if message.get("method") == "notifications/cancelled":
            self.calls.append("cancelled")
        if "id" not in message or (self.mode == "slow" and (message.get("params") or {}).get("name") == "browse"):
            return []
        params, head, before = message.get("params") or {}, {"jsonrpc": "2.0", "id": message["id"]}, []
        match message["method"]:
            case "initialize":
                about = {"serverInfo": {"name": "mock", "version": "1"}, "instructions": "Mind the {{gap}}."}
                result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}}, **about}
            case "tools/list":
                start, size = int(params.get("cursor", 0)), max(4, len(self.tools) // 5)
                result = {"tools": self.tools[start : start + size]}
                result |= {"nextCursor": str(start + size)} if start + size < len(self.tools) else {}
            case "tools/call":
                self.calls.append(name := params["name"])
                text = json.dumps({"calls": self.calls, "pid": os.getpid(), "cwd": os.getcwd()})
                if name == "look":
                    text = json.dumps(
                        json.loads(text) | {"env": {key: len(value) for key, value in os.environ.items()}}
                    )
                if name == "echo":
                    text = json.dumps(params["arguments"])
                if name == "flood":
                    print("e" * 1_000_000, file=sys.stderr, flush=True)
                    text = "r" * 200_000
                if name == "crash":
                    sys.exit("out of cheese")
                if name == "grow":
                    self.tools.append(tool("new"))
                    before = [{"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}]
                result = {"content": [{"type": "text", "text": text}], "isError": name == "fail"}
            case _:
                if self.mode == "strict":
                    sys.exit("expected initialize")
                return [head | {"error": {"code": -32601, "message": "Method not found"}}]
        return [*before, head | {"result": result}]


if __name__ == "__main__":
    mock = Mock("".join(sys.argv[1:2]))
    if mock.mode == "stubborn":
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("Starting up", flush=True)
    for line in sys.stdin:
        for answer in [] if mock.mode == "mute" else mock.reply(json.loads(line)):
            print(json.dumps(answer), flush=True)
    if mock.mode == "stubborn":
        time.sleep(60)
