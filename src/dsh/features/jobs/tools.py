"""The `job_*` tools, and `/jobs`."""

from cordis import Context
from dsh.core.agent import Agent
from dsh.core.commands import COMMANDS, Command
from dsh.core.tools import TOOLS, Arguments, Call, tool
from dsh.core.ui import CallView
from dsh.features.jobs import JOBS, Job, Jobs

inject = [TOOLS, COMMANDS, JOBS]

_MAX_WAIT_MS = 600_000


def _view(arguments: Arguments) -> CallView:
    return CallView(arguments["job_id"], "execute")


@tool(view=_view, read_only=True, parallel=True)
async def job_output(call: Call, job_id: str, wait: bool = False, timeout_ms: int = 30_000) -> str:
    """A background job's new output and status. With wait, first waits for it to end, up to timeout_ms."""
    seconds = min(max(timeout_ms, 0), _MAX_WAIT_MS) / 1000 if wait else 0
    return _report(await call.ctx[JOBS].collect(call.agent, job_id, seconds))


@tool(read_only=True, parallel=True)
async def job_list(call: Call) -> str:
    """List your background jobs."""
    return _listing(call.ctx[JOBS], call.agent)


@tool(view=_view, confined=True)
async def job_kill(call: Call, job_id: str, reason: str | None = None) -> str:
    """Stop a background job, with all that it started."""
    await call.ctx[JOBS].kill(call.agent, job_id)
    return _report(await call.ctx[JOBS].collect(call.agent, job_id))


def _report(job: Job) -> str:
    output = job.output.unread(ended=job.state.status != "running").rstrip("\n")
    return f"{output or '(no new output)'}\n[{job.state}]"


def _listing(jobs: Jobs, agent: Agent) -> str:
    return "\n".join(str(job.state) for job in jobs.of(agent)) or "There are no jobs."


def apply(ctx: Context) -> None:
    jobs = ctx[JOBS]

    async def command(agent: Agent, text: str) -> str:
        action, _, job_id = text.rpartition(" ")
        if action == "kill":
            return str((await jobs.kill(agent, job_id)).state)
        shown = next((job for job in jobs.of(agent) if job.state.id == text), None)
        return f"{shown.state}\n{shown.output.tail(4000)}" if shown else _listing(jobs, agent)

    for each in (job_output, job_list, job_kill.without("reason")):
        ctx[TOOLS].register(ctx, each)
    ctx[COMMANDS].register(ctx, Command("jobs", "List background jobs, show one or stop one", command, "[[kill] ID]"))
