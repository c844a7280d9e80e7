"""The tools with which an agent delegates, and `/agents`."""

from typing import Annotated

from cordis import Context
from dsh.core.agent import Agent, Step
from dsh.core.commands import COMMANDS, Command, Output
from dsh.core.llm import Source, Text
from dsh.core.prompt import PROMPT
from dsh.core.tools import TOOLS, Call, Result, tool
from dsh.core.ui import CallView, TableCard
from dsh.features.subagents import SUBAGENTS, Assignment, Children, Preset, describe_report

inject = [COMMANDS, PROMPT, SUBAGENTS, TOOLS]

_KINDS = Source("fact", "agents")

EXPLORE = Preset(
    "explore",
    "Answers a question about the code, and changes nothing.",
    "Search widely, read what matters, and answer with paths and line numbers.",
    permission="read-only",
)


def _listing(agent: Agent) -> str:
    children = agent.session.view(Children).by_id.values()
    return "\n".join(f"{child.id} {child.status}: {child.description}" for child in children) or "No subagents yet."


def apply(ctx: Context) -> None:
    subagents = ctx[SUBAGENTS]
    when = subagents.may_delegate

    @tool(parallel=True, confined=True, when=when, view=lambda arguments: CallView(arguments["description"], "think"))
    async def subagent(
        call: Call,
        description: Annotated[str, "A few words."],
        prompt: str,
        agent: Annotated[str | None, "One of the <agents>."] = None,
        run_in_background: bool = False,
        fork: Annotated[bool, "It also sees your earlier turns."] = False,
        worktree: Annotated[bool, "It works on a git branch of its own, from HEAD."] = False,
    ) -> str | Result:
        """Hand a self-contained task to a new agent, which sees only the prompt. Gives its last message."""
        assignment = Assignment(call.id, description, prompt, agent, fork, worktree)
        if run_in_background:
            return f"Started subagent {(await subagents.start(call.agent, assignment)).id}. Its report will reach you."
        report = await subagents.run(call.agent, assignment)
        text = describe_report(report)
        return Result([Text(text)], value=report) if report.child.status == "completed" else Result.failure(text)

    @tool(confined=True, when=when)
    async def send_message(call: Call, agent_id: str, message: str) -> str:
        """Give a subagent its next task, in the background."""
        await subagents.send(call.agent, agent_id, message)
        return "Sent. Its report will reach you."

    @tool(confined=True, when=when)
    async def interrupt_agent(call: Call, agent_id: str) -> str:
        """Stop a subagent's turn."""
        await subagents.interrupt(call.agent, agent_id)
        return "Stopped."

    @tool(read_only=True, parallel=True, when=when)
    async def list_agents(call: Call) -> str:
        """List your subagents."""
        return _listing(call.agent)

    async def kinds(step: Step) -> str | None:
        is_told = step.number > 1 and step.agent.session.surface.latest_from(_KINDS)
        if is_told or subagent.name not in ctx[TOOLS].offered(step.agent):
            return None
        return "\n".join(f"{name}: {each.description}" for name, each in (await subagents.presets(step.agent)).items())

    async def command(agent: Agent, text: str) -> Output:
        rows = [[name, preset.description] for name, preset in (await subagents.presets(agent)).items()]
        return Output(_listing(agent), [TableCard(["Kind", "What it does"], rows)])

    for each in (subagent, send_message, interrupt_agent, list_agents):
        ctx[TOOLS].register(ctx, each)
    subagents.offer(ctx, EXPLORE)
    ctx[PROMPT].fact(ctx, _KINDS.name, kinds)
    ctx[COMMANDS].register(ctx, Command("agents", "List this session's subagents, and the kinds there are", command))
