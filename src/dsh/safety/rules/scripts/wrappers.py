"""Programs that run other programs, and what they would run."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from posixpath import basename

import msgspec

from dsh.safety.rules.scripts.batches import PARALLEL_OPTIONS, run_by_fd, run_by_parallel
from dsh.safety.rules.scripts.words import SUBSTITUTED
from dsh.safety.rules.syntax import TOOL, UNKNOWN

SHELLS = {"bash", "sh", "zsh", "dash", "ksh"}
#: Each one's options that take a value, and how many other words come before the command.
_WRAPPERS = {
    "builtin": ("", 0),
    "busybox": ("", 0),
    "command": ("", 0),
    "coproc": ("", 0),
    "env": ("-u --unset -C --chdir -S --split-string", 0),
    "exec": ("-a", 0),
    "flock": ("-w --timeout -E", 1),
    "ionice": ("-c -n", 0),
    "nice": ("-n --adjustment", 0),
    "nohup": ("", 0),
    "setsid": ("", 0),
    "stdbuf": ("-i -o -e", 0),
    "taskset": ("", 1),
    "time": ("-f -o --format --output", 0),
    "timeout": ("-s -k --signal --kill-after", 1),
    "watch": ("-n --interval", 0),
    "xargs": ("-a -d -E -I -L -n -P -s --max-args --max-procs --delimiter --arg-file", 0),
}
#: The same, for those that do more than start it, and so need a rule of their own.
_SUPERVISORS = {
    **dict.fromkeys(("chronic", "entr", "prlimit", "unbuffer", "valgrind"), ("", 0)),
    "caffeinate": ("-t -w", 0),
    "chroot": ("", 1),
    "chrt": ("", 1),
    "doas": ("-u -C", 0),
    "ltrace": ("-e -o -p -s", 0),
    "nsenter": ("-t --target -S -G", 0),
    "strace": ("-a -e -E -o -p -P -s -u", 0),
    "sudo": ("-u -g -h -p -C -D -R -T -U --user --group", 0),
    "unshare": ("-R -w -S -G", 0),
    "xvfb-run": ("-e -f -n -p -s -w", 0),
}
#: Each with the subcommand that runs a command. They too need a rule of their own.
_RUNNERS = {
    **dict.fromkeys(("npx", "bunx"), ""),
    **dict.fromkeys(("uv", "poetry", "pipenv", "pdm", "hatch", "pixi", "conda", "mamba", "micromamba"), "run"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bundle"), "exec"),
}
_RUNNER_OPTIONS = {"-n", "-p", "--package", "--python", "--with", "--extra", "--group", "--project", "--directory"}
GIT_OPTIONS = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}
_COMPUTED_SCRIPT = "it runs a script that is worked out as it runs"


class Inner(msgspec.Struct):
    """What a command would run in its turn."""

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
    if program in _WRAPPERS or program in _SUPERVISORS:
        return _wrapper(program, arguments, piped)
    if program in SHELLS:
        return _shell(arguments, stdin)
    if program in ("source", "."):
        return _read_from(next(iter(operands(arguments)), ""), stdin)
    if program == "eval":
        return Inner(script=" ".join(arguments).removeprefix("-- "), incidental=True)
    if program == "trap":
        return Inner(script=next(iter(operands(arguments)[:-1]), "").removeprefix("-"), incidental=True)
    if program == "find":
        return Inner(_executed_by_find(words))
    if program in ("fd", "fdfind"):
        return Inner(run_by_fd(arguments))
    if program == "parallel":
        return _parallel(arguments, piped if stdin is None else stdin.splitlines())
    if program in ("script", "su", "runuser"):
        return Inner(script=_given_to(r"-[a-z]*c|--command", arguments))
    if program == "hyperfine":
        return _hyperfine(arguments)
    if program == "git":
        return _git(words)
    if program in _RUNNERS:
        subcommand = _RUNNERS[program].split()
        if list(arguments[: len(subcommand)]) == subcommand:
            return Inner([leading_options(arguments[len(subcommand) :], _RUNNER_OPTIONS)[1]])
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
    branches: list[list[str]] = [[]]
    for term in tests:
        if term in ("-o", "-or"):
            branches.append([])
        else:
            branches[-1].append(term)
    names: list[str] = []
    for branch in branches:
        if branch[-1:] == ["-prune"] and branch is not branches[-1]:
            continue
        if (name := _required_name(branch)) is not None:
            names.append(name)
        elif "-empty" not in branch:
            return starts
    depth = "" if ("-maxdepth", "1") in pairwise(tests) else "**/"
    return [f"{start.rstrip('/')}/{depth}{name}" for start in starts for name in names]


def _required_name(tests: list[str]) -> str | None:
    """The pattern of the first `-name` that is not negated."""
    for index, (test, pattern) in enumerate(pairwise(tests)):
        if test in ("-name", "-iname") and not {"!", "-not"} & {*tests[max(index - 2, 0) : index]}:
            return pattern
    return None


def _executed_by_find(words: Sequence[str]) -> list[Sequence[str]]:
    commands: list[Sequence[str]] = []
    for start in (index for index, word in enumerate(words) if word in ("-exec", "-execdir", "-ok", "-okdir")):
        end = next((index for index in range(start, len(words)) if words[index] in (";", "+")), len(words))
        commands.append(_filled(words[start + 1 : end], "{}", found_by(words)))
    return commands


def _filled(words: Sequence[str], mark: str, found: list[str]) -> list[str]:
    return [value for word in words for value in (found if word == mark else [word.replace(mark, UNKNOWN)])]


def _git(words: Sequence[str]) -> Inner:
    options, rest = leading_options(words[1:], GIT_OPTIONS)
    kept = [word for option in options if option[0] not in ("-C", "--no-pager") for word in option if word]
    folders = [value for name, value in options if name in ("-C", "--work-tree")]
    inner = Inner(folders=folders, words=[words[0], *kept, *rest])
    if "submodule" in rest[:1] and "foreach" in rest:
        _, command = leading_options(rest[rest.index("foreach") + 1 :], ())
        inner.script = " ".join(command) or None
    elif "rebase" in rest[:1]:
        inner.script = _given_to("-x|--exec", rest)
    elif list(rest[:2]) == ["bisect", "run"]:
        inner.commands = [rest[2:]]
    return inner


def _given_to(option: str, arguments: Sequence[str]) -> str | None:
    """The values of an option, wherever it stands, as one script."""
    words = [part for word in arguments for part in (word.split("=", 1) if word.startswith("--") else [word])]
    return "\n".join(value for word, value in pairwise(words) if re.fullmatch(option, word)) or None


def _parallel(arguments: Sequence[str], fed: Sequence[str]) -> Inner:
    found, rest = leading_options(arguments, PARALLEL_OPTIONS.split())
    if (options := dict(found)).keys() & {"--version", "--help", "--citation"}:
        return Inner()
    if (script := run_by_parallel(options, rest, fed)) is None:
        return Inner(doubt="it gives parallel an unusual option")
    return Inner(script=script, folders=[value for name, value in found if name in ("--wd", "--workdir")])


def _hyperfine(arguments: Sequence[str]) -> Inner:
    """Any argument of several words, other than a name, is taken for a command."""
    commands = [word for before, word in pairwise(["", *arguments]) if before not in ("-n", "--command-name")]
    commands = [word for word in operands(commands) if " " in word]
    for option, name, values in zip(arguments, arguments[1:], arguments[2:], strict=False):
        if option in ("-L", "--parameter-list"):
            listed = values.split(",") if len(commands) * values.count(",") < 100 else [UNKNOWN]
            filled = (word.replace(f"{{{name}}}", value) for word in commands if word != values for value in listed)
            commands = list(dict.fromkeys(filled))
    return Inner(script="".join(f"(:\n{command}\n)\n" for command in commands))


def _wrapper(program: str, arguments: Sequence[str], piped: list[str]) -> Inner:
    valued, skipped = _WRAPPERS.get(program) or _SUPERVISORS[program]
    found, rest = leading_options(arguments, valued.split())
    options, command = dict(found), list(rest[skipped:])
    inner = Inner(incidental=program in _WRAPPERS)
    if program == "command" and options.keys() & {"-v", "-V"}:
        return inner
    if program in ("chrt", "prlimit") and options.keys() & {"-p", "--pid"}:  # It acts on a running process.
        return inner
    if program in ("env", "sudo", "time"):
        while command and "=" in command[0]:
            name, _, value = command.pop(0).partition("=")
            inner.variables[name] = value
    if program == "env":
        inner.folders = [value for name, value in found if name in ("-C", "--chdir")]
        if split := options.get("-S") or options.get("--split-string"):
            inner.script = " ".join([split, *command])
    elif program == "xargs":
        mark = options.get("-I") or ("{}" if "-i" in options else "")
        command = _filled(command, mark, piped) if mark else [*(command or ["echo"]), *piped]
    elif program == "watch" or (program == "entr" and any("s" in option for option in options)):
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
    if "n" in flags:
        return Inner()
    if rest and rest[0] == UNKNOWN:
        return Inner(doubt=_COMPUTED_SCRIPT)
    return _read_from(rest[0] if rest and "s" not in flags else "/dev/stdin", stdin)


def _read_from(path: str, stdin: str | None) -> Inner:
    """What a shell runs when it reads `path`. A file on disk is not looked into."""
    if path == SUBSTITUTED + TOOL:
        return Inner(script=TOOL, incidental=True)
    if path == SUBSTITUTED + UNKNOWN:
        return Inner(doubt=_COMPUTED_SCRIPT)
    if not path.startswith(("/dev/stdin", "/dev/fd/", "/proc/self/fd/")):
        return Inner()
    return Inner(doubt="it pipes text into a shell") if stdin is None else Inner(script=stdin, incidental=True)
