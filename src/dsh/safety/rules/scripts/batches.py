"""What `parallel` and `fd` would run: a template, filled in for each input."""

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from math import prod

from dsh.safety.rules.syntax import UNKNOWN

PARALLEL_OPTIONS = (
    "-a -C -d -E -I -j -L -n -N -P -s -S --arg-file --block --colsep --delay --delimiter --env --halt --header "
    "--joblog --jobs --load --max-args --max-procs --memfree --nice --results --retries --sshlogin --tagstring "
    "--timeout --tmpdir --wd --workdir"
)
_PARALLEL_FLAGS = (
    r"-[0kmXquvrtx]*(?:[jnNP]\d+)?|--\S+=.*|--(?:bar|dry-?run|eta|group|keep-order|lb|line-?buffer|no-notice|null|pipe"
    r"|no-run-if-empty|plus|progress|quote|resume|resume-failed|shuf|tag|ungroup|verbose|will-cite|xargs)"
)
_MAX_JOBS = 100
#: As in `{}`, `{2}`, `{/.}` and `{= s/a/b/ =}`.
_PLACE = r"\{(?:(\d*)|-?\d*[./#%]+|\d*=[^{}]*=)\}"
#: The option that starts fd's command, with any flags before it and any word joined to it.
_FD_EXEC = r"--exec(?:-batch)?(?:=(.*))?|(-[HIusigaLFp01]*)[xX]=?(.*)"


def run_by_parallel(options: Mapping[str, str], rest: Sequence[str], fed: Sequence[str]) -> str | None:
    """The jobs as one script, or `None` if an unknown option hides where the command starts. `fed` is on its input."""
    if any(name not in PARALLEL_OPTIONS.split() and not re.fullmatch(_PARALLEL_FLAGS, name) for name in options):
        return None
    command: list[str] = []
    sources: list[list[str]] = []
    filling = command
    for word in rest:
        if word in (":::", ":::+"):
            sources.append(filling := [])
        elif word in ("::::", "::::+"):
            sources.append([UNKNOWN])
            filling = []
        else:
            filling.append(word)
    sources = [source or [""] for source in sources or [list(fed)]]
    if options.keys() & {"-a", "--arg-file", "-C", "--colsep"} or prod(map(len, sources)) > _MAX_JOBS:
        sources = [[UNKNOWN]]
    template = " ".join(map(_quoted, command) if options.keys() & {"-q", "--quote"} else command)
    template = template.replace(options.get("-I") or "{}", "{}")
    if not re.search(_PLACE, template):
        template = f"{template} {{}}".lstrip()
    # Where an input stands for the program, it is not quoted.
    are_commands = bool(re.match(_PLACE, template))
    jobs = ([value if are_commands else _quoted(value) for value in job] for job in product(*sources))
    return "".join(f"(:\n{re.sub(_PLACE, partial(_input, job), template)}\n)\n" for job in jobs)


def _input(job: Sequence[str], place: re.Match[str]) -> str:
    if place[1] == "":
        return " ".join(job)
    return {str(number): value for number, value in enumerate(job, 1)}.get(place[1], UNKNOWN)


def _quoted(word: str) -> str:
    return UNKNOWN.join(part and shlex.quote(part) for part in word.split(UNKNOWN))


def run_by_fd(arguments: Sequence[str]) -> list[Sequence[str]]:
    templates: list[list[str]] = []
    filling = search = list[str]()
    for word in arguments:
        if filling is search and (start := re.fullmatch(_FD_EXEC, word)):
            search += [start[2]] if start[2] else []
            templates.append(filling := [first] if (first := start[1] or start[3]) else [])
        elif word == ";":
            filling = search
        else:
            filling.append(word)
    found = _found_by_fd(search)
    commands: list[Sequence[str]] = []
    for template in templates:
        words = template if re.search(_PLACE, " ".join(template)) else [*template, "{}"]
        commands.append([each for w in words for each in (found if w == "{}" else [re.sub(_PLACE, UNKNOWN, w)])])
    return commands


def _found_by_fd(search: Sequence[str]) -> list[str]:
    """Patterns that cover all that a simple search selects."""
    words, names, operands, is_glob = iter(search), [], [], False
    for word in words:
        if word in ("-e", "--extension"):
            names.append(f"*.{next(words, '').lstrip('.')}")
        elif word in ("-t", "--type", "-d", "--max-depth", "-E", "--exclude"):
            next(words, "")
        elif re.fullmatch(r"-[HIusigaL01]*|-t\w|--hidden|--no-ignore|--glob", word):
            is_glob = is_glob or word == "--glob" or (word[1:2] != "-" and "g" in word)
        elif word.startswith("-"):
            return [UNKNOWN]
        else:
            operands.append(word)
    pattern = operands[0] if operands else ""
    if not names and (is_glob or re.fullmatch(r"[\w-]+", pattern)):
        names = [pattern if is_glob else f"*{pattern}*"]
    if not names or not all(re.fullmatch(r"[\w.*-]+", name) for name in names):
        return [UNKNOWN]
    # It ignores case.
    names = [re.sub(r"[^\W\d_]", lambda letter: f"[{letter[0]}{letter[0].swapcase()}]", name) for name in names]
    return [f"{start.rstrip('/')}/**/{name}" for start in operands[1:] or ["."] for name in names]
