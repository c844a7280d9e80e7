"""What the tests of processes, the shell and the sandbox share."""

import fcntl
import subprocess
from pathlib import Path

import pytest

from dsh.core.agent import AGENTS
from dsh.core.session import SESSIONS
from dsh.core.session.events import NOTICE
from dsh.launch import HOST
from dsh.safety.approval import APPROVAL_REQUEST, Answer
from dsh.safety.rules import RULES
from dsh.safety.sandbox import SANDBOX
from dsh.testing.model import Step

LOCAL = """
- { id: shell, disabled: true }
- insert: [{ id: shell-local, name: dsh.world.shell.local }]
"""


def backends(*names):
    return f"- {{ id: shell, config: {{ backends: [{', '.join(names)}] }} }}"


class Box:
    """An agent in a booted profile, whose user refuses everything until `approve` is called."""

    def __init__(self, booted, agent):
        self.booted, self.ctx, self.agent = booted, booted.ctx, agent
        self.workspace = Path(agent.session.cwd)
        self.home, self.user = self.ctx[HOST].home, Path(self.ctx[HOST].env["HOME"])
        self.asked = []
        self._answer = Answer("rejected")
        agent.ctx.on(APPROVAL_REQUEST, self._respond)

    @property
    def notices(self):
        return [notice.text for notice in self.agent.session.all(NOTICE)]

    def approve(self):
        self._answer = Answer("allowed-once")

    async def call(self, tool, **arguments):
        run = await self.booted.run(Step(calls=[(tool, arguments)]), Step(text="Done."), agent=self.agent)
        return run.results[0]

    async def bash(self, command, **arguments):
        return (await self.call("bash", command=command, **arguments)).text

    async def policy(self):
        return await self.ctx[SANDBOX].policy(self.agent)

    async def another(self, parent=None):
        session = self.ctx[SESSIONS].create(str(self.workspace), parent=parent)
        return Box(self.booted, await self.ctx[AGENTS].create(session))

    async def _respond(self, asking, next):
        self.asked.append(asking.question)
        return self._answer


@pytest.fixture
def rig(boot, dsh_env):
    async def start(patch="", env=(), workspace=None):
        dsh_env.update(env)
        booted = await boot(patch)
        booted[RULES].allow_for_run(booted.ctx, ["bash"])  # What is tested here comes after the rules.
        return Box(booted, await booted.new_agent(workspace))

    return start


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def git(folder, *arguments):
    env = {"PATH": "/usr/bin:/bin", "GIT_CONFIG_GLOBAL": "/dev/null"}
    return subprocess.check_output(["git", *arguments], cwd=folder, env=env, text=True).strip()


def repository(folder):
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    git(folder, "config", "user.name", "Test")
    git(folder, "config", "user.email", "test@example.invalid")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Begin")
    return folder


#: Starts a script whose processes, all of them, hold the lock that `held` looks at.
LOCK = "exec 9> lock; flock 9;"


def held(workspace, *, wait=False):
    with open(workspace / "lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
