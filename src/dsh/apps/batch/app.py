"""The command line of `dsh batch`: keeps a number of tasks running, records each, and sums up."""

import argparse
import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from cordis import Context, CordisError
from cordis.errors import log
from dsh.apps.batch.cluster import Runner, cluster
from dsh.apps.batch.results import Results, written_in
from dsh.apps.batch.tasks import Task, read_tasks
from dsh.apps.batch.work import NEEDS, TaskResult, Terms, run_task
from dsh.core.agent.opening import Opening
from dsh.core.llm import LLM
from dsh.core.ui import printable
from dsh.features.usage import dollars
from dsh.launch import APP, HOST, Host, UsageError
from dsh.launch.arguments import Parser
from dsh.safety.rules import RULES
from dsh.safety.sandbox import MODES

inject = NEEDS

_EXIT_CODES = "Exit status: 0 all passed; 1 some did not; 2 usage or configuration; 3 stopped by --max-cost."


def parse(host: Host) -> argparse.Namespace:
    parser = Parser(host, "Run each task of a file in its own copy. A rerun skips finished ones.", epilog=_EXIT_CODES)
    parser.add_argument("tasks", type=Path, metavar="TASKS.jsonl", help="one JSON object a line; see docs/batches.md")
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="for results.jsonl, diffs and logs")
    parser.add_argument("--concurrency", type=int, default=8, metavar="N", help="tasks at once (default: 8)")
    parser.add_argument("--max-cost", type=float, default=math.inf, metavar="DOLLARS", help="start no task after this")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the Dask cluster there")
    parser.add_argument("--model", metavar="PROVIDER/MODEL", help="use this model")
    parser.add_argument("--effort", metavar="LEVEL", help="how hard the model thinks")
    parser.add_argument("--permission", metavar="MODE", choices=MODES, help=f"the sandbox's mode: {', '.join(MODES)}")
    parser.add_argument("--allow", metavar="RULE", action="append", default=[], help="grant a rule, such as network")
    options = parser.parse_args(host.args)
    if options.concurrency < 1 or not options.max_cost > 0:
        parser.error("--concurrency and --max-cost have to be above zero")
    return options


async def run(ctx: Context) -> int:
    options = parse(ctx[HOST])
    tasks = read_tasks(options.tasks, local=not options.scheduler)
    opening = Opening(model=options.model, effort=options.effort, permission=options.permission)
    terms = Terms(opening, options.allow, written_in(options.out))
    try:
        ctx[RULES].allow_for_run(ctx, options.allow)
        if not options.scheduler:
            ctx[LLM].check(ctx[LLM].choose(options.model))
    except CordisError as error:
        raise UsageError(str(error)) from None
    try:
        async with AsyncExitStack() as stack:
            results = stack.enter_context(closing(Results(options.out)))
            runner: Runner = partial(run_task, ctx, terms=terms)
            if options.scheduler:
                runner = await stack.enter_async_context(cluster(options.scheduler, terms))
            stack.callback(lambda: print(_summary(tasks, results)))
            await _run_all(tasks, runner, results, options)
    except OSError as error:
        raise CordisError(f"{error.filename or options.out} cannot be written: {error.strerror}.") from None
    if len(finished := _finished(tasks, results)) < len(tasks):
        log.warning("--max-cost was reached, or a price is unknown. Raise it or leave it out, and run this again.")
        return 3
    return 0 if all(result.passed for result in finished) else 1


async def _run_all(tasks: list[Task], runner: Runner, results: Results, options: argparse.Namespace) -> None:
    waiting = iter([task for task in tasks if str(task.id) not in results.by_id])
    costs = [result.cost for result in _finished(tasks, results)]
    spent = sum(math.inf if cost is None else cost for cost in costs)
    writing, failures = asyncio.Lock(), list[Exception]()

    async def work(report: Callable[[TaskResult], None]) -> None:
        nonlocal spent
        # After a failure nothing new starts, but what is running has been paid for, and is seen through.
        while not failures and (spent < options.max_cost or options.max_cost == math.inf):
            if not (task := next(waiting, None)):
                return
            try:
                done = await runner(task)
                spent += math.inf if done.result.cost is None else done.result.cost
                async with writing:
                    await asyncio.to_thread(results.record, done)
                report(done.result)
            except (CordisError, OSError) as error:
                failures.append(error)

    with _progress(len(costs), len(tasks)) as report:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(options.concurrency, len(tasks))):
                group.create_task(work(report))
    if failures:
        raise failures[0]


@contextmanager
def _progress(finished: int, total: int) -> Iterator[Callable[[TaskResult], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        row = bar.add_task("", total=total, completed=finished)

        def report(result: TaskResult) -> None:
            why = "" if result.passed else f": {result.reason.message or 'its check failed'}"
            console.print(printable(f"{'✓' if result.passed else '✗'} {result.id}{why}"), style="red" if why else "")
            bar.advance(row)

        yield report


def _finished(tasks: list[Task], results: Results) -> list[TaskResult]:
    return [results.by_id[str(task.id)] for task in tasks if str(task.id) in results.by_id]


def _summary(tasks: list[Task], results: Results) -> str:
    finished = _finished(tasks, results)
    passed, left = sum(result.passed for result in finished), len(tasks) - len(finished)
    cost = dollars(sum(result.cost or 0 for result in finished))
    unknown = " + unknown" if any(result.cost is None for result in finished) else ""
    not_run = f", {left} not run" if left else ""
    counts = f"{passed} of {len(finished)} passed ({passed / (len(finished) or 1):.0%}){not_run}"
    return f"{counts}. Cost: {cost}{unknown}. Results: {results.path}"


def apply(ctx: Context) -> None:
    ctx.provide(APP, lambda: run(ctx))
