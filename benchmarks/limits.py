"""Tries the limits of docs/limits.md through the real command, under a cap on memory and time. Linux only.

    python benchmarks/limits.py [WORD ...]

Each input is tried at a size just below its limit, at a tenth of that, and far past the limit. Below, it has to work,
and ten times the input may cost at most twenty times the CPU and the memory. Past, it has to be refused by name, with
no traceback. CPU time is that of dsh and its children, so other work on the machine matters little.
A limit of time is lowered to two seconds through its option, and the sizes of such a row are milliseconds.
"""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from PIL import Image

from dsh.core.session.events import FORMAT_VERSION
from dsh.testing import ScriptedModel, Step
from dsh.testing.booted import script
from dsh.testing.model import Raw

K, M = 1000, 1_000_000
MAX_ADDRESS_SPACE, MAX_SECONDS, MAX_REFUSAL_SECONDS = 3 << 30, 60, 10
PATIENCE_MS = 2000
DONE = Step(text="Done.")

#: A child starts with its parent's peak memory as its own, so a small process stands between.
METER = f"""
import resource, signal, subprocess, sys
resource.setrlimit(resource.RLIMIT_AS, ({MAX_ADDRESS_SPACE},) * 2)
child = subprocess.Popen(sys.argv[2:])
signal.signal(signal.SIGTERM, lambda *_: child.terminate())
status = child.wait()
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000, file=open(sys.argv[1], "w"))
sys.exit(status)
"""
MCP_SERVER = """
import json, sys, time
for line in sys.stdin:
    asked = json.loads(line)
    time.sleep(int(sys.argv[3]) / 1000 if asked.get("method") == sys.argv[2] else 0)
    answer = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "m", "version": "1"}},
        "tools/list": {"tools": [{"name": "t", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": "TEXT"}]},
    }.get(asked.get("method"))
    body = {"result": answer} if answer else {"error": {"code": -32601, "message": "No such method"}}
    if "id" in asked:
        before, found, after = json.dumps({"jsonrpc": "2.0", "id": asked["id"], **body}).partition("TEXT")
        sys.stdout.writelines([before, *["word " * 20_000] * (int(sys.argv[1]) // 100_000 * bool(found)), after, "\\n"])
        sys.stdout.flush()
"""


