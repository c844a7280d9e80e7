"""The list of tasks. All of it is checked before anything starts."""

import os
import re
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from cordis import ConfigError, Options
from cordis.config import convert
from dsh.core.json_input import parse_typed_json
from dsh.launch import UsageError
from dsh.safety.limits import Budget
from dsh.world.fs.text import Encoding, with_plain_endings

MAX_BYTES = 100_000_000


class Task(Options):
    id: str | int
    prompt: str
    workspace: str | None = None
    repository: str | None = None
    revision: str | None = None
    limits: Budget = Budget()
    #: A command whose exit status says whether the task passed.
    check: str | None = None
    check_seconds: Annotated[float, Meta(gt=0)] = 600


def read_tasks(path: Path, *, local: bool) -> list[Task]:
    """Paths are relative to the file. With `local`, each workspace has to be on this machine."""
    tasks, line_of, problems = [], dict[str, int](), []
    for number, line in enumerate(_lines(path), 1):
        try:
            if line.strip():
                tasks.append(task := _task(line, path.absolute().parent, local))
                # Ids name files, and some file systems ignore case.
                if (first := line_of.setdefault(str(task.id).lower(), number)) != number:
                    raise ConfigError(f"the id '{task.id}' is already used on line {first}.")
        except ConfigError as error:
            problems.append(f"{path}:{number}: {error}")
    if problems or not tasks:
        raise UsageError("\n".join(problems[:20]) or f"{path} has no tasks. Write one JSON object on each line.")
    return tasks


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} is past the limit of {MAX_BYTES // 10**6} MB. Split it.")
        encoding = Encoding.of(data)
        return with_plain_endings(data[len(encoding.mark) :].decode(encoding.codec)).split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} cannot be read as UTF-8 text: {error}") from None


def _task(line: str, folder: Path, local: bool) -> Task:
    try:
        task = convert(parse_typed_json(line), Task)
    except ValueError as error:
        raise ConfigError(f"{error}. Write one object on each line.") from None
    if not re.fullmatch(r"\w[\w.+@-]{0,79}", str(task.id)):
        raise ConfigError("an id has up to 80 letters, digits and . _ + @ -, since it names files.")
    if "\0" in f"{task.workspace}{task.repository}{task.revision}{task.check}":
        raise ConfigError("a path or a command holds a NUL character.")
    if not task.prompt.strip():
        raise ConfigError("the prompt is empty.")
    if bool(task.workspace) == bool(task.repository) or (task.revision and not task.repository):
        raise ConfigError("give either a workspace, or a repository and a revision.")
    if task.revision and task.revision.startswith("-"):
        raise ConfigError(f"'{task.revision}' is not a revision.")
    if task.repository:
        is_url = ":" in task.repository.partition("/")[0]
        return task if is_url else replace(task, repository=str(folder / os.path.expanduser(task.repository)))
    workspace = folder / os.path.expanduser(task.workspace or "")
    if local and not workspace.is_dir():
        raise ConfigError(f"the workspace {workspace} is not a folder.")
    return replace(task, workspace=str(workspace))
