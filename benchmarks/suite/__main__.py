"""Times every feature through each interface, at the usual size and at ten times that, and prints one table.

A cell is milliseconds at the two sizes, with default settings, in a new process. The model is a script on loopback,
and the time that it takes to read a request is left out. Linux only; the last interface needs sshd.
"""

import argparse
import asyncio
import re
import statistics
from contextlib import ExitStack

from ssh_rig import serving

from suite import conversation, extensions, history, tools  # noqa: F401
from suite.interfaces import INTERFACES, Headless, Web
from suite.rig import CASES, Case, Rig, Turn
from suite.timing import offers, timed

#: Seconds by interface, and the most memory that any took.
Figures = tuple[dict[str, float], float]


def measure(case: Case, size: int, names: list[str], runs: int) -> Figures:
    with ExitStack() as stack:
        rig = Rig(stack)
        if case.remote and "SDK over SSH" in names:
            (folder := rig.root / "sshd").mkdir()
            stack.enter_context(serving(folder)).admit(rig.root, rig.env)
        first = next(jobs := case.jobs(rig, size))
        # These fill the caches that a user's home would have.
        asyncio.run(timed(rig, Headless, first if offers(Headless, case, first) else Turn()))
        if "Web" in names and offers(Web, case, first):
            asyncio.run(timed(rig, Web, Turn()))
        seconds, peaks = {}, [0.0]
        for name in names:
            if offers(kind := INTERFACES[name], case, first):
                taken, peak = zip(*(asyncio.run(timed(rig, kind, next(jobs))) for _ in range(runs)), strict=True)
                seconds[name] = statistics.median(taken)
                peaks += peak
        return seconds, max(peaks)


def pair(usual: float | None, large: float | None) -> str:
    if not (usual and large):
        return ""
    return " / ".join(f"{value:.1f}" if value < 10 else f"{value:,.0f}" for value in (usual, large))


def row(case: Case, names: list[str], runs: int) -> list[str]:
    (usual, usual_peak), (large, large_peak) = (measure(case, case.usual * by, names, runs) for by in (1, 10))
    title = case.title.format(f"{case.usual:,} / {case.usual * 10:,}")
    if case.target:
        title += f" (aim: {case.target:,}{', missed' if max(large.values()) * 1000 > case.target else ''})"
    times = (pair(usual.get(name, 0) * 1000, large.get(name, 0) * 1000) for name in names)
    return [title, *times, pair(usual_peak, large_peak)]


def main() -> None:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="the rows whose title matches")
    parser.add_argument("--through", default="", metavar="PATTERN", help="the interfaces whose name matches")
    parser.add_argument("--runs", type=int, default=1, help="give the median of this many")
    options = parser.parse_args()
    names = [name for name in INTERFACES if re.search(options.through, name, re.IGNORECASE)]
    print("| Milliseconds |", " | ".join(names), "| Peak MB |\n" + "|---" * (len(names) + 2) + "|")
    for case in CASES:
        if re.search(options.only, case.title, re.IGNORECASE):
            print("|", " | ".join(row(case, names, options.runs)), "|", flush=True)


if __name__ == "__main__":
    main()
