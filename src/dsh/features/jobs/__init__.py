"""Jobs: work that goes on in the background for one agent, and ends with it."""

from collections.abc import Awaitable, Callable
from typing import Literal, Protocol

import msgspec

from cordis import Emit, Key
from dsh.core.agent import Agent
from dsh.core.data import Data
from dsh.core.llm import Source
from dsh.core.session import EventType
from dsh.features.jobs.output import JobOutput

__all__ = ["JOBS", "JOB_CHANGED", "JOB_STATE", "Ending", "Job", "JobOutput", "JobState", "Jobs", "Work"]


class JobState(Data):
    id: str
    title: str
    status: Literal["running", "completed", "failed", "killed"]
    #: Such as the exit code.
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.id} {self.status}{f' ({self.detail})' if self.detail else ''}: {self.title}"


JOB_STATE = EventType("job/state", JobState)


class Job(msgspec.Struct, eq=False):
    agent: Agent
    state: JobState
    output: JobOutput


class Ending(msgspec.Struct, frozen=True):
    succeeded: bool
    detail: str = ""


#: Does the work, writing to the output as it goes. It is cancelled to kill the job.
Work = Callable[[JobOutput], Awaitable[Ending]]


class Jobs(Protocol):
    """An agent sees only its own jobs. Methods that take an id raise `ToolError` for any other."""

    def check_room(self, agent: Agent) -> None:
        """Raise `ToolError` if the agent has all the running jobs that it may. Ask before starting a process."""

    def start(self, agent: Agent, title: str, work: Work) -> Job: ...

    def of(self, agent: Agent) -> list[Job]: ...

    async def collect(self, agent: Agent, job_id: str, wait: float = 0) -> Job:
        """Wait up to `wait` seconds for the job to end. If it has, the agent gets no notice of that."""

    async def kill(self, agent: Agent, job_id: str) -> Job:
        """Returns when it has stopped. The agent gets a notice unless it collects the job."""

    def notify(self, agent: Agent, text: str, source: Source) -> str:
        """Tell an agent of background work. An idle one is woken, but only a few times between a person's messages."""


JOBS = Key[Jobs]("jobs")

#: A job has started or ended.
JOB_CHANGED: Emit[Job] = Emit("jobs/changed")
