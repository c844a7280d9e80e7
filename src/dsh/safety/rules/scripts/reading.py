"""What a script would run, read from its parse tree."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from posixpath import basename

import msgspec
from tree_sitter import Node

from dsh.safety.rules.scripts.grammar import parser
from dsh.safety.rules.scripts.here_documents import INLINED, inlined
from dsh.safety.rules.scripts.state import Move, ShellState
from dsh.safety.rules.scripts.words import arguments_of, text_of, value_of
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
#: What these start can change the shell's own variables and folder.
_IN_THIS_SHELL = {"eval", "source", ".", "command", "builtin", "time"}
#: A `cd` that follows only these is taken to have run.
_RELIABLE = {"cd", "pushd", "mkdir", "mktemp"}
#: Setting one of these changes what an allowed program does.
_STEERING = r"PATH|BASH_ENV|ENV|IFS|HOME|\w*PAGER|\w*EDITOR|(?:LD|DYLD|GIT)_\w+"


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
    """The script is past a limit."""


class Reading:
    def __init__(self, script: str) -> None:
        self.runs: list[Run] = []
        self.redirects: list[Redirect] = []
        #: Why the lists may be incomplete.
        self.doubts: list[str] = []
        self._state = ShellState()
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
            given = value_of(value, self._state) if value else ""
            self._assign(text_of(name), UNKNOWN if node.children[1].type == "+=" else given)
        elif kind == "for_statement":
            self._loop(node)
        elif kind == "command_substitution" and (text := text_of(node).strip()).startswith("`") and "\\`" in text:
            with self._state.subshell():  # The grammar takes backticks within backticks for text.
                self._script(re.sub(r"\\([\\`$])", r"\1", text[1:-1]))
        elif kind in _SUBSHELLS:
            with self._state.subshell():
                self._children(node)
        elif kind in _BRANCHING:
            with self._state.perhaps():
                self._children(node)
        elif kind in _REPEATING:
            with self._state.perhaps():
                self._repeat(node.named_children)
        elif kind == "function_definition":
            self._functions[text_of(node.child_by_field_name("name"))] = node
            with self._state.subshell():
                self._children(node)
        elif kind == "declaration_command" and node.children[0].type == "export":
            self._state.exported |= {text_of(child).partition("=")[0] for child in node.named_children}
            self._children(node)
        elif kind == "unset_command":
            self._children(node)
            self._state.forget(text_of(name) for name in node.named_children)
        elif kind in ("word", "regex", "heredoc_content") or (kind == "heredoc_body" and not node.child_count):
            self._unparsed_substitutions(text_of(node))
        else:
            self._children(node)

    def _children(self, node: Node) -> None:
        for child in node.named_children:
            moves = self._state.moves
            self._visit(child)
            if (after := child.next_sibling) and after.type == "&":  # It ran in the background.
                self._state.moves = moves

    def _unparsed_substitutions(self, text: str) -> None:
        """The grammar misses backticks in a here-document and in `${...}`."""
        if "`" in text or "$(" in text:
            text = re.sub(r"(?s)\\.", "", text)
            if text.count("`") % 2 or "$(" in text:
                self.doubts.append("it holds a substitution in an unusual place")
            for script in re.findall(r"`([^`]*)`", text):
                with self._state.subshell():
                    self._script(script)

    def _list(self, node: Node, redirects: Sequence[Node]) -> None:
        """Commands joined by `&&` and `||`, which decide how certain each `cd` among them is."""
        state, first_run = self._state, len(self.runs)
        first, rest = _unchained(node)
        # Indexes into the moves: where the list's own start, and where those start that can still lose certainty.
        start = unsettled = len(state.moves)
        self._visit(first)
        conditional = len(state.moves)  # The moves from here on run only if something before them allows it.
        for index, (operator, command) in enumerate(rest, 1):
            trailing = redirects if index == len(rest) else ()
            if operator == "&&":
                state.regrade(unsettled, "tried", "sure")
                self._visit(command, trailing)
                continue
            state.regrade(unsettled, "sure", "tried")
            with state.perhaps():
                self._visit(command, trailing)
            if re.search(r"\b(?:exit|return)\b", text_of(command)):  # As in `cd build || exit`.
                state.regrade(start, "tried", "sure")
                unsettled = conditional = len(state.moves)
        state.regrade(unsettled, "sure", "tried")
        if conditional < len(state.moves) and any(run.words[0] not in _RELIABLE for run in self.runs[first_run:]):
            state.regrade(conditional, "tried", "maybe")

    def _pipeline(self, node: Node, redirects: Sequence[Node]) -> None:
        stages, outer = node.named_children, self._piped
        for stage in stages:
            first = len(self.runs)
            with self._state.subshell():
                self._visit(stage, redirects if stage is stages[-1] else ())
            ran = [run.words for run in self.runs[first:]]
            self._piped = found_by(ran[0]) if len(ran) == 1 and ran[0][0] == "find" else [UNKNOWN]
        self._piped = outer

    def _loop(self, node: Node) -> None:
        name, items = text_of(node.child_by_field_name("variable")), node.children_by_field_name("value")
        for item in items:
            self._visit(item)
        values = arguments_of(items, self._state)
        with self._state.perhaps():
            for value in values if 0 < len(values) <= _MAX_PASSES else [UNKNOWN]:
                self._state.variables[name] = value
                self._state.possible.pop(name, None)
                self._repeat(node.children_by_field_name("body"))
        self._state.forget([name])

    def _repeat(self, body: Sequence[Node]) -> None:
        """A later pass through a loop sees what an earlier one assigned."""
        self._passes += 1
        if self._passes > MAX_COMMANDS:
            raise UnreadableError
        moves, before = self._state.moves, dict(self._state.variables)
        for part in body:
            self._visit(part)
        if any(value != UNKNOWN and self._state.variables[name] != value for name, value in before.items()):
            with self._state.subshell():
                self._state.moves = moves
                for part in body:
                    self._visit(part)

    def _command(self, node: Node, redirects: Sequence[Node]) -> None:
        parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
        for redirect in redirects:  # The grammar takes the words after a redirection for a part of it.
            parts += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
        words, stdin = arguments_of(parts, self._state), _stdin_from(redirects, self._state)
        for child in node.named_children:
            if child.type == "variable_assignment":
                with self._state.subshell():
                    self._visit(child)
            elif child.child_count and not child.type.endswith("_redirect"):
                self._visit(child)
        moves = self._state.moves  # Those before the command, which may itself be a `cd`.
        self._other_cases(parts, stdin)
        self._run(words, stdin)
        self._redirect(redirects, moves)

    def _other_cases(self, parts: Sequence[Node], stdin: str | None) -> None:
        """What `git push $flag` or `rm -r ./$folder` is with each value that the script may have given, or none."""
        if not self._state.possible:
            return
        doubts = len(self.doubts)
        for case in self._state.other_cases(" ".join(map(text_of, parts))):
            with self._state.subshell():
                self._state.variables |= case
                self._run(arguments_of(parts, self._state), stdin)
        del self.doubts[doubts:]  # A case that may never come about is no reason to call the script unreadable.

    def _redirect(self, redirects: Sequence[Node], moves: tuple[Move, ...] | None = None) -> None:
        for redirect in redirects:
            operator = next((child.type for child in redirect.children if not child.is_named), "")
            for target in redirect.children_by_field_name("destination")[:1]:
                path = value_of(target, self._state)
                is_descriptor = operator.endswith("&") and not path.strip("0123456789-")  # As in `2>&1`.
                if not is_descriptor:
                    self.redirects.append(
                        Redirect(path, self._state.moves if moves is None else moves, ">" in operator)
                    )
            for child in redirect.named_children:
                if child.type.endswith("_redirect"):
                    self._redirect([child])
                elif child.type != "heredoc_body":
                    self._visit(child)
                elif not _has_quoted_delimiter(redirect):
                    self._here_document(child)

    def _here_document(self, body: Node) -> None:
        self._unparsed_substitutions(_without_children(body))
        for part in body.named_children:
            if part.type != "heredoc_content":
                self._visit(part)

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
            self._change_folder(program, words)
            return
        elif program in ("read", "mapfile", "readarray", "getopts"):
            self._state.forget(words[1:])
        elif function := self._functions.pop(words[0], None):  # Taken out meanwhile, as it may call itself.
            with self._state.perhaps(surely_assigns=True):
                self._children(function)
            self._functions[words[0]] = function
        with nullcontext() if program in _IN_THIS_SHELL else self._state.subshell():
            self._start(program, words, stdin)

    def _change_folder(self, program: str, words: Sequence[str]) -> None:
        state, target = self._state, next(iter(operands(words[1:])), "~")
        self.runs.append(Run(words, state.moves, incidental=True))
        if program == "popd" or target == "-":
            state.moves = state.moves[:-1]
        else:
            state.moves += (Move(target, "tried"),)

    def _start(self, program: str, words: Sequence[str], stdin: str | None) -> None:
        """List a command, and then whatever it would run in its turn."""
        state, inner = self._state, unwrap(words, stdin, self._piped)
        state.moves += tuple(Move(folder, "sure") for folder in inner.folders)
        self.runs.append(Run(inner.words or words, state.moves, inner.incidental and "/" not in words[0]))
        if inner.doubt:
            self.doubts.append(inner.doubt)
        for name, value in inner.variables.items():
            self._assign(name, value)
            state.exported.add(name)
        for command in inner.commands:
            self._run(command, stdin)
        if program == "trap":
            self._traps.append(inner.script or "")
        elif program in SHELLS:
            state.may_be_unset(state.variables.keys() - state.exported)
        if inner.script is not None:
            self._script(inner.script)

    def _assign(self, name: str, value: str) -> None:
        if name.isupper() and re.fullmatch(_STEERING, name):
            self.runs.append(Run([f"{name}={value}"], self._state.moves))
        self._state.assign(name, value)


def _unchained(node: Node) -> tuple[Node, list[tuple[str, Node]]]:
    """A list's first command, and each later one with its operator. The tree leans left, as deep as it is long."""
    rest: list[tuple[str, Node]] = []
    while node.type == "list":
        parts = [child for child in node.children if child.type != "comment"]
        rest.append((parts[1].type, parts[-1]))
        node = parts[0]
    return node, rest[::-1]


def _stdin_from(redirects: Sequence[Node], state: ShellState) -> str | None:
    """The text of the last here-document or here-string."""
    stdin = None
    for redirect in redirects:
        source = redirect.child_by_field_name("destination")
        if redirect.type == "herestring_redirect":
            stdin = value_of(redirect.named_children[-1], state)
        elif source and text_of(source).startswith(f"'{INLINED}"):
            stdin = value_of(source, state).removeprefix(INLINED)
        stdin = next((text_of(child) for child in redirect.children if child.type == "heredoc_body"), stdin)
    return stdin


def _has_quoted_delimiter(redirect: Node) -> bool:
    """Nothing is substituted in such a here-document."""
    return any(child.type == "heredoc_start" and re.search(r"['\"\\]", text_of(child)) for child in redirect.children)


def _without_children(body: Node) -> str:
    """A here-document's text, less the substitutions that were parsed."""
    source, kept, position = body.text or b"", [], 0
    for child in body.named_children:
        if child.type != "heredoc_content":
            kept.append(source[position : child.start_byte - body.start_byte])
            position = child.end_byte - body.start_byte
    return b"".join([*kept, source[position:]]).decode(errors="replace")
