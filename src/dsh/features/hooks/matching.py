"""Whether a hook applies: its matcher, and its `if`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from dsh.core.data import Json


def matches_name(matcher: str, names: Sequence[str]) -> bool:
    """A list of exact names, or else a regular expression that may match anywhere. Raises `re.error`."""
    if matcher.strip() in ("", "*"):
        return True
    if re.fullmatch(r"[\w ,|-]+", matcher):
        return any(name.strip() in names for name in re.split(r"[,|]", matcher))
    pattern = re.sub(r"\(\?<(?=\w)", "(?P<", matcher)  # A named group, as JavaScript and Rust write it.
    return any(re.search(pattern, name) for name in names)


def meets(condition: str, names: Sequence[str], arguments: Json, workspace: str, user_home: str) -> bool:
    """`condition` is in the form of Claude Code's rules. Where it cannot be judged, the hook runs."""
    tool, _, pattern = condition.strip().removesuffix(")").partition("(")
    if not any(fnmatchcase(name, tool) or name.startswith(f"{tool}__") for name in names):
        return False
    if pattern and "Bash" in names:
        return _runs(re.sub(r":\*$", " *", pattern), arguments["command"])
    if pattern and (path := arguments.get("file_path")):
        if pattern.startswith(("//", "~/")):
            return fnmatchcase(path, pattern[1:] if pattern[0] == "/" else user_home + pattern[1:])
        from dsh.world.search.globs import Glob

        return Glob(pattern)(path.removeprefix(f"{workspace}/"))
    return True


def _runs(pattern: str, script: str) -> bool:
    from dsh.safety.rules.scripts.reading import Reading
    from dsh.safety.rules.syntax import fits

    reading = Reading(script)
    commands = [script, *(" ".join(run.words) for run in reading.runs)]
    return bool(reading.doubts) or any(fits(pattern, command) or fits(pattern, f"{command} ") for command in commands)
