"""The values of a script's words, as far as they can be known before it runs."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from dsh.safety.rules.scripts.state import TEMP, ShellState
from dsh.safety.rules.syntax import TOOL, UNKNOWN
from dsh.world.search.globs import expand_braces

#: What `mktemp` gives.
FRESH = f"{TEMP}/tmp.XXXXXXXXXX"
#: How the path that `<(...)` gives starts.
SUBSTITUTED = "/dev/fd/"
#: By convention these name build tools. The last stands for `TOOL` in a script within a script.
_TOOL_VARIABLES = {
    "CC", "CXX", "CPP", "FC", "LD", "AR", "MAKE", "CMAKE", "PY", "PYTHON", "PIP", "PYTEST", "NODE", "NPM", "GO",
    "CARGO", "JAVA", "__TOOL",
}  # fmt: skip
_MKTEMP = (
    r"mktemp(?: -[dqt]+)*(?: --directory| --suffix[= ]\S+| -t [\w.-]+"
    r'| "?(?:/tmp|\$TMPDIR|\$\{TMPDIR(?::-/tmp)?\})/[\w.-]+"?)*'
)
#: Commands whose output is meant for `eval`, as in `eval "$(pyenv init -)"`.
_SET_UP = (
    r"(?:[\w./~$-]*/)?(?:(?:py|rb|nod|go|j)env (?:virtualenv-)?init|(?:conda|mamba|micromamba) shell|direnv export"
    r"|(?:fnm|opam|mise|poetry) env|mise activate|pixi shell-hook|brew shellenv|ssh-agent(?= -|$))[\w .=-]*"
    r"(?: 2> ?/dev/null)?"
)
#: As in `{1..9}`.
_RANGE = r"\{\w+\.\.\w+\}"


def text_of(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


def arguments_of(nodes: Sequence[Node], state: ShellState) -> list[str]:
    """The words that a program gets, after variables are split and braces expanded."""
    words: list[str] = []
    for index, written in enumerate(nodes):
        node = written
        if written.type == "command_name":
            node = written.children[0]
            if (program := _likely_program(text_of(node), state)) is not None:
                words.append(program)
                continue
        value = value_of(node, state)
        pieces = node.children if node.type == "concatenation" else [node]
        if words and _continues(nodes[index - 1], written):
            words[-1] = words[-1].replace(TOOL, UNKNOWN) + value
        elif value == UNKNOWN and _is_a_tool(text_of(node).strip('"')):
            words.append(TOOL)
        elif any(piece.type in ("simple_expansion", "expansion") for piece in pieces):
            words += value.split()
        elif "{" in value and any(piece.type == "word" and "{" in text_of(piece) for piece in pieces):
            words += [re.sub(_RANGE, "*", word) for word in expand_braces(value) or [UNKNOWN]]
        else:
            words.append(value)
    return words


def value_of(node: Node, state: ShellState) -> str:
    """One word without its quotes, with `UNKNOWN` for each part that cannot be worked out."""
    text = text_of(node)
    match node.type:
        case "word" | "number" if not node.named_child_count:
            return re.sub(r"(?s)\\(?:\n|(.))", r"\1", text) if "\\" in text else text
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            return UNKNOWN if "\\" in text else text[2:-1]
        case "string":
            return _double_quoted(node, state)
        case "concatenation":
            return "".join(value_of(child, state) for child in node.children)
        case "simple_expansion" | "expansion":
            name = re.fullmatch(r"\s*\$(\w+)|\s*\$\{(\w+)(?::?[-?][^`$]*)?\}", text)
            value = state.value_of(name[1] or name[2]) if name else UNKNOWN
            return UNKNOWN if not value and ":-" in text else value
        case "command_substitution":
            return _output_of(text.strip().strip("$()`").strip(), state)
        case "process_substitution":
            return SUBSTITUTED + (TOOL if re.fullmatch(_SET_UP, text[2:-1]) else UNKNOWN)
    return UNKNOWN if node.is_named else text


def _likely_program(word: str, state: ShellState) -> str | None:
    """For `${PYTHON:-python3}` and `$SHELL`."""
    if default := re.fullmatch(r'"?\$\{(\w+):?-([\w./-]+)\}"?', word):
        return state.variables.get(default[1], default[2])
    return "bash" if word in ("$SHELL", '"$SHELL"') and "SHELL" not in state.variables else None


def _output_of(command: str, state: ShellState) -> str:
    if re.fullmatch(_MKTEMP, command):
        return FRESH
    if which := re.fullmatch(r"(?:which|command -v) ([\w.-]+)", command):
        return which[1]
    return state.value_of("PWD") if command == "pwd" else UNKNOWN


def _double_quoted(node: Node, state: ShellState) -> str:
    source, value, position = node.text or b"", "", 1
    for child in node.named_children:
        if child.type != "string_content":
            # The grammar counts the space before an expansion as a part of it.
            start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
            value += _unescaped(source[position:start]) + value_of(child, state)
            position = child.end_byte - node.start_byte
    return value + _unescaped(source[position:-1])


def _is_a_tool(word: str) -> bool:
    if variable := re.fullmatch(r"\$(\w+)|\$\{(\w+)\}", word):
        return (variable[1] or variable[2]).upper() in _TOOL_VARIABLES
    return word.startswith("$(") and word.endswith(")") and bool(re.fullmatch(_SET_UP, word[2:-1]))


def _unescaped(source: bytes) -> str:
    text = source.decode(errors="replace")
    return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", text) if "\\" in text else text


def _continues(before: Node, node: Node) -> bool:
    """Whether bash sees one word where the grammar sees two, as it does around a backslash and a newline."""
    gap = node.start_byte - before.end_byte
    if gap != 2 or not (parent := node.parent):
        return gap == 0
    start = before.end_byte - parent.start_byte
    return before.end_point.row != node.start_point.row and (parent.text or b"")[start : start + 2] == b"\\\n"
