"""What users add: MCP servers, skills, hooks, plugins, subagents and other agents."""

import json
import sys
from itertools import count, repeat

import mcp_mock

from dsh.testing.booted import script
from suite import corpus
from suite.rig import DSH, Rig, Shell, Step, Turn, call, case


def _serve_tools(rig: Rig, tools: int) -> None:
    (rig.home / "cordis.patch.yml").write_text("- {id: mcp, config: {graceMs: 30000}}")  # Wait, as headless does.
    rig.configure("mcp.json", mcpServers={"m": {"command": sys.executable, "args": [mcp_mock.__file__, str(tools)]}})


@case("Launch to first request, with {} MCP tools", 50)
def mcp_start(rig: Rig, tools: int):
    _serve_tools(rig, tools)
    return repeat(Turn(proof="mcp_", timed="start"))


@case("A call to one of {} MCP tools", 50)
def mcp_call(rig: Rig, tools: int):
    _serve_tools(rig, tools)
    calls = [call("mcp_search", query="topic3x"), *(call("mcp__m__tool_3", field0=str(n)) for n in range(19))]
    return repeat(Turn(calls, "pid", per=20))


@case("Launch to first request, with {} skills", 20)
def skills(rig: Rig, number: int):
    for n in range(number):
        (folder := rig.workspace / f".claude/skills/skill{n}").mkdir(parents=True)
        description = json.dumps(corpus.prose()[:200])
        (folder / "SKILL.md").write_text(f"---\ndescription: {description}\n---\n{corpus.markdown(4000)}\nSkill {n}.")
    return repeat(Turn([call("skill", name="skill7")], "Skill 7.", timed="start"))


@case("The same, with {} plugins of your own", 5)
def plugins(rig: Rig, number: int):
    source = "from dsh.core.tools import TOOLS, tool\ninject = [TOOLS]\n@tool\ndef NAME(text: str) -> str:\n"
    source += '    """Echo."""\n    return text\ndef apply(ctx):\n    ctx[TOOLS].register(ctx, NAME)\n'
    for n in range(number):
        (rig.home / f"own{n}.py").write_text(source.replace("NAME", f"echo{n}"))
    rows = [{"id": f"own{n}", "name": f"./own{n}.py"} for n in range(number)]
    (rig.home / "cordis.patch.yml").write_text(json.dumps([{"insert": rows}]))
    return repeat(Turn(proof=f"echo{number - 1}", timed="start"))


@case("A step, with {} hooks on each call", 1)
def hooks(rig: Rig, number: int):
    answer = json.dumps({"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": "Checked N."}})
    commands = [{"type": "command", "command": f"echo '{answer.replace('N', str(n))}'"} for n in range(number)]
    rig.configure("hooks.json", hooks={"PostToolUse": [{"matcher": "Read", "hooks": commands}]})
    reads = [call("read", file_path=name) for name in corpus.tree(rig.workspace, 20)]
    return repeat(Turn(reads, f"Checked {number - 1}.", per=20))


@case("{} subagents at once, of five steps each", 5)
def subagents(rig: Rig, number: int):
    reads = [call("read", file_path=name) for name in corpus.tree(rig.workspace, 4)]
    task = {"description": "Look", "prompt": script(rig.model, *reads, Step(text="My report."))}
    calls = [("subagent", task | {"description": f"Look at part {n}"}) for n in range(number)]
    return repeat(Turn([Step(calls=calls)], "My report."))


@case("Delegating {} reads to a second dsh, over ACP", 20)
def delegation(rig: Rig, reads: int):
    (state := rig.root / "other").mkdir(mode=0o700)
    agent = {"command": [DSH, "acp"], "env": {"DSH_HOME": str(state)}, "variables": ["DEEPSEEK_API_KEY"]}
    row = {"id": "acp-agent", "disabled": False, "config": agent | {"state": [str(state)]}}
    (rig.home / "cordis.patch.yml").write_text(json.dumps([row]))
    rig.configure(permissions={"allow": ["network"]})
    steps = [call("read", file_path=name) for name in corpus.tree(rig.workspace, reads)]
    task = script(rig.model, *steps, Step(text="My report."))
    return repeat(Turn([call("subagent", description="Look", prompt=task, agent="acp")], "My report."))


@case("`dsh batch`: a task of five steps, among {}", 10)
def batch(rig: Rig, tasks: int):
    corpus.tree(rig.workspace, 20)
    (rig.workspace / "add.sh").write_text("echo $((40 - 2))\n")
    edit = call("edit", file_path="add.sh", old_string="40 - 2", new_string="40 + 2")
    steps = [call("glob", pattern="*.sh"), call("read", file_path="add.sh"), edit, call("bash", command="sh add.sh")]
    task = {"prompt": rig.prompt(steps), "workspace": "workspace", "check": '[ "$(sh add.sh)" = 42 ]'}
    (listed := rig.root / "tasks.jsonl").write_text("".join(json.dumps({"id": n, **task}) + "\n" for n in range(tasks)))
    for number in count():
        yield Shell(["batch", str(listed), "--out", str(rig.root / f"out{number}")], f"{tasks} passed", per=tasks)
