"""Times `dsh usage` on many sessions of ten requests each.

python benchmarks/usage_report.py [SESSIONS]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dsh.core.data import encode
from dsh.core.llm import AssistantMessage, Text, Usage
from dsh.core.session.events import ASSISTANT_MESSAGE, FORMAT_VERSION, AssistantSaid, SessionHeader


def main(home: Path, sessions: int = 10_000) -> None:
    (home / "sessions").mkdir()
    said = AssistantSaid(AssistantMessage([Text("word " * 100)], "deepseek-official", "deepseek-flash"), Usage(900))
    for n in range(sessions):
        when = int(time.time() - n * 3000) * 1000
        events = [{"seq": seq, "time": when, "type": ASSISTANT_MESSAGE.name, "data": said} for seq in range(10)]
        records = [SessionHeader(FORMAT_VERSION, f"s{n}", when, str(home)), *events]
        (home / "sessions" / f"s{n}.jsonl").write_bytes(b"".join(encode(record) + b"\n" for record in records))
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "DSH_HOME": str(home)}
    runs = {"start-up alone": "--help", "first run": "--json", "by day": "--by=day", "by session": "--by=session"}
    for label, flag in runs.items():
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "dsh", "usage", flag], env=env, check=True, stdout=subprocess.DEVNULL)
        print(f"{label}: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *map(int, sys.argv[1:]))
