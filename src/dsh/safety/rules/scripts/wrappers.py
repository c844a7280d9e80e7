"""Programs that run other programs, and what they would run."""

from collections.abc import Collection, Sequence
from posixpath import basename

import msgspec

from dsh.safety.rules.syntax import UNKNOWN

SHELLS = {"bash", "sh", "zsh", "dash", "ksh"}
#: Each one's options that take a value, and how many other words come before the command.
_WRAPPERS = {
    "builtin": ("", 0),
    "busybox": ("", 0),
    "command": ("", 0),
    "coproc": ("", 0),
    "doas": ("-u -C", 0),
    "env": ("-u --unset -C --chdir -S --split-string", 0),
    "exec": ("-a", 0),
    "flock": ("-w --timeout -E", 1),
    "ionice": ("-c -n", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "stdbuf": ("-i -o -e", 0),
    "sudo": ("-u -g -h -p -C -D -R -T -U --user --group", 0),
    "taskset": ("", 1),
    "time": ("-f -o --format --output", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "watch": ("-n --interval", 0),
    "xargs": ("-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter --arg-file", 0),
}
#: These do more than start the command, so they need a rule of their own.
_RUNNERS = {
    **dict.fromkeys(("npx", "bunx"), ""),
    **dict.fromkeys(("uv", "poetry", "pipenv", "conda"), "run"),
    **dict.fromkeys(("npm", "pnpm", "bundle"), "exec"),
}
_RUNNER_OPTIONS = {"-n", "-p", "--package", "--python", "--with", "--extra", "--group", "--project", "--directory"}
GIT_OPTIONS = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}


class Inner(msgspec.Struct):
    commands: list[Sequence[str]] = []
    script: str | None = None
    #: Where it goes first, and what it sets.
    folders: list[str] = []
    variables: dict[str, str] = {}
    #: The command itself, where that reads better without the options that were taken from it.
    words: Sequence[str] = ()
    incidental: bool = False
    doubt: str = ""


def unwrap(words: Sequence[str], stdin: str | None, piped: list[str]) -> Inner:
    """`stdin` is the text of a here-document, and `piped` what the previous command of a pipeline lists."""
    program, arguments = basename(words[0]), words[1:]
    if program in _WRAPPERS:
        return _wrapper(program, arguments, piped)
    if program in SHELLS:
        return _shell(arguments, stdin)
    if program in ("source", ".") and "/dev/stdin" in arguments[:1]:
        return _shell((), stdin)
    if program == "eval":
        return Inner(script=" ".join(arguments).removeprefix("-- "), incidental=True)
    if program == "trap":
        return Inner(script=next(iter(operands(arguments)[:-1]), "").removeprefix("-"), incidental=True)
    if program == "find":
        return Inner(_executed_by_find(words))
    if program == "git":
        options, rest = leading_options(arguments, GIT_OPTIONS)
        kept = [word for option in options if option[0] not in ("-C", "--no-pager") for word in option if word]
        folders = [value for name, value in options if name in ("-C", "--work-tree")]
        each = rest[rest.index("foreach") + 1 :] if "submodule" in rest[:1] and "foreach" in rest else ()
        script = " ".join(leading_options(each, ())[1]) or None
        return Inner(script=script, folders=folders, words=[words[0], *kept, *rest])
    if program in _RUNNERS and (not _RUNNERS[program] or list(arguments[:1]) == [_RUNNERS[program]]):
        return Inner([leading_options(arguments[bool(_RUNNERS[program]) :], _RUNNER_OPTIONS)[1]])
    return Inner(incidental=program in ("true", "false", ":", "set", "exit"))


def leading_options(arguments: Sequence[str], valued: Collection[str]) -> tuple[list[tuple[str, str]], Sequence[str]]:
    """The options before the first other word, each with its value or "", and the words from there on."""
    options, index = [], 0
    while index < len(arguments) and (word := arguments[index]).startswith("-"):
        index += 1
        name, _, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        if word == "--":
            break
        if name in valued and not value:
            value, index = "".join(arguments[index : index + 1]), index + 1
        options.append((name, value) if name in valued else (word, ""))
    return options, arguments[index:]


def operands(arguments: Sequence[str]) -> list[str]:
    """The words that are not options."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    return [word for word in arguments[:end] if word == "-" or not word.startswith("-")] + list(arguments[end + 1 :])


def found_by(find: Sequence[str]) -> list[str]:
    """Patterns that cover all that a `find` command selects."""
    words = [word for word in find[1:] if word not in ("-H", "-L", "-P")]
    first = next((index for index, word in enumerate(words) if word[:1] in "-(!"), len(words))
    starts, tests = words[:first] or ["."], words[first:]
    names: list[str] = []
    for branch in "\n".join(tests).replace("\n-or\n", "\n-o\n").split("\n-o\n"):
        terms = branch.split("\n")
        if terms[-1] == "-prune" and branch != "\n".join(tests[-len(terms) :]):
            continue
        named = [
            terms[index + 1]
            for index, term in enumerate(terms[:-1])
            if term in ("-name", "-iname") and not {"!", "-not"} & {*terms[max(index - 2, 0) : index]}
        ]
        if not named and "-empty" not in terms:
            return starts
        names += named[:1]
    depth = "" if "-maxdepth\n1\n" in "\n".join([*tests, ""]) else "**/"
    return [f"{start.rstrip('/')}/{depth}{name}" for start in starts for name in names]


def _executed_by_find(words: Sequence[str]) -> list[Sequence[str]]:
    commands: list[Sequence[str]] = []
    for start in (index for index, word in enumerate(words) if word in ("-exec", "-execdir", "-ok", "-okdir")):
        end = next((index for index in range(start, len(words)) if words[index] in (";", "+")), len(words))
        commands.append(_filled(words[start + 1 : end], "{}", found_by(words)))
    return commands


def _filled(words: Sequence[str], mark: str, found: list[str]) -> list[str]:
    return [value for word in words for value in (found if word == mark else [word.replace(mark, UNKNOWN)])]


def _wrapper(program: str, arguments: Sequence[str], piped: list[str]) -> Inner:
    valued, skipped = _WRAPPERS[program]
    found, rest = leading_options(arguments, valued.split())
    options, command = dict(found), list(rest[skipped:])
    inner = Inner(incidental=program not in ("sudo", "doas"))
    if program == "command" and options.keys() & {"-v", "-V"}:
        return inner
    if program in ("env", "sudo", "time"):
        while command and "=" in command[0]:
            name, _, inner.variables[name] = command.pop(0).partition("=")
    if program == "env":
        inner.folders = [value for name, value in found if name in ("-C", "--chdir")]
        if split := options.get("-S") or options.get("--split-string"):
            inner.script = " ".join([split, *command])
    elif program == "xargs":
        mark = options.get("-I") or ("{}" if "-i" in options else "")
        command = _filled(command, mark, piped) if mark else [*(command or ["echo"]), *piped]
    elif program == "watch":
        inner.script = " ".join(command)
    elif program == "flock" and command[:1] in (["-c"], ["--command"]):
        inner.script = " ".join(command[1:])
    if inner.script is None:
        inner.commands, inner.incidental = [command], inner.incidental and bool(command)
    return inner


def _shell(arguments: Sequence[str], stdin: str | None) -> Inner:
    flags, index = "", 0
    while index < len(arguments) and (word := arguments[index]).startswith(("-", "+")):
        if word in ("--version", "--help"):
            return Inner()
        flags += "" if word.startswith("--") else word
        index += 2 if word in ("--rcfile", "--init-file") or (word[1:2] != "-" and word[-1] in "oO") else 1
    rest = arguments[index:]
    if "c" in flags:
        return Inner(script="".join(rest[:1]), incidental=True)
    if "n" in flags or (rest and "s" not in flags and rest[0] not in (UNKNOWN, "/dev/stdin")):
        return Inner()
    if rest and rest[0] == UNKNOWN:
        return Inner(doubt="it runs a script that is worked out as it runs")
    return Inner(doubt="it pipes text into a shell") if stdin is None else Inner(script=stdin, incidental=True)
