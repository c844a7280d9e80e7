"""The tools that work on the workspace, and on the web."""

import json
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, repeat
from pathlib import Path

from suite import corpus
from suite.rig import Rig, Turn, call, case


@case("`read` at the end of a log of {} MB", 100, remote=True)
def read(rig: Rig, megabytes: int):
    block = corpus.code(40_000).encode()[:999_999] + b"\n"
    with (rig.workspace / "big.log").open("wb") as file:
        file.writelines([*repeat(block, megabytes), b"the last line\n"])
    return repeat(Turn([call("read", file_path="big.log", offset=block.count(b"\n") * megabytes)], "the last line"))


@case("`write` of {} lines", 300, remote=True)
def write(rig: Rig, lines: int):
    for number in count():
        yield Turn([call("write", file_path=f"new{number}.py", content=corpus.code(lines))], "Created")


@case("`edit`, in a file of {} lines", 2000, remote=True)
def edit(rig: Rig, lines: int):
    changes = [call("edit", file_path="a.py", old_string=f"mark = {n}", new_string=f"mark = {n + 1}") for n in range(9)]
    while True:
        (rig.workspace / "a.py").write_text(f"{corpus.code(lines // 2)}mark = 0\n{corpus.code(lines // 2)}")
        yield Turn([call("read", file_path="a.py", limit=9), *changes], per=10)
        assert "mark = 9" in (rig.workspace / "a.py").read_text()


@case("`glob` and `grep`, in {} files", 10_000, remote=True)
def search(rig: Rig, files: int):
    (rig.workspace / corpus.tree(rig.workspace, files)[-1]).write_text("a_rare_word = 41\n")
    calls = [
        call("glob", pattern="**/file1*.py"),
        call("grep", pattern=r"def \w+"),
        call("grep", pattern=r"a_rare_\w+"),
    ]
    return repeat(Turn(calls, "a_rare_word = 41", per=3))


@case("`bash`, in a turn of {} commands", 10, remote=True)
def commands(rig: Rig, number: int):
    calls = [call("bash", command=f"expr {n} + 7000 | tr -d x && ls") for n in range(1, number + 1)]
    return repeat(Turn(calls, str(7000 + number), per=number))


def _flood(rig: Rig, megabytes: int) -> str:
    (rig.workspace / "sample.txt").write_bytes(corpus.code(40_000).encode()[:1_000_000])
    return f"seq {megabytes} | sed s/.*/sample.txt/ | xargs cat; expr 7000 + 1"


@case("`bash`, with {} MB of output", 10, remote=True)
def output(rig: Rig, megabytes: int):
    return repeat(Turn([call("bash", command=_flood(rig, megabytes))], "7001"))


@case("A background job, with {} MB of output", 10, remote=True)
def job(rig: Rig, megabytes: int):
    start = call("bash", command=_flood(rig, megabytes), run_in_background=True)
    return repeat(Turn([start, call("job_output", job_id="job-1", wait=True)], "7001"))


@case("A terminal, with {} MB of output", 1, remote=True)
def terminal(rig: Rig, megabytes: int):
    send = call("terminal_send", id="term-1", text=_flood(rig, megabytes), timeout_ms=99_000)
    return repeat(Turn([call("terminal_open"), send], "7001"))


@case("`lsp`: starting `ty`, and references in {} files", 1000, remote=True)
def references(rig: Rig, files: int):
    ty = str(Path(sys.executable).with_name("ty"))
    rig.configure(languageServers={"ty": {"command": [ty, "server"], "extensions": [".py"]}})
    (rig.workspace / "core.py").write_text("def shared() -> int:\n    return 1\n")
    for name in corpus.tree(rig.workspace, files)[::10]:
        (rig.workspace / name).write_text("from core import shared\nvalue = shared()\n")
    return repeat(Turn([call("lsp", action="references", file_path="core.py", symbol="shared")], "value = shared()"))


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def _serve_files(rig: Rig) -> str:
    server = rig.stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=rig.root)))
    threading.Thread(target=server.serve_forever).start()
    rig.stack.callback(server.shutdown)
    return f"http://127.0.0.1:{server.server_port}"


@case("`web_fetch` of a page of {} MB", 1)
def fetch(rig: Rig, megabytes: int):
    (rig.root / "page.html").write_bytes(corpus.page(megabytes * 1_000_000))
    rig.configure(permissions={"allow": ["web_fetch"]}, fetch={"privateHosts": ["127.0.0.1"]})
    return repeat(Turn([call("web_fetch", url=f"{_serve_files(rig)}/page.html")], "## ["))


@case("`web_search` with three queries, in a turn of {} searches", 5)
def web_search(rig: Rig, searches: int):
    hits = [{"url": f"https://example.com/{n}", "title": f"Page {n}", "content": corpus.prose()} for n in range(30)]
    (rig.root / "search").write_text(json.dumps({"results": hits}))
    rig.configure(search={"engine": "searxng", "baseUrl": _serve_files(rig)})
    calls = [call("web_search", queries=[f"{word} {n}" for word in ("what", "how", "why")]) for n in range(searches)]
    return repeat(Turn(calls, f"# why {searches - 1}\\n\\nPage 0", per=searches))
