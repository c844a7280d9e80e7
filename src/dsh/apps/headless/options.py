"""The command line of `dsh headless`."""

import argparse
import asyncio
import json
import sys
from pathlib import Path

from cordis import CordisError
from dsh.core.agent.options import add_session_options
from dsh.features.structured import Shape
from dsh.launch import Host, UsageError
from dsh.launch.arguments import Parser, whole_number

MAX_TASK_BYTES = 16 << 20

_EXIT_CODES = (
    "Exit status: 0 done; 1 failed; 2 usage or configuration; 3 stopped by a limit, or an action was refused "
    "because nobody could approve it; 130 and 143 for signals."
)


def parse(host: Host) -> argparse.Namespace:
    parser = Parser(host, "Run one task. The answer goes to stdout, and progress to stderr.", epilog=_EXIT_CODES)
    parser.add_argument("task", nargs="*", metavar="TASK", help="what to do; with - or nothing, stdin is read")
    parser.add_argument("--json", action="store_true", help="print each event as a line of JSON")
    parser.add_argument("--output-schema", metavar="FILE", type=_shape, help="answer in JSON that fits this schema")
    add_session_options(parser)
    parser.add_argument("--max-steps", metavar="N", type=whole_number, help="stop after this many steps; 0 is no limit")
    parser.add_argument("--max-time", metavar="TIME", type=_seconds, help="stop after this long, as in 90s, 15m or 2h")
    parser.add_argument("--max-cost", metavar="DOLLARS", type=_amount, help="stop once this much has been spent")
    options = parser.parse_intermixed_args(host.args) if "--" not in host.args else parser.parse_args(host.args)
    if options.fork and not (options.session_id or options.latest):
        parser.error("--fork needs --session-id or --continue")
    return options


def _shape(path: str) -> Shape:
    try:
        return Shape.of_schema(json.loads(Path(path).read_bytes()))
    except (OSError, ValueError, RecursionError, CordisError) as error:
        raise argparse.ArgumentTypeError(f"{path}: {error}") from None


def _amount(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"'{text}' is not a number such as 2 or 0.5")
    return float(text)


def _seconds(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    return _amount(text[:-1]) * unit if unit else _amount(text)


async def read_task(words: list[str]) -> str:
    """The words, with stdin in place of `-`."""
    if not words and sys.stdin.isatty():
        raise UsageError('give a task, as in: dsh headless "fix the failing test"')
    if words and "-" not in words:
        task = " ".join(words)
    else:
        piped = await asyncio.to_thread(sys.stdin.buffer.read, MAX_TASK_BYTES + 1)
        if len(piped) > MAX_TASK_BYTES:
            raise UsageError(f"stdin is past the limit of {MAX_TASK_BYTES >> 20} MB. Save it, and name the file.")
        dash = words.index("-") if words else 0
        before, after = words[:dash], words[dash + 1 :]
        task = "\n\n".join(filter(None, [" ".join(before), piped.decode("utf-8-sig", "replace"), " ".join(after)]))
    if not task.strip():
        raise UsageError("the task is empty.")
    return task
