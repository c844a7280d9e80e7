"""The values of a script's words, as far as they can be known before it runs."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product

from tree_sitter import Node

from dsh.safety.rules.syntax import TOOL, UNKNOWN

#: At the start of a word: the session's temporary folder, and the folder that the script starts in.
TEMP, START = "$TMPDIR", "$PWD"
#: What `mktemp` gives.
FRESH = f"{TEMP}/tmp.XXXXXXXXXX"
_TOOL_VARIABLES = {
    "CC", "CXX", "CPP", "FC", "LD", "AR", "MAKE", "CMAKE", "PY", "PYTHON", "PIP", "PYTEST", "NODE", "NPM", "GO",
    "CARGO", "JAVA", "__TOOL",
}  # fmt: skip
_MKTEMP = (
    r"mktemp(?: -[dqt]+)*(?: --directory| --suffix[= ]\S+| -t [\w.-]+"
    r'| "?(?:/tmp|\$TMPDIR|\$\{TMPDIR(?::-/tmp)?\})/[\w.-]+"?)*'
)
_SET_UP = (
    r"(?:[\w./~$-]*/)?(?:(?:py|rb|nod|go|j)env (?:virtualenv-)?init|(?:conda|mamba|micromamba) shell|direnv export"
    r"|(?:fnm|opam|mise|poetry) env|mise activate|pixi shell-hook|brew shellenv|ssh-agent(?= -|$))[\w .=-]*"
    r"(?: 2> ?/dev/null)?"
)
_MAX_ALTERNATIVES, _MAX_VALUE, _MAX_CASES = 256, 100_000, 16


def text_of(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""


class Words:
    def __init__(self) -> None:
        self.variables = {"HOME": "~", "TMPDIR": TEMP}
        #: Other values that each may have, depending on what ran.
        self.possible: dict[str, tuple[str, ...]] = {}
        self.exported = set(self.variables)

    def assign(self, name: str, value: str) -> None:
        """Either of two assignments may be the one that ran, so a second value makes it unknown."""
        same = self.variables.get(name, value) == value and len(value) < _MAX_VALUE
        if not same:
            self._allow_for(name, self.variables.get(name, UNKNOWN), value[:_MAX_VALUE])
        self.variables[name] = value if same else UNKNOWN

    def may_be_unset(self, names: Iterable[str]) -> None:
        for name in names:
            self._allow_for(name, "")

    def cases(self, text: str) -> Iterator[dict[str, str]]:
        """Each way that the variables in `text` may be set, other than as they stand."""
        names = [name for name in dict.fromkeys(re.findall(r"\$\{?(\w+)", text)) if name in self.possible]
        choices = product(*((self.variables.get(name, UNKNOWN), *self.possible[name]) for name in names))
        return (dict(zip(names, values, strict=True)) for values in islice(choices, 1, _MAX_CASES))

    def _allow_for(self, name: str, *values: str) -> None:
        known = dict.fromkeys(value for value in (*self.possible.get(name, ()), *values) if value != UNKNOWN)
        self.possible[name] = tuple(known)[:_MAX_CASES]

    def forget(self, names: Iterable[str]) -> None:
        self.variables |= dict.fromkeys(names, UNKNOWN)

    def arguments(self, nodes: Sequence[Node], moved: bool) -> list[str]:
        """`moved` says whether a `cd` came before."""
        words: list[str] = []
        for index, node in enumerate(nodes):
            if node.type == "command_name":
                node = node.children[0]
                if default := re.fullmatch(r'"?\$\{(\w+):?-([\w./-]+)\}"?', text_of(node)):
                    words.append(self.variables.get(default[1], default[2]))
                    continue
                if text_of(node) in ("$SHELL", '"$SHELL"') and "SHELL" not in self.variables:
                    words.append("bash")
                    continue
            value = self.value(node, moved)
            pieces = node.children if node.type == "concatenation" else [node]
            if words and _continues(nodes[index - 1], nodes[index]):
                words[-1] = words[-1].replace(TOOL, UNKNOWN) + value
            elif value == UNKNOWN and _is_a_tool(text_of(node).strip('"')):
                words.append(TOOL)
            elif any(piece.type in ("simple_expansion", "expansion") for piece in pieces):
                words += value.split()
            elif "{" in value and any(piece.type == "word" and "{" in text_of(piece) for piece in pieces):
                words += _alternatives(value)
            else:
                words.append(value)
        return words

    def value(self, node: Node, moved: bool) -> str:
        text = text_of(node)
        match node.type:
            case "word" | "number" if not node.named_child_count:
                return re.sub(r"(?s)\\(?:\n|(.))", r"\1", text) if "\\" in text else text
            case "raw_string":
                return text[1:-1]
            case "ansi_c_string":
                return UNKNOWN if "\\" in text else text[2:-1]
            case "string":
                return self._string(node, moved)
            case "concatenation":
                return "".join(self.value(child, moved) for child in node.children)
            case "simple_expansion" | "expansion":
                name = re.fullmatch(r"\s*\$(\w+)|\s*\$\{(\w+)(?::?[-?][^`$]*)?\}", text)
                value = self._variable(name[1] or name[2], moved) if name else UNKNOWN
                return UNKNOWN if not value and ":-" in text else value
            case "command_substitution":
                inner = text.strip().strip("$()`").strip()
                if re.fullmatch(_MKTEMP, inner):
                    return FRESH
                if which := re.fullmatch(r"(?:which|command -v) ([\w.-]+)", inner):
                    return which[1]
                return self._variable("PWD", moved) if inner == "pwd" else UNKNOWN
        return UNKNOWN if node.is_named else text

    def _variable(self, name: str, moved: bool) -> str:
        return START if name == "PWD" and not moved else self.variables.get(name, UNKNOWN)

    def _string(self, node: Node, moved: bool) -> str:
        source, value, position = node.text or b"", "", 1
        for child in node.named_children:
            if child.type != "string_content":
                # The grammar counts the space before an expansion as a part of it.
                start = child.end_byte - node.start_byte - len((child.text or b"").lstrip())
                value += _unescaped(source[position:start]) + self.value(child, moved)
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


def _alternatives(word: str) -> list[str]:
    done, pending = [], [word]
    while pending:
        current = pending.pop()
        if braces := re.search(r"\{([^{},]*,[^{}]*)\}", current):
            pending += [
                current[: braces.start()] + part + current[braces.end() :] for part in braces[1].split(",")[::-1]
            ]
        else:
            done.append(re.sub(r"\{\w+\.\.\w+\}", "*", current))
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            return [UNKNOWN]
    return done
