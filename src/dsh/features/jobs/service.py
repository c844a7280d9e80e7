"""Runs each job in a task of its agent's, so that it outlives a reload of the tool that started it."""

import asyncio
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from cordis import Context, CordisError, Options, describe
from dsh.core.agent import Agent
from dsh.core.llm import HUMAN, Source
from dsh.core.tools import ToolError
from dsh.features.jobs import JOB_CHANGED, JOB_STATE, JOBS, Job, JobOutput, JobState, Work
from dsh.safety.credentials import CREDENTIALS
from dsh.world.shell.output import readable

inject = [CREDENTIALS]

#: Ended jobs whose output an agent keeps.
_HISTORY = 20


class Config(Options):
    max_running: int = 10
    #: How often notices may wake an agent between two messages from a person.
    max_wakes: int = 3


class _Record(msgspec.Struct):
    job: Job
    task: asyncio.Task[None]
    collectors: int = 0
    notice_id: str | None = None


class _AgentJobs(msgspec.Struct):
    """One agent's jobs, and its wakes since the person's message with the id `last_heard`."""

    records: dict[str, _Record] = {}
    last_heard: str = ""
    wakes: int = 0


class JobService:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._config = config
        self._mask = ctx[CREDENTIALS].mask
        self._by_agent: dict[Agent, _AgentJobs] = {}

    def check_room(self, agent: Agent) -> None:
        if sum(job.state.status == "running" for job in self.of(agent)) >= self._config.max_running:
            raise ToolError(f"{self._config.max_running} jobs are running. Wait for one, or end one with job_kill.")

    def start(self, agent: Agent, title: str, work: Work) -> Job:
        number = 1 + sum(state.status == "running" for state in agent.session.all(JOB_STATE))
        job = Job(agent, JobState(f"job-{number}", title[:200], "running"), JobOutput(self._render))
        records = self._jobs_of(agent).records
        for old in [job_id for job_id, record in records.items() if record.task.done()][:-_HISTORY]:
            del records[old]
        self._log(job)
        record = records[job.state.id] = _Record(job, agent.ctx.spawn(self._run(job, work), job.state.id))
        record.task.add_done_callback(lambda _: self._ended(record))
        return job

    def of(self, agent: Agent) -> list[Job]:
        return [record.job for record in self._by_agent.get(agent, _AgentJobs()).records.values()]

    async def collect(self, agent: Agent, job_id: str, wait: float = 0) -> Job:
        record = self._record(agent, job_id)
        record.collectors += 1
        try:
            await asyncio.wait([record.task], timeout=wait)
        finally:
            record.collectors -= 1
        agent.inbox.remove(message for message in agent.inbox.waiting() if message.id == record.notice_id)
        return record.job

    async def kill(self, agent: Agent, job_id: str) -> Job:
        record = self._record(agent, job_id)
        if not record.task.cancelling():
            record.task.cancel()
        await asyncio.wait([record.task])
        return record.job

    def notify(self, agent: Agent, text: str, source: Source) -> str:
        jobs, heard = self._jobs_of(agent), agent.session.surface.latest_from(HUMAN)
        if heard and heard.id != jobs.last_heard:
            jobs.last_heard, jobs.wakes = heard.id, 0
        if agent.status == "running" or jobs.wakes >= self._config.max_wakes:
            return agent.inject(text, source)
        jobs.wakes += 1
        return agent.steer(text, source)

    async def _kill_all(self, agent: Agent) -> None:
        await asyncio.gather(*(self.kill(agent, job_id) for job_id in self._by_agent[agent].records))
        del self._by_agent[agent]

    async def _run(self, job: Job, work: Work) -> None:
        try:
            ending = await work(job.output)
            job.state = replace(job.state, status="completed" if ending.succeeded else "failed", detail=ending.detail)
        except Exception as error:
            job.state = replace(job.state, status="failed", detail=describe(error))

    def _ended(self, record: _Record) -> None:
        job = record.job
        if killed := job.state.status == "running":
            job.state = replace(job.state, status="killed")
        with suppress(CordisError):  # The agent is closing, or its log is full.
            self._log(job)
            if not record.collectors:
                text, source = f"<job>{job.state}\nRead its output with job_output.</job>", Source("job", job.state.id)
                record.notice_id = job.agent.inject(text, source) if killed else self.notify(job.agent, text, source)

    def _log(self, job: Job) -> None:
        job.agent.session.append(JOB_STATE, job.state)
        job.agent.ctx.notify(JOB_CHANGED, job)

    def _jobs_of(self, agent: Agent) -> _AgentJobs:
        if agent not in self._by_agent:
            self._ctx.adopt(agent.ctx.defer(lambda: self._kill_all(agent), "jobs"))
            self._by_agent[agent] = _AgentJobs()
        return self._by_agent[agent]

    def _record(self, agent: Agent, job_id: str) -> _Record:
        if record := self._by_agent.get(agent, _AgentJobs()).records.get(job_id):
            return record
        if any(state.id == job_id for state in agent.session.all(JOB_STATE)):
            raise ToolError(f"{job_id} is over, and its output is no longer kept. Jobs do not outlive dsh.")
        raise ToolError(f"you have no job '{job_id}'. See job_list.")

    def _render(self, data: bytes) -> str:
        text = readable(data)
        return f"[{len(data):,} bytes of binary output]" if text is None else self._mask(text)


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(JOBS, JobService(ctx, config))
