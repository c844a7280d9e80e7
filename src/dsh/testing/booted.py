"""A profile that runs inside a test, and the `dsh` command run from one."""

import asyncio
import itertools
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cordis import Context, Key, Next, Plugin
from dsh.core.agent import AGENTS, Agent
from dsh.core.llm import text_of
from dsh.core.session import SESSION_EVENT, SESSIONS, EventType, Logged
from dsh.core.session.events import ASSISTANT_MESSAGE, NOTICE, TOOL_RESULT, EndReason
from dsh.core.tools import Result
from dsh.safety.approval import APPROVAL_REQUEST, Answer, Asking, Question
from dsh.testing.model import Exchange, ScriptedModel, Step

D = TypeVar("D")

_script_numbers = itertools.count(1)


def script(model: ScriptedModel, *steps: Step) -> str:
    """Give the model a script, and get the prompt that plays it."""
    name = f"script-{next(_script_numbers)}"
    model.scripts[name] = list(steps)
    return f"[[{name}]]"


class Run(msgspec.Struct):
    """What came of one prompt."""

    agent: Agent
    since: int
    reason: EndReason | None
    requests: list[Exchange]

    def logged(self, kind: EventType[D]) -> list[D]:
        return list(self.agent.session.all(kind, self.since))

    @property
    def text(self) -> str:
        """The last reply."""
        return text_of(self.logged(ASSISTANT_MESSAGE)[-1].message.content)

    @property
    def results(self) -> list[Result]:
        return [Result(logged.message.content, logged.card, logged.code) for logged in self.logged(TOOL_RESULT)]

    @property
    def notices(self) -> list[str]:
        return [notice.text for notice in self.logged(NOTICE)]


class Booted:
    """A running profile. Unless told otherwise, its methods use one agent, made on first use."""

    def __init__(self, ctx: Context, model: ScriptedModel, workspace: Path) -> None:
        self.ctx = ctx
        self.model = model
        self.workspace = workspace
        self._agent: Agent | None = None

    def __getitem__(self, key: Key[D]) -> D:
        return self.ctx[key]

    async def agent(self) -> Agent:
        self._agent = self._agent or await self.new_agent()
        return self._agent

    async def new_agent(self, cwd: Path | None = None) -> Agent:
        return await self[AGENTS].create(self[SESSIONS].create(str(cwd or self.workspace)))

    async def resume(self, session_id: str | None = None) -> Agent:
        """Close the agent, and bring it, or another session, back from the log alone."""
        session_id = session_id or (await self.agent()).id
        if self._agent:
            await self._agent.dispose()
        self._agent = await self[AGENTS].create(self[SESSIONS].resume(session_id))
        return self._agent

    async def mount(self, apply: Callable[[Context], object], *inject: Key[Any], name: str = "under-test") -> Context:
        return (await self.ctx.plugin(Plugin(apply, name, inject))).ctx

    def script(self, *steps: Step) -> str:
        return script(self.model, *steps)

    async def run(self, *steps: Step, prompt: str = "", agent: Agent | None = None) -> Run:
        """Send a prompt that the model answers with `steps`, and wait until the agent is idle."""
        agent = agent or await self.agent()
        since, requests = agent.session.next_seq, len(self.model.exchanges)
        agent.followup(f"{self.script(*steps)} {prompt}".strip())
        reason = await agent.idle()
        return Run(agent, since, reason, self.model.exchanges[requests:])

    async def call(self, tool: str, /, **arguments: object) -> Result:
        """Have the model make one call, and give the result as it was logged."""
        run = await self.run(Step(calls=[(tool, arguments)]), Step(text="Done."))
        if run.reason != EndReason("completed"):
            raise AssertionError(f"the turn did not complete: {run.reason}")
        return run.results[0]

    def answer(self, *answers: Answer) -> list[Question]:
        """Play the user: give these answers in turn, then the last again. The list fills with what is asked."""
        asked: list[Question] = []

        async def respond(asking: Asking, next: Next[Answer]) -> Answer:
            asked.append(asking.question)
            return answers[min(len(asked), len(answers)) - 1]

        self.ctx.on(APPROVAL_REQUEST, respond)
        return asked

    def expect(self, kind: EventType[D]) -> asyncio.Future[D]:
        """Resolves with the data of the next event of a type, in any session."""
        future: asyncio.Future[D] = asyncio.get_running_loop().create_future()

        def watch(logged: Logged) -> None:
            if logged.event.type == kind.name and not future.done():
                future.set_result(kind.read(logged.event))

        self.ctx.on(SESSION_EVENT, watch)
        return future


class CommandLine:
    """Runs `dsh` in a process of its own, in the workspace. Options are those of `subprocess`."""

    def __init__(self, model: ScriptedModel, workspace: Path, env: dict[str, str]) -> None:
        self.model = model
        self.argv = [sys.executable, "-P", "-m", "dsh"]
        self._defaults: dict[str, Any] = {"cwd": workspace, "env": env, "encoding": "utf-8"}

    def __call__(self, *arguments: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
        stdin: dict[str, Any] = {} if "input" in options else {"stdin": subprocess.DEVNULL}
        return subprocess.run([*self.argv, *arguments], capture_output=True, **(self._defaults | stdin | options))

    def start(self, *arguments: str | Path, **options: Any) -> subprocess.Popen[str]:
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*self.argv, *arguments], **(self._defaults | pipes | options))

    def script(self, *steps: Step) -> str:
        return script(self.model, *steps)
