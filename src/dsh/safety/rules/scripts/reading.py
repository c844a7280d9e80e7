"""What a script would run, read from its parse tree."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from posixpath import basename
from typing import Literal

import msgspec
from msgspec.structs import replace
from tree_sitter import Node

from dsh.safety.rules.scripts.grammar import parser
from dsh.safety.rules.scripts.here_documents import INLINED, inlined
from dsh.safety.rules.scripts.words import Words, text_of
from dsh.safety.rules.scripts.wrappers import SHELLS, found_by, operands, unwrap
from dsh.safety.rules.syntax import TOOL, UNKNOWN

#: Commands, counting each pass through a loop, and levels of nesting.
MAX_COMMANDS, MAX_DEPTH = 5000, 150
#: The syntax tree can take a few hundred times the size of its text.
MAX_BYTES = 2_000_000
_MAX_PASSES = 20
NOT_BASH = "its syntax is wrong or unusual"
COMPUTED_NAME = "the name of a program is worked out as it runs"
#: No more hides behind such a name than in a script file, so it is a reason to ask only if there are rules to keep.
COMPUTED_TOOL = "the name of a tool or of a project's program is worked out as it runs"
_BRANCHING = {"if_statement", "case_statement"}
_REPEATING = {"while_statement", "c_style_for_statement"}
_SUBSHELLS = {"subshell", "command_substitution", "process_substitution"}
#: A `cd` that follows only these is taken to have run.
_RELIABLE = {"cd", "pushd", "mkdir", "mktemp"}
#: Setting one of these changes what an allowed program does.
_STEERING = r"PATH|BASH_ENV|ENV|IFS|HOME|\w*PAGER|\w*EDITOR|(?:LD|DYLD|GIT)_\w+"


class Move(msgspec.Struct, frozen=True):
    """A `cd`. What follows runs only if it worked (`sure`), even if it failed (`tried`), or even if it did not run."""

    target: str
    kind: Literal["sure", "tried", "maybe"]


class Run(msgspec.Struct, frozen=True):
    words: Sequence[str]
    moves: tuple[Move, ...]
    #: It only starts another command, which is listed too, or steers the shell.
    incidental: bool = False


class Redirect(msgspec.Struct, frozen=True):
    path: str
    moves: tuple[Move, ...]
    writes: bool


class UnreadableError(Exception):
    """Says what stands in the way."""


class Reading:
    def __init__(self, script: str) -> None:
        self.runs: list[Run] = []
        self.redirects: list[Redirect] = []
        #: Why the lists may be incomplete.
        self.doubts: list[str] = []
        self._words = Words()
        self._moves: tuple[Move, ...] = ()
        #: What the previous command of a pipeline lists.
        self._piped: list[str] = [UNKNOWN]
        self._depth = self._passes = 0
        #: These run later than they are written, when variables may hold something else.
        self._functions: dict[str, Node] = {}
        self._traps: list[str] = []
        try:
            self._script(script)
            for trap in dict.fromkeys(self._traps):
                self._script(trap)
        except (UnreadableError, RecursionError):
            self.doubts.append("it is too long or too deeply nested")

    def _script(self, script: str) -> None:
        source = script.replace(TOOL, "${__tool}").replace(UNKNOWN, "${__unknown}").encode(errors="replace")
        if len(source) > MAX_BYTES:
            raise UnreadableError
        root = parser().parse(source + b"\n").root_node
        if root.has_error and "<<" in script:
            root = inlined(source.decode()) or root
        if root.has_error:
            self.doubts.append(NOT_BASH)
        self._visit(root)

    def _visit(self, node: Node, redirects: Sequence[Node] = ()) -> None:
        """`redirects` follow the node, and belong to its last command."""
        self._depth += 1
        if self._depth > MAX_DEPTH or len(self.runs) > MAX_COMMANDS:
            raise UnreadableError
        kind = node.type
        if kind == "command":
            self._command(node, [*node.children_by_field_name("redirect"), *redirects])
        elif kind == "redirected_statement":
            own = [child for child in node.named_children if child.type.endswith("_redirect")]
            if body := node.child_by_field_name("body"):
                self._visit(body, [*own, *redirects])
            else:
                self._redirect([*own, *redirects])
        elif kind == "list":
            self._list(node, redirects)
        elif kind == "pipeline":
            self._pipeline(node, redirects)
        else:
            self._compound(node)
            self._redirect(redirects)
        self._depth -= 1

    def _compound(self, node: Node) -> None:
        kind = node.type
        if kind == "variable_assignment":
            self._children(node)
            name, value = node.child_by_field_name("name"), node.child_by_field_name("value")
            given = self._words.value(value, bool(self._moves)) if value else ""
            self._assign(text_of(name), UNKNOWN if node.children[1].type == "+=" else given)
        elif kind == "for_statement":
            self._loop(node)
        elif kind == "command_substitution" and (text := text_of(node).strip()).startswith("`") and "\\`" in text:
            with self._subshell():  # The grammar takes backticks within backticks for text.
                self._script(re.sub(r"\\([\\`$])", r"\1", text[1:-1]))
        elif kind in _SUBSHELLS:
            with self._subshell():
                self._children(node)
        elif kind in _BRANCHING:
            with self._perhaps():
                self._children(node)
        elif kind in _REPEATING:
            with self._perhaps():
                self._repeat(node.named_children)
        elif kind == "function_definition":
            self._functions[text_of(node.child_by_field_name("name"))] = node
            with self._subshell():
                self._children(node)
        elif kind == "declaration_command" and node.children[0].type == "export":
            self._words.exported |= {text_of(child).partition("=")[0] for child in node.named_children}
            self._children(node)
        elif kind == "unset_command":
            self._children(node)
            self._words.forget(text_of(name) for name in node.named_children)
        elif kind in ("word", "regex", "heredoc_content") or (kind == "heredoc_body" and not node.child_count):
            self._unparsed_substitutions(text_of(node))
        else:
            self._children(node)

    def _children(self, node: Node) -> None:
        for child in node.named_children:
            moves = self._moves
            self._visit(child)
            if (after := child.next_sibling) and after.type == "&":
                self._moves = moves

    def _unparsed_substitutions(self, text: str) -> None:
        """The grammar misses backticks in a here-document and in `${...}`."""
        if "`" in text or "$(" in text:
            text = re.sub(r"(?s)\\.", "", text)
            if text.count("`") % 2 or "$(" in text:
                self.doubts.append("it holds a substitution in an unusual place")
            for script in re.findall(r"`([^`]*)`", text):
                with self._subshell():
                    self._script(script)

    def _list(self, node: Node, redirects: Sequence[Node]) -> None:
        chain: list[tuple[str, Node]] = []
        while node.type == "list":  # It leans left, as deep as it is long.
            parts = [child for child in node.children if child.type != "comment"]
            chain.insert(0, (parts[1].type, parts[-1]))
            node = parts[0]
        start = firm = len(self._moves)
        first = len(self.runs)
        self._visit(node)
        head = len(self._moves)
        for index, (operator, right) in enumerate(chain):
            trailing = redirects if index == len(chain) - 1 else ()
            if operator == "&&":
                self._mark(firm, "tried", "sure")
                self._visit(right, trailing)
                continue
            self._mark(firm, "sure", "tried")
            with self._perhaps():
                self._visit(right, trailing)
            if re.search(r"\b(?:exit|return)\b", text_of(right)):
                self._mark(start, "tried", "sure")
                firm = head = len(self._moves)
        self._mark(firm, "sure", "tried")
        if head < len(self._moves) and any(run.words[0] not in _RELIABLE for run in self.runs[first:]):
            self._mark(head, "tried", "maybe")

    def _mark(self, since: int, old: str, new: Literal["sure", "tried", "maybe"]) -> None:
        later = (replace(move, kind=new) if move.kind == old else move for move in self._moves[since:])
        self._moves = (*self._moves[:since], *later)

    def _pipeline(self, node: Node, redirects: Sequence[Node]) -> None:
        stages, outer = node.named_children, self._piped
        for stage in stages:
            first = len(self.runs)
            with self._subshell():
                self._visit(stage, redirects if stage is stages[-1] else ())
            ran = [run.words for run in self.runs[first:]]
            self._piped = found_by(ran[0]) if len(ran) == 1 and ran[0][0] == "find" else [UNKNOWN]
        self._piped = outer

    def _loop(self, node: Node) -> None:
        name, items = text_of(node.child_by_field_name("variable")), node.children_by_field_name("value")
        for item in items:
            self._visit(item)
        values = self._words.arguments(items, bool(self._moves))
        with self._perhaps():
            for value in values if 0 < len(values) <= _MAX_PASSES else [UNKNOWN]:
                self._words.variables[name] = value
                self._words.possible.pop(name, None)
                self._repeat(node.children_by_field_name("body"))
        self._words.forget([name])

    def _repeat(self, body: Sequence[Node]) -> None:
        """A later pass through a loop sees what an earlier one assigned."""
        self._passes += 1
        if self._passes > MAX_COMMANDS:
            raise UnreadableError
        moves, before = self._moves, dict(self._words.variables)
        for part in body:
            self._visit(part)
        if any(value != UNKNOWN and self._words.variables[name] != value for name, value in before.items()):
            with self._subshell():
                self._moves = moves
                for part in body:
                    self._visit(part)

    def _command(self, node: Node, redirects: Sequence[Node]) -> None:
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        stdin = None
        for redirect in redirects:  # The grammar takes the words after a redirection for a part of it.
            parts += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
            if redirect.type == "herestring_redirect":
                stdin = self._words.value(redirect.named_children[-1], bool(self._moves))
            elif (source := redirect.child_by_field_name("destination")) and text_of(source).startswith(f"'{INLINED}"):
                stdin = self._words.value(source, False).removeprefix(INLINED)
            stdin = next((text_of(child) for child in redirect.children if child.type == "heredoc_body"), stdin)
        words = self._words.arguments(parts, bool(self._moves))
        for child in node.named_children:
            if child.type == "variable_assignment":
                with self._subshell():
                    self._visit(child)
            elif child.child_count and not child.type.endswith("_redirect"):
                self._visit(child)
        moves = self._moves
        self._other_cases(parts, stdin)
        self._run(words, stdin)
        self._redirect(redirects, moves)

    def _other_cases(self, parts: Sequence[Node], stdin: str | None) -> None:
        """What `git push $flag` or `rm -r ./$folder` is with each value that the script may have given, or none."""
        doubts = len(self.doubts)
        for case in self._words.cases(" ".join(map(text_of, parts))) if self._words.possible else ():
            with self._subshell():
                self._words.variables |= case
                self._run(self._words.arguments(parts, bool(self._moves)), stdin)
        del self.doubts[doubts:]  # A case that may never come about is no reason to call the script unreadable.

    def _redirect(self, redirects: Sequence[Node], moves: tuple[Move, ...] | None = None) -> None:
        for redirect in redirects:
            operator = next((child.type for child in redirect.children if not child.is_named), "")
            for target in redirect.children_by_field_name("destination")[:1]:
                path = self._words.value(target, bool(self._moves))
                if not (operator.endswith("&") and path.strip("0123456789-") == ""):
                    self.redirects.append(Redirect(path, self._moves if moves is None else moves, ">" in operator))
            literal = any(c.type == "heredoc_start" and re.search(r"['\"\\]", text_of(c)) for c in redirect.children)
            for child in redirect.named_children:
                if child.type.endswith("_redirect"):
                    self._redirect([child])
                elif child.type == "heredoc_body" and not literal:
                    self._unparsed_substitutions(_without_children(child))
                    for part in child.named_children:
                        if part.type != "heredoc_content":
                            self._visit(part)
                elif child.type != "heredoc_body":
                    self._visit(child)

    def _run(self, words: Sequence[str], stdin: str | None = None) -> None:
        if not words:
            return
        if len(self.runs) > MAX_COMMANDS:
            raise UnreadableError
        program = basename(words[0])
        if UNKNOWN in program or "*" in program or "?" in program:
            is_the_projects = re.match(r"(?:\.|\w[\w.-]*)/", words[0]) and ".." not in words[0]
            self.doubts.append(COMPUTED_TOOL if words[0] == TOOL or is_the_projects else COMPUTED_NAME)
        elif program in ("cd", "pushd", "popd"):
            self.runs.append(Run(words, self._moves, incidental=True))
            target = next(iter(operands(words[1:])), "~")
            self._moves = (
                self._moves[:-1] if program == "popd" or target == "-" else (*self._moves, Move(target, "tried"))
            )
            return
        elif program in ("read", "mapfile", "readarray", "getopts"):
            self._words.forget(words[1:])
        elif function := self._functions.pop(words[0], None):
            with self._perhaps(assigns=True):
                self._children(function)
            self._functions[words[0]] = function
        inner = unwrap(words, stdin, self._piped)
        with self._subshell(keep=program in ("eval", "command", "builtin", "time")):
            self._moves += tuple(Move(folder, "sure") for folder in inner.folders)
            self.runs.append(Run(inner.words or words, self._moves, inner.incidental and "/" not in words[0]))
            self.doubts += [inner.doubt] if inner.doubt else []
            for name, value in inner.variables.items():
                self._assign(name, value)
                self._words.exported.add(name)
            for command in inner.commands:
                self._run(command, stdin)
            if program == "trap":
                self._traps.append(inner.script or "")
            elif program in SHELLS:
                self._words.may_be_unset(self._words.variables.keys() - self._words.exported)
            if inner.script is not None:
                self._script(inner.script)

    def _assign(self, name: str, value: str) -> None:
        if name.isupper() and re.fullmatch(_STEERING, name):
            self.runs.append(Run([f"{name}={value}"], self._moves))
        self._words.assign(name, value)

    @contextmanager
    def _subshell(self, *, keep: bool = False) -> Iterator[None]:
        words = self._words
        before = self._moves, dict(words.variables), dict(words.possible)
        yield
        if not keep:
            self._moves, words.variables, words.possible = before

    @contextmanager
    def _perhaps(self, *, assigns: bool = False) -> Iterator[None]:
        start, names = len(self._moves), set(self._words.variables)
        yield
        self._words.may_be_unset(() if assigns else self._words.variables.keys() - names)
        self._mark(start, "tried", "maybe")
        self._mark(start, "sure", "maybe")


def _without_children(body: Node) -> str:
    """A here-document's text, less the substitutions that were parsed."""
    source, kept, position = body.text or b"", [], 0
    for child in body.named_children:
        if child.type != "heredoc_content":
            kept.append(source[position : child.start_byte - body.start_byte])
            position = child.end_byte - body.start_byte
    return b"".join([*kept, source[position:]]).decode(errors="replace")
