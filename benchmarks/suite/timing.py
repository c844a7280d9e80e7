"""Timing one job through one interface, in a process of its own."""

import asyncio
import time
from contextlib import AsyncExitStack

from suite.interfaces import Headless, Interface, Python, Ssh
from suite.rig import OVER, Case, Job, Rig, Shell, Slash, Turn

_PATIENCE_SECONDS = 180


def offers(kind: type[Interface], case: Case, job: Job) -> bool:
    if isinstance(job, Shell):
        return kind is Headless
    if kind is Headless:
        return not case.stays
    return (kind is not Ssh or case.remote) and not (kind is Python and isinstance(job, Slash))


async def timed(rig: Rig, kind: type[Interface], job: Job) -> tuple[float, float]:
    """Seconds, and the process's peak in megabytes."""
    if isinstance(job, Shell):
        return _subcommand(rig, job), 0
    rig.model.exchanges.clear()
    async with asyncio.timeout(_PATIENCE_SECONDS), AsyncExitStack() as stack:
        interface, launched = kind(rig, stack, job.session), time.perf_counter()
        await interface.open()
        seconds = await (_turn(rig, interface, job, launched) if isinstance(job, Turn) else _slash(interface, job))
        return seconds, interface.peak_megabytes()


async def _turn(rig: Rig, interface: Interface, job: Turn, launched: float) -> float:
    await interface.send(f"{job.words} {rig.prompt(job.steps)}".strip())
    while len(rig.model.exchanges) <= len(job.steps):  # A session that is carried on shows its earlier ending first.
        await interface.see(OVER)
    ended, requests = time.perf_counter(), rig.model.exchanges
    assert job.proof.encode() in requests[-1].raw, requests[-1].raw[-1500:]
    if job.timed == "start":
        return requests[0].received - launched
    if job.timed == "step":
        return requests[1].received - requests[0].answered
    thinking = sum(request.began - request.received for request in requests)
    return (ended - requests[0].received - thinking) / job.per


async def _slash(interface: Interface, job: Slash) -> float:
    began = time.perf_counter()
    await interface.send(job.line)
    await interface.see(job.proof)
    return time.perf_counter() - began


def _subcommand(rig: Rig, job: Shell) -> float:
    began = time.perf_counter()
    output = rig.run(*job.arguments)
    seconds, began = time.perf_counter() - began, time.perf_counter()
    assert job.proof in output, output[-1500:]
    if job.baseline:
        rig.run(*job.baseline)
    return (seconds - (time.perf_counter() - began)) / job.per
