"""What a case is, and the home, workspace and model that it runs in."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec

from dsh.testing import ScriptedModel, Step
from dsh.testing.booted import script

DSH = str(Path(sys.executable).with_name("dsh"))
#: The last word of every turn.
OVER = "ThatIsAll"


class Rig:
    def __init__(self, stack: ExitStack) -> None:
        self.stack, self.model = stack, stack.enter_context(ScriptedModel())
        # Not in /tmp, which may be held in memory, and which the sandbox closes.
        self.root = Path(stack.enter_context(TemporaryDirectory(dir=Path.home())))
        self.home, self.workspace = self.root / "home", self.root / "workspace"
        self.home.mkdir(mode=0o700)
        self.workspace.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.root), "DSH_HOME": str(self.home), "LANG": "C.UTF-8"}
        self.env |= {"DEEPSEEK_API_KEY": "sk-scripted-0123456789", "DEEPSEEK_BASE_URL": self.model.url}

    def configure(self, file: str = "settings.yml", /, **content: object) -> None:
        (self.home / file).write_text(json.dumps(content))

    def prompt(self, steps: Sequence[Step]) -> str:
        return script(self.model, *steps, Step(text=OVER))

    def run(self, *arguments: str) -> str:
        done = subprocess.run([DSH, *arguments], cwd=self.workspace, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout

    def session(self, steps: Sequence[Step]) -> str:
        """The id of a new session that has played `steps`."""
        return json.loads(self.run("headless", "--json", self.prompt(steps)).partition("\n")[0])["sessionId"]


class Turn(msgspec.Struct):
    """A prompt that the model answers with `steps`."""

    steps: Sequence[Step] = ()
    #: Has to be in the last request, which shows that the work was done.
    proof: str = ""
    words: str = ""
    session: str | None = None
    #: "start" is from the launch to the first request, and "turn" from there until the user has the last word.
    #: "step" is from the first reply to the second request.
    timed: Literal["start", "turn", "step"] = "turn"
    #: The time is divided by this.
    per: int = 1


class Slash(msgspec.Struct):
    """A slash command in a session, timed until its output shows `proof`."""

    line: str
    session: str
    proof: str


class Shell(msgspec.Struct):
    """A subcommand, timed to its exit, less the time of `baseline` if there is one."""

    arguments: list[str]
    proof: str
    baseline: list[str] | None = None
    per: int = 1


Job = Turn | Slash | Shell
#: Sets things up for a size, and then gives as many jobs as are asked for.
Jobs = Callable[[Rig, int], Iterator[Job]]


class Case(msgspec.Struct):
    #: With `{}` for the size.
    title: str
    usual: int
    jobs: Jobs
    #: Milliseconds, at ten times the usual size.
    target: int | None
    #: It works on the workspace, and so is timed over SSH too.
    remote: bool
    #: It needs a process that outlasts the task, which the command line's does not.
    stays: bool


CASES: list[Case] = []


def case(
    title: str, usual: int, *, target: int | None = None, remote: bool = False, stays: bool = False
) -> Callable[[Jobs], Jobs]:
    def register(jobs: Jobs) -> Jobs:
        CASES.append(Case(title, usual, jobs, target, remote, stays))
        return jobs

    return register


def call(tool: str, /, **arguments: object) -> Step:
    return Step(reasoning="One more step.", calls=[(tool, arguments)])
