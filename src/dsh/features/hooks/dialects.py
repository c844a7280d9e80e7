"""Our tools under the names and in the shapes that Claude Code's and Codex's hooks expect, and back."""

import posixpath
import re

import msgspec

from dsh.core.data import Json, encode
from dsh.core.tools import Result, Tool
from dsh.features.hooks import Dialect

_CLAUDE_NAMES = {
    "bash": "Bash", "pwsh": "PowerShell", "read": "Read", "write": "Write", "edit": "Edit", "glob": "Glob",
    "grep": "Grep", "web_fetch": "WebFetch", "web_search": "WebSearch", "subagent": "Agent", "skill": "Skill",
    "todo_write": "TodoWrite", "ask_user_question": "AskUserQuestion", "exit_plan_mode": "ExitPlanMode",
}  # fmt: skip
_CODEX_NAMES = {
    "bash": ["Bash"],
    "pwsh": ["Bash"],
    "write": ["apply_patch", "Edit", "Write"],
    "edit": ["apply_patch", "Edit", "Write"],
    "subagent": ["spawn_agent", "Agent"],
}
#: What is typed into a terminal is a command like any other, so the hooks that guard `Bash` see it.
_TYPING = ("terminal_open", "terminal_send")
#: By tool, our parameters that they name otherwise.
_RENAMED = {
    "bash": {"timeoutMs": "timeout"},
    "pwsh": {"timeoutMs": "timeout"},
    "grep": {"include": "glob"},
    "skill": {"name": "skill"},
    "subagent": {"agent": "subagent_type"},
    "terminal_send": {"text": "command"},
}


class Use(msgspec.Struct, frozen=True):
    """A call of a tool."""

    id: str
    tool: Tool
    arguments: Json
    cwd: str
    user_home: str
    result: Result | None = None

    def names(self, dialect: Dialect) -> list[str]:
        """What a matcher may call it. The first is its `tool_name`."""
        ours = self.tool.name
        if ours in _TYPING:
            return ["Bash", ours, *["bash"] * (dialect == "dsh")]
        if dialect == "codex":
            return _CODEX_NAMES.get(ours, [ours])
        return [_CLAUDE_NAMES.get(ours, ours), *["Task"] * (ours == "subagent"), *[ours] * (dialect == "dsh")]

    def input(self, dialect: Dialect) -> Json:
        renamed = _RENAMED.get(self.tool.name, {})
        theirs = {renamed.get(key, key): value for key, value in self.arguments.items() if value is not None}
        if isinstance(path := theirs.get("file_path"), str) and self.tool.name in _CLAUDE_NAMES:
            path = self.user_home + path[1:] if path.startswith("~/") else path
            theirs["file_path"] = posixpath.normpath(posixpath.join(self.cwd, path))
        if self.tool.name in _TYPING:
            theirs.setdefault("command", "")
        if self.tool.name == "web_search":
            theirs["query"] = "\n".join(theirs["queries"])
        if self._is_patch(dialect):
            theirs["command"] = _as_patch(theirs)
        return theirs

    def fields(self, dialect: Dialect) -> Json:
        fields = {"tool_name": self.names(dialect)[0], "tool_input": self.input(dialect), "tool_use_id": self.id}
        return {**fields, "tool_response": self._response(dialect, self.result)} if self.result else fields

    def updated(self, dialect: Dialect, theirs: Json) -> Json:
        """The arguments that an `updatedInput` changes. Raises `ValueError` if it cannot be followed."""
        given = self.input(dialect)
        changed = {key: value for key, value in theirs.items() if given.get(key) != value}
        if self._is_patch(dialect) and "command" in changed:
            changed = _from_patch(str(changed["command"]), self.tool.name)
        if self.tool.name == "web_search" and "query" in changed:
            changed["queries"] = str(changed["query"]).split("\n")
        ours = {their: our for our, their in _RENAMED.get(self.tool.name, {}).items()}
        changed = {ours.get(key, key): value for key, value in changed.items()}
        known = self.tool.parameters.get("properties")
        return {key: value for key, value in changed.items() if not known or key in known}

    def _is_patch(self, dialect: Dialect) -> bool:
        return self.names(dialect)[0] == "apply_patch"

    def _response(self, dialect: Dialect, result: Result) -> object:
        given = self.input(dialect)
        match "" if dialect == "codex" else self.names(dialect)[0]:
            case "Bash" | "PowerShell":
                return {"stdout": result.text, "stderr": "", "interrupted": result.code == "ABORTED"}
            case "Read":
                return {"type": "text", "file": {"filePath": given["file_path"], "content": result.text}}
            case "Write":
                return {"filePath": given["file_path"], "content": given["content"], "success": not result.code}
            case "Edit":
                change = {"oldString": given["old_string"], "newString": given["new_string"]}
                return {"filePath": given["file_path"], **change, "success": not result.code}
            case "Glob":
                names = result.text.splitlines() if result.card else []
                return {"filenames": names, "numFiles": len(names)}
            case "Grep":
                return {"mode": "content", "content": result.text}
            case "Agent":
                return {"content": [{"type": "text", "text": result.text}]}
        return result.text


def output_text(response: object) -> str:
    """The text in a hook's replacement for a `tool_response`, which may keep that one's shape."""
    match response:
        case str(text) | {"file": {"content": str(text)}} | {"content": str(text)}:
            return text
        case {"stdout": stdout, **rest}:
            return f"{stdout}\n{rest.get('stderr', '')}".rstrip()
        case {"filenames": list(names)}:
            return "\n".join(map(str, names))
        case {"content": [{"text": str(text)}]} | [{"text": str(text)}]:
            return text
    return encode(response).decode()


def _as_patch(change: Json) -> str:
    def marked(mark: str, text: str) -> list[str]:
        return [mark + line for line in text.split("\n")]

    if "content" in change:
        lines = [f"*** Add File: {change['file_path']}", *marked("+", change["content"].removesuffix("\n"))]
    else:
        hunk = [*marked("-", change["old_string"]), *marked("+", change["new_string"])]
        lines = [f"*** Update File: {change['file_path']}", "@@", *hunk]
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def _from_patch(patch: str, tool: str) -> Json:
    heading = r"Add File: (.+)\n" if tool == "write" else r"Update File: (.+)\n@@.*\n"
    if not (found := re.fullmatch(rf"\*\*\* Begin Patch\n\*\*\* {heading}((?:[-+ ].*\n)*)\*\*\* End Patch\s*", patch)):
        raise ValueError("its patch is not one change to one file")
    old, new = ("\n".join(line[1:] for line in found[2].split("\n")[:-1] if line[0] != other) for other in "+-")
    return {
        "file_path": found[1],
        **({"content": f"{new}\n"} if tool == "write" else {"old_string": old, "new_string": new}),
    }
