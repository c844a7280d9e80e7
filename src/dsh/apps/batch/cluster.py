"""Running tasks on a Dask cluster. Each worker boots one dsh, with its own home and keys."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from cordis import CordisError
from dsh.apps.batch.tasks import Task
from dsh.apps.batch.work import Done, TaskResult, Terms, run_task
from dsh.core.data import new_id
from dsh.core.session.events import EndReason
from dsh.embed import Harness
from dsh.launch import UsageError, missing_extra

Runner = Callable[[Task], Awaitable[Done]]

#: This worker's one dsh, once a task has asked for it. A boot that failed is tried again.
_booted: list[asyncio.Future[Harness]] = []


async def run_on_worker(task: Task, terms: Terms) -> Done:
    if not _booted or (_booted[0].done() and _booted[0].exception()):
        _booted[:] = [asyncio.ensure_future(Harness(profile="batch").__aenter__())]
    return await run_task((await _booted[0]).ctx, task, terms)


@asynccontextmanager
async def cluster(address: str, terms: Terms) -> AsyncIterator[Runner]:
    try:
        distributed: Any = await asyncio.to_thread(importlib.import_module, "distributed")
    except ModuleNotFoundError:
        raise missing_extra("--scheduler", "cluster") from None
    try:
        client = await distributed.Client(address, asynchronous=True, set_as_default=False, timeout=15)
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {error}") from None

    async def run(task: Task) -> Done:
        try:
            done: Done = await client.submit(run_on_worker, task, terms, key=f"dsh-{new_id()}")
        except CordisError:
            raise
        except distributed.KilledWorker:
            return Done(TaskResult(task.id, False, EndReason("error", "worker", "each worker that tried it died.")))
        except Exception as error:
            raise CordisError(f"the cluster failed: {error!r}. Each worker needs this version of dsh-py.") from None
        return done

    try:
        yield run
    finally:
        await client.close()
