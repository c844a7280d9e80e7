"""The same task reaches the model as the same requests, whichever front end it came through."""

import asyncio
import json
import re
import subprocess
from contextlib import contextmanager

import aiohttp
from tmux_rig import tmux_pane

import dsh
from dsh.testing import Step

TASK = "[[task]] Mend @a.py, 谢谢"
ANSWER = "It is mended."
SCRIPT = [
    Step(reasoning="Look first.", calls=[("read", {"file_path": "a.py"}), ("grep", {"pattern": "two"})]),
    Step(text="Now the edit.", calls=[("edit", {"file_path": "a.py", "old_string": "two", "new_string": "二"})]),
    Step(calls=[("bash", {"command": "cat a.py"}), ("read", {"file_path": "missing.py"})]),
    Step(text=ANSWER),
]


def headless(cli, workspace, env):
    assert cli("headless", TASK).stdout == f"{ANSWER}\n"


def chat(cli, workspace, env):
    with tmux_pane(cli, workspace, env) as pane:
        pane.start()
        pane.say(TASK)
        pane.idle(ANSWER)
        pane.press("C-d")
        pane.see("exit 0")


def web(cli, workspace, env):
    async def send(url, token):
        async with aiohttp.ClientSession() as http, http.ws_connect(f"{url}/socket") as socket:
            await socket.send_json({"token": token})
            await socket.send_json({"id": 1, "do": "composer.send", "args": {"key": "k", "text": TASK}})
            while ANSWER not in await socket.receive_str():
                pass

    with cli.start("web", "--port", "0", "--no-open") as process:
        try:
            link = next(filter(None, (re.match(r"(http://[\d.:]+)/.*token=(\S+)", line) for line in process.stdout)))
            asyncio.run(send(*link.groups()))
        finally:
            process.terminate()
            process.communicate()


@contextmanager
def wire(cli, profile):
    """Gives a function that makes a request, and reads frames up to its reply or the one that holds `until`."""

    def call(method, params, until='"id":1,'):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=process.stdin, flush=True)
        return json.loads(next(line for line in process.stdout if until in line))

    with cli.start("--profile", profile, stdin=subprocess.PIPE) as process:
        yield call
        process.communicate()


def sdk(cli, workspace, env):
    with wire(cli, "sdk") as call:
        call("initialize", {"cwd": str(workspace)})
        call("session/prompt", {"sessionId": "s", "contentBlocks": [{"type": "text", "text": TASK}]}, '"turn/end"')


def acp(cli, workspace, env):
    with wire(cli, "acp") as call:
        call("initialize", {"protocolVersion": 1})
        session = call("session/new", {"cwd": str(workspace), "mcpServers": []})["result"]["sessionId"]
        reply = call("session/prompt", {"sessionId": session, "prompt": [{"type": "text", "text": TASK}]})
        assert reply["result"]["stopReason"] == "end_turn"


def embedded(cli, workspace, env):
    async def run():
        async with dsh.Harness(workspace, env=env) as harness:
            return await harness.run(TASK)

    assert asyncio.run(run()).text == ANSWER


def embedded_synchronously(cli, workspace, env):
    with dsh.Harness(workspace, env=env) as harness:
        assert harness.run(TASK).text == ANSWER


def as_the_model_saw_it(exchange):
    """The scripted server numbers its calls over all runs. Tools are left out: only some front ends can ask."""
    seen = json.dumps({key: exchange.body.get(key) for key in ("model", "system", "messages")}, indent=1)
    return re.sub(r"(call_task_\d+)_\d+", r"\1", seen)


def test_every_front_end_gives_the_model_the_same_history(cli, workspace, dsh_env):
    cli.model.scripts["task"] = SCRIPT
    (workspace / "AGENTS.md").write_text("Keep lines short.")
    seen = {}
    for front_end in (headless, chat, web, sdk, acp, embedded, embedded_synchronously):
        (workspace / "a.py").write_text("one\ntwo\n")
        cli.model.exchanges.clear()
        front_end(cli, workspace, dsh_env)
        assert (workspace / "a.py").read_text() == "one\n二\n", front_end.__name__
        seen[front_end.__name__] = list(map(as_the_model_saw_it, cli.model.exchanges))
    assert len(seen["headless"]) == len(SCRIPT)
    assert "Keep lines short." in seen["headless"][0]
    for name, requests in seen.items():
        assert requests == seen["headless"], name
