"""Here-documents that the grammar cannot parse, as in `python - <<'EOF' 2>&1 | tail`, in a form that it can."""

import re
import shlex

from tree_sitter import Node

from dsh.safety.rules.scripts.grammar import parser

#: A document becomes a redirection from a file whose name is this, and then its text.
INLINED = "here-document\n"
_OPERATOR = r"""(?<!<)<<(-?) ?(['"]?)(\w+)\2(?=[\s;|&<>]|$)"""
_MAX_IN_A_LINE = 8
_QUOTED = r"""(?<![$\\])'[^']*'|(?<!\\)"(?:[^"\\$]|\\.|\$\w)*\""""


def inlined(script: str) -> Node | None:
    """The tree of a script that means the same. `None` unless that is certain, since the documents' lines are moved."""
    lines, source, places = script.split("\n")[::-1], bytearray(), []
    while lines:
        line, position = lines.pop(), 0
        if "`" in line or line.count("<<") > _MAX_IN_A_LINE:
            return None
        for operator in re.finditer(_OPERATOR, line):
            if not _is_finished(line[operator.end() :]) or (body := _take_body(lines, operator)) is None:
                return None
            source += line[position : operator.start()].encode()
            places.append(len(source))
            source += f"< {shlex.quote(INLINED + body)}".encode()
            position = operator.end()
        source += f"{line[position:]}\n".encode()
    root = parser().parse(bytes(source)).root_node
    # What looked like an operator may have been in a string or a comment.
    tokens = [root.descendant_for_byte_range(place, place + 1) for place in places]
    return root if all(map(_is_redirection, tokens)) and not root.has_error else None


def _is_redirection(token: Node | None) -> bool:
    return bool(token and token.type == "<" and token.parent and token.parent.type == "file_redirect")


def _is_finished(rest: str) -> bool:
    """Whether the line surely ends at its newline, which is where the document starts."""
    return not re.search(r"""['"\\`(#]|\$[{\[]""", re.sub(_QUOTED, "", rest))


def _take_body(lines: list[str], operator: re.Match[str]) -> str | None:
    """`lines` are reversed."""
    indented, quoted, end = operator.groups()
    body = ""
    while lines:
        line = lines.pop().lstrip("\t") if indented else lines.pop()
        if line.startswith(end):
            return body if line == end else None
        if not quoted and re.search(r"`|\$[(\[{]|\\$", line):
            return None
        body += f"{line}\n"
    return None