class Scene:
    """One run of dsh, in a home and a workspace of its own."""

    def __init__(self, root: Path, model: ScriptedModel) -> None:
        self.root, self.model = root, model
        self.home, self.workspace = root / "home", root / "workspace"
        for folder in (self.home, self.workspace, root / "user", root / "tmp"):
            folder.mkdir(mode=0o700)
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root / "user"), "TMPDIR": str(root / "tmp")}
        self.env |= {"DSH_HOME": str(self.home), "DEEPSEEK_API_KEY": "sk-scripted-0123", "DEEPSEEK_BASE_URL": model.url}
        #: What dsh told the user and the model.
        self.said = ""
        self.status: int | None = None

    def put(self, path: str, content: str | bytes) -> Path:
        (file := self.root / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def dsh(self, *arguments: str | Path, stdin: str = "", meanwhile: Callable[[Any], object] | None = None) -> None:
        argv = [sys.executable, "-S", "-c", METER, self.root / "used", sys.executable, "-P", "-m", "dsh", *arguments]
        options: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
        with (
            self.put("stdin", stdin).open() as source,
            subprocess.Popen(argv, stdin=source, cwd=self.workspace, env=self.env, text=True, **options) as process,
        ):
            try:
                if meanwhile:
                    meanwhile(process)
                self.said += process.communicate(timeout=MAX_SECONDS)[0]
                self.status = process.returncode
            except subprocess.TimeoutExpired:
                self.said += "Out of time."
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        self.said += "".join(result for exchange in self.model.exchanges for result in exchange.results[-2:])

    def play(self, *steps: Step, options: tuple[str, ...] = ()) -> None:
        self.dsh("headless", *options, script(self.model, *steps, DONE))

    def call(self, tool: str, **arguments: object) -> None:
        self.play(Step(calls=[(tool, arguments)], piece=100 * K))

    def start_with(self, path: str, content: str) -> None:
        self.put(path, content)
        self.play()

    def configure(self, **rows: dict[str, object]) -> None:
        patch = [{"id": row.replace("_", "-"), "disabled": False, "config": config} for row, config in rows.items()]
        self.put("home/cordis.patch.yml", json.dumps(patch))

    def patch(self, config: str) -> None:
        self.put("home/cordis.patch.yml", f"- insert:\n  - name: ./takes_all.py\n    config:\n      it: {config}\n")
        self.start_with("home/takes_all.py", "def apply(ctx, config: dict): ...")

    @property
    def used(self) -> tuple[float, float]:
        """Seconds of CPU, and peak megabytes."""
        with suppress(FileNotFoundError):
            seconds, megabytes = map(float, (self.root / "used").read_text().split())
            return seconds, megabytes
        return MAX_SECONDS, 0


def words(size: int) -> str:
    """Text that does not repeat itself closely."""
    block = " ".join(map(str, range(20_000)))
    return (block * (size // len(block) + 1))[:size]


def lines(size: int) -> str:
    return words(size).replace("0 ", "0\n")


def nest(depth: int) -> str:
    return "[" * depth + "]" * depth


def aliases(levels: int, next_of: Callable[[str], str]) -> str:
    later = (f"&a{level + 1} " + next_of(f"*a{level}") for level in range(levels))
    return f"[&a0 1, {', '.join(later)}]"


def streamed(scene: Scene, events: int, size: int) -> None:
    scene.put("home/settings.yml", "providers: {deepseek-official: {format: chat}}")
    frame = f"data: {json.dumps({'choices': [{'delta': {'content': words(size)}}]})}\n\n".encode()
    scene.play(Step(raw=Raw([*[frame] * events, {"choices": [{"delta": {}, "finish_reason": "stop"}]}])))


def rpc(scene: Scene, value: str) -> None:
    params = f'{{"protocolVersion": 1, "_meta": {{"it": {value}}}}}'
    scene.dsh("acp", stdin=f'{{"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {params}}}\n')


def edit(scene: Scene, size: int, **other: object) -> None:
    scene.put("workspace/a", "first\n" + lines(size))
    change = {"file_path": "a", "old_string": "first", "new_string": "1st", **other}
    scene.play(Step(calls=[("read", {"file_path": "a"}), ("edit", change)]))


def overwrite(scene: Scene, size: int) -> None:
    scene.put("workspace/a", old := lines(size))
    change = {"file_path": "a", "content": "\n".join(reversed(old.split("\n")))}
    scene.play(Step(calls=[("read", {"file_path": "a"}), ("write", change)], piece=100 * K))


def read(scene: Scene, size: int) -> None:
    scene.put("workspace/a", lines(size))
    scene.call("read", file_path="a", offset=size // 60)


def image(scene: Scene, pixels: int) -> None:
    Image.new("1", (10_000, pixels // 10_000)).save(scene.workspace / "a.png")
    scene.call("read", file_path="a.png")


def skills(scene: Scene, count: int) -> None:
    for number in range(count):
        scene.put(f"workspace/.dsh/skills/s{number}.md", f"---\ndescription: Does job {number}\n---\nDo it.")
    scene.play()


def variables(scene: Scene, text: str) -> None:
    scene.put("workspace/.env", text)
    scene.dsh("trust", "--yes")
    scene.said = ""
    scene.call("bash", command="true")


def hook_file(scene: Scene, size: int) -> None:
    group = {"matcher": "Edit", "hooks": [{"command": "true".ljust(50)}]}
    scene.start_with("home/hooks.json", json.dumps({"hooks": {"PreToolUse": [group] * (size // 100)}}))


def hook_output(scene: Scene, size: int) -> None:
    command = f"""printf '{{"reason": "'; head -c {size} /dev/zero | tr '\\0' x; echo '"}}'"""
    scene.start_with("home/hooks.json", json.dumps({"hooks": {"Stop": [{"hooks": [{"command": command}]}]}}))


def mcp_file(scene: Scene, size: int) -> None:
    servers = {f"m{number}": {"command": "true".ljust(70)} for number in range(size // 100)}
    scene.start_with("workspace/.mcp.json", json.dumps({"mcpServers": servers}))


def mcp_result(scene: Scene, size: int, slow: str = "", milliseconds: int = 0) -> None:
    server = {"command": sys.executable, "args": ["-S", "-c", MCP_SERVER, str(size), slow, str(milliseconds)]}
    scene.put("home/mcp.json", json.dumps({"mcpServers": {"m": server}}))
    scene.play(Step(calls=[("mcp__m__t", {})]), options=("--allow", "mcp__*"))


def mcp_wait(scene: Scene, milliseconds: int, method: str, option: str) -> None:
    scene.configure(mcp={option: PATIENCE_MS})
    mcp_result(scene, 100 * K, method, milliseconds)


def web_page(scene: Scene, page: str, *, redirects: int = 0, milliseconds: int = 0) -> None:
    hops, is_over = iter(range(1, redirects + 1)), threading.Event()

    class Quiet(SimpleHTTPRequestHandler):
        def do_GET(self) -> None:
            is_over.wait(milliseconds / 1000)
            if hop := next(hops, 0):
                self.send_response(302)
                self.send_header("Location", f"/a.html?{hop}")
                self.end_headers()
            else:
                super().do_GET()

        def log_message(self, format: str, *args: Any) -> None:
            pass

        def handle(self) -> None:
            with suppress(OSError):
                super().handle()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=scene.put("site/a.html", page).parent)) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,)).start()
        limits = {"timeoutMs": PATIENCE_MS} if milliseconds else {}
        scene.put(
            "home/settings.yml", json.dumps({"fetch": {"privateHosts": [f"127.0.0.1:{site.server_port}"], **limits}})
        )
        fetch = Step(calls=[("web_fetch", {"url": f"http://127.0.0.1:{site.server_port}/a.html"})])
        scene.play(fetch, options=("--allow", "site(127.0.0.1)"))
        is_over.set()
        site.shutdown()


def socket_message(scene: Scene, size: int) -> None:
    async def send(link: str) -> str:
        address, _, token = link.partition("/#token=")
        async with aiohttp.ClientSession() as client, client.ws_connect(f"{address}/socket", max_msg_size=0) as page:
            await page.send_json({"token": token})
            with suppress(OSError):
                await page.send_json({"id": 1, "do": "composer.send", "args": {"key": "k", "text": words(size)}})
                async for frame in page:
                    if frame.type is aiohttp.WSMsgType.TEXT and any(op["op"] == "ack" for op in frame.json()):
                        return ""
            return "The socket was closed."

    def visit(server: subprocess.Popen[str]) -> None:
        assert server.stdout
        server.stdout.readline()
        scene.said += asyncio.run(asyncio.wait_for(send(server.stdout.readline().strip()), MAX_SECONDS))
        server.terminate()

    scene.dsh("web", "--no-open", "--port", "0", meanwhile=visit)
    scene.status = 0 if scene.status == 143 else scene.status


def task_list(scene: Scene, size: int) -> None:
    """A last line that is wrong keeps the tasks from running."""
    tasks = (json.dumps({"id": n, "prompt": "x" * 950, "workspace": "."}) + "\n" for n in range(size // K))
    scene.dsh("batch", scene.put("tasks.jsonl", "".join(tasks) + "{}"), "--out", "out")
    scene.status = 0 if "missing required field" in scene.said else scene.status


def log_line(scene: Scene, size: int) -> None:
    header = {"type": "session", "version": FORMAT_VERSION, "id": "s", "createdAt": 0, "cwd": str(scene.workspace)}
    event = {"seq": 0, "time": 0, "type": "plugin/note", "data": {"text": words(size)}}
    scene.put("home/sessions/s.jsonl", f"{json.dumps(header)}\n{json.dumps(event)}\n")
    scene.play(options=("--session-id", "s"))


def subagents(scene: Scene, depth: int) -> None:
    steps: list[Step] = []
    for _ in range(depth):
        steps = [Step(calls=[("subagent", {"description": "d", "prompt": script(scene.model, *steps, DONE)})])]
    scene.play(*steps)


def slow_stream(scene: Scene, milliseconds: int, keep_alives: int) -> None:
    scene.put("home/settings.yml", "providers: {deepseek-official: {format: chat}}")
    patience = {"silenceMs": PATIENCE_MS, "idleMs": PATIENCE_MS + 500}
    scene.configure(llm_transport=patience, llm_retry={"attempts": 1, "firstDelayMs": 1})
    reply = {"choices": [{"delta": {"content": "Done."}, "finish_reason": "stop"}]}
    scene.play(Step(raw=Raw([*[": wait\n\n"] * keep_alives, reply]), delay=milliseconds / 1000 / (keep_alives + 1)))


def failures(scene: Scene, count: int, **headers: str) -> None:
    scene.configure(llm_retry={"firstDelayMs": 1, "maxDelayMs": 1})
    fault = Raw(status=503, headers=headers, body={"error": {"message": "Busy."}})
    scene.play(Step(text="At last.", faults=[fault] * count))
    scene.said += "It gave up." * bool(scene.status)


def slow_command(scene: Scene, milliseconds: int) -> None:
    scene.configure(tool_bash={"timeoutMs": PATIENCE_MS})
    scene.call("bash", command=f"sleep {milliseconds / 1000}")


def hook(scene: Scene, event: str, command: str) -> None:
    scene.configure(hooks={"timeout": PATIENCE_MS / 1000, "promptTimeout": PATIENCE_MS / 1000})
    scene.start_with("home/hooks.json", json.dumps({"hooks": {event: [{"hooks": [{"command": command}]}]}}))


def many(scene: Scene, count: int, tool: str, **arguments: object) -> None:
    scene.play(Step(calls=[(tool, arguments)] * count, piece=99))


def schedules(scene: Scene, count: int) -> None:
    scene.configure(schedules={})
    many(scene, count, "schedule", action="create", prompt="Look.", after_seconds=3600)


def rounds(scene: Scene, count: int) -> None:
    start, end = ("create_goal", {"objective": "All"}), ("update_goal", {"revision": 1, "action": "complete"})
    scene.play(Step(calls=[start]), *(Step(text=f"Part {n}.") for n in range(count)), Step(calls=[end]))


class Case(msgspec.Struct):
    name: str
    run: Callable[[Scene, int], object]
    below: int
    #: With no limit, only the growth is tried.
    past: int = 0
    #: What dsh says past the limit, and only there.
    refusal: str = "(?!)"


def bash(command: Callable[[int], str]) -> Callable[[Scene, int], None]:
    return lambda scene, size: scene.call("bash", command=command(size))


CASES = [
    Case("YAML bytes", lambda s, n: s.patch(words(n)), 4 * M, 400 * M, "limit of 4 MB"),
    Case("YAML values", lambda s, n: s.patch(f"[{'1,' * n}]"), 490 * K, 2 * M, "500,000 values"),
    Case("YAML nesting", lambda s, n: s.patch(nest(n)), 55, M, "64 levels|nesting depth"),
    Case("YAML alias levels", lambda s, n: s.patch(aliases(n, "[{0}, {0}]".format)), 15, 60, "500,000 values"),
    Case("YAML alias nesting", lambda s, n: s.patch(aliases(n, "[[[{}]]]".format)), 15, 500, "64 levels"),
    Case("YAML aliased text", lambda s, n: s.patch(f"[&a {words(10 * K)}{', *a' * n}]"), 350, 400 * K, "limit of 4 MB"),
    Case("!expr nesting", lambda s, n: s.patch(f"!expr '{nest(n)}'"), 50, 100 * K, "!expr .* failed"),
    Case("!expr powers", lambda s, n: s.patch(f"!expr {n} ** {n} > 0"), 60, 4 * M, "!expr .* failed"),
    Case("Permission rules", lambda s, n: s.start_with("home/settings.yml", json.dumps({"permissions": {"deny": [
        f"bash(c{k} *)" for k in range(n)]}})), 20 * K),
    Case("Task on stdin", lambda s, n: s.dsh("headless", stdin=words(n)), 16 * M, 400 * M, "limit of 16 MB"),
    Case("Mentions", lambda s, n: s.dsh("headless", stdin="".join(f"@a{k} `" for k in range(n))), M),
    Case("JSON-RPC frame", lambda s, n: rpc(s, f'"{words(n)}"'), 64 * M, 400 * M, "limit of 64 MB"),
    Case("JSON-RPC nesting", lambda s, n: rpc(s, nest(n)), 90, M, "100 levels"),
    Case("Stream event", lambda s, n: streamed(s, 1, n), 32 * M, 200 * M, "limit of 32 MiB"),
    Case("Stream, in all", lambda s, n: streamed(s, n // (100 * K), 100 * K), 30 * M, 2000 * M, "reply is over the"),
    Case("Tool arguments", lambda s, n: s.call("write", file_path="a", content=lines(n)), 25 * M),
    Case("Tool argument nesting", lambda s, n: s.play(Step(calls=[("glob", f'{{"it": {nest(n)}}}')], piece=M)),
         90, M, "100 levels"),
    Case("Calls in a reply", lambda s, n: s.play(Step(calls=[("read", {"file_path": "."})] * n, piece=99)), 3000),
    Case("Log line", log_line, 100 * M),
    Case("File to read", read, 300 * M),
    Case("File to edit", edit, 31 * M, 400 * M, "32.* MB"),
    Case("Matches to edit", lambda s, n: edit(s, n, old_string="1", new_string="one", replace_all=True), 20 * M),
    Case("File to overwrite", overwrite, 10 * M),
    Case("Image pixels", image, 79 * M, 1000 * M, "80 m"),
    Case("Glob alternatives", lambda s, n: s.call("glob", pattern="{a,b}" * n), 8, 10 * K, "alternatives"),
    Case("Command length", bash(lambda n: f"cat > a <<'E'\n{lines(n)}\nE"), 1990 * K, 20 * M, "too long"),
    Case("Command words", bash(lambda n: f": {words(n)}"), 900 * K),
    Case("Commands in a script", bash(lambda n: "true\n" * n), 4900, M, "too long"),
    Case("Command nesting", bash(lambda n: "{ " * n + "true" + "; }" * n), 140, 100 * K, "too deeply nested"),
    Case("Pipeline", bash(lambda n: "cd .; " * n + ": | " * n + ": && " * n + ":"), 50, 100 * K, "too long"),
    Case("Command output", bash(lambda n: f"yes | head -c {n}"), 1000 * M),
    Case("Instruction file", lambda s, n: s.start_with("workspace/AGENTS.md", lines(n)), 60 * K, 400 * M, "Only the"),
    Case("Skill", lambda s, n: s.start_with("workspace/.dsh/skills/a.md", lines(n)), 199 * K, 400 * M, "200 kB"),
    Case("Front matter", lambda s, n: s.start_with("workspace/.dsh/skills/a.md", "---\n" + "a: b: c\n" * n + "---\nA"),
         24 * K),
    Case("Skills", skills, 5000),
    Case("Subagent preset", lambda s, n: s.start_with("workspace/.dsh/agents/a.md", lines(n)),
         99 * K, 400 * M, "100 kB"),
    Case("Subagent depth", subagents, 3, 50, "nested only 3|no tool .?subagent"),
    Case(".env", lambda s, n: variables(s, "".join(f"V{k:05}=${{A}}\n" for k in range(n // 12))),
         99 * K, 9 * M, "100 kB"),
    Case(".env, expanded", lambda s, n: variables(s, "A=x" + "\nA=${A}${A}" * n), 15, 5000, "100 kB"),
    Case("Hook file", hook_file, 990 * K, 100 * M, "limit of 1 MB"),
    Case("Hook output", hook_output, 7900 * K, 1000 * M, "cannot be used"),
    Case("MCP file", mcp_file, 950 * K, 100 * M, "than 1 MB"),
    Case("MCP result", mcp_result, 63 * M, 1000 * M, "64 MB"),
    Case("Web page", lambda s, n: web_page(s, "<p>Some <b>bold</b> words.</p>\n" * (n // 31)),
         19 * M, 400 * M, "20.* MB"),
    Case("Web page nesting", lambda s, n: web_page(s, "<div>" * n + "text"), 100 * K),
    Case("WebSocket message", socket_message, 4 * M, 100 * M, "socket was closed"),
    Case("Task list", task_list, 99 * M, 400 * M, "limit of 100 MB"),
    Case("Time: silence", lambda s, n: slow_stream(s, n, 0), K, 600 * K, "nothing arrived"),
    Case("Time: keep-alives", lambda s, n: slow_stream(s, n, n // 100), K, 600 * K, "but keep-alives"),
    Case("Time: command", slow_command, K, 600 * K, "timed out after"),
    Case("Time: hook", lambda s, n: hook(s, "Stop", f"sleep {n / K}"), K, 600 * K, "2 s"),
    Case("Time: prompt hook", lambda s, n: hook(s, "UserPromptSubmit", f"sleep {n / K}"), K, 600 * K, "2 s"),
    Case("Time: MCP start", lambda s, n: mcp_wait(s, n, "initialize", "connectMs"), K, 600 * K, "within 2 s"),
    Case("Time: MCP call", lambda s, n: mcp_wait(s, n, "tools/call", "callMs"), K, 600 * K, "after 2 s"),
    Case("Time: web page", lambda s, n: web_page(s, "Words.", milliseconds=n), K, 600 * K, "2 s"),
    Case("Rate: retries", failures, 14, K, "gave up"),
    Case("Rate: seconds to wait", lambda s, n: failures(s, 1, **{"retry-after": str(n)}), 2, 86_400, "gave up"),
    Case("Rate: cut replies", lambda s, n: s.play(*[Step(calls=[("glob", {"pattern": "*"})], truncated=True)] * n),
         2, K, "The reply hit the"),
    Case("Rate: repeated text", lambda s, n: s.play(Step("And again. " * (n // 11), piece=99)),
         15 * K, 10 * M, "repeated one phrase"),
    Case("Rate: refused stops", lambda s, n: hook(s, "Stop", f"echo >> n; [ $(wc -l < n) -gt {n} ] || exit 2"),
         8, K, "overruled"),
    Case("Rate: redirects", lambda s, n: web_page(s, "Words.", redirects=n), 10, K, "more than 10 times"),
    Case("Rate: jobs", lambda s, n: many(s, n, "bash", command="sleep 2", run_in_background=True),
         10, 100, "10 jobs are running"),
    Case("Rate: terminals", lambda s, n: many(s, n, "terminal_open"), 8, 100, "8 terminals are open"),
    Case("Rate: schedules", schedules, 10, K, "10 schedules are pending"),
    Case("Rate: goal rounds", rounds, 256, 5000, "all of its rounds"),
]  # fmt: skip


def attempt(case: Case, size: int, *, refused: bool) -> tuple[float, float, str]:
    """Seconds, megabytes, and what is wrong."""
    with tempfile.TemporaryDirectory() as root, ScriptedModel() as model:
        case.run(scene := Scene(Path(root), model), size)
        seconds, megabytes = scene.used
    if scene.status not in ((0, 1, 2, 3) if refused else (0,)) or re.search("Traceback|MemoryError", scene.said):
        problem = f"exit status {scene.status}"
    elif not refused and re.search(r'Error: (?!.*unknown key|your reply hit)|"error"', scene.said):
        problem = "failed"
    elif bool(re.search(case.refusal, scene.said)) != refused:
        problem = "not refused" if refused else "refused"
    else:
        problem = "slow to refuse" if refused and seconds > MAX_REFUSAL_SECONDS else ""
    return seconds, megabytes, problem and f"at {size:,}, {problem}: {scene.said[-400:]!r}"


def main() -> int:
    failed = False
    print("| Input | Size | A tenth | That size | Far past the limit | Verdict |\n|---|---|---|---|---|---|")
    for case in CASES:
        if sys.argv[1:] and not any(word.lower() in case.name.lower() for word in sys.argv[1:]):
            continue
        runs = [attempt(case, size, refused=False) for size in (max(case.below // 10, 1), case.below)]
        runs += [attempt(case, case.past, refused=True)] if case.past else []
        outgrows = any(large > 20 * small for small, large in zip(runs[0][:2], runs[1][:2], strict=True))
        problems = [problem for *_, problem in runs if problem] + ["grows too fast"] * outgrows
        cells = [*(f"{seconds:.1f} s, {megabytes:.0f} MB" for seconds, megabytes, _ in runs), "no limit"][:3]
        print(f"| {case.name} | {case.below:,} | {' | '.join(cells)} | {'; '.join(problems) or 'ok'} |", flush=True)
        failed |= bool(problems)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
