"""A second loop: the session's model investigates, plans and reviews, and a cheaper one makes the edits."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from cordis import Context, Options
from dsh.core.agent import AGENTS, Agent, Turn
from dsh.core.agent.steps import NEEDS, Steps
from dsh.core.llm import LLM, Source, Text
from dsh.core.prompt import PROMPT, Section
from dsh.core.session.events import EndReason
from dsh.core.tools import TOOLS, Call, Result, tool
from dsh.core.ui import CallView, TextCard

inject = [AGENTS, *NEEDS]

ARCHITECT = """\
You are the architect. Investigate, decide and check, but leave changes to files to the editor: give it exact \
instructions with hand_off. Then review what it did."""
EDITOR = """\
You are the editor. Carry out the architect's latest hand_off exactly, and do nothing more. End by saying what you \
changed, or what did not fit."""
_BACK = "<editor>The editor has finished. Review its changes; then hand off again, or answer the user.</editor>"


class Config(Options):
    editor: str = "deepseek-official/deepseek-flash"
    #: The tools that only the editor has.
    editing_tools: tuple[str, ...] = ("write", "edit")


def apply(ctx: Context, config: Config) -> None:
    steps = Steps(ctx)
    handed_off: set[str] = set()

    @tool(view=lambda _: CallView("to the editor", "think"))
    async def hand_off(call: Call, plan: str) -> Result:
        """Have the editor change files. It sees this conversation; name each file and each change."""
        handed_off.add(call.agent.id)
        return Result([Text("Over to the editor.")], TextCard(plan, markdown=True), concludes=True)

    @contextmanager
    def role(agent: Agent, brief: str, *, without: tuple[str, ...]) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(handed_off.discard, agent.id)
            stack.callback(ctx[PROMPT].section(agent.ctx, Section("role", brief, order=20)))
            stack.callback(ctx[TOOLS].mask(agent.ctx, deny=without))
            yield

    async def run_turn(turn: Turn) -> EndReason:
        agent = turn.agent
        while True:
            with role(agent, ARCHITECT, without=config.editing_tools):
                if stopped := await steps.work(turn):
                    return stopped
                has_plan = agent.id in handed_off
            if has_plan:
                with role(agent, EDITOR, without=(hand_off.name,)):
                    if stopped := await steps.work(turn, ctx[LLM].choose(config.editor)):
                        return stopped
                agent.inject(_BACK, Source("plugin", "editor"))
            elif not await steps.has_more_input(turn):
                return EndReason("completed")

    ctx[TOOLS].register(ctx, hand_off)
    ctx[AGENTS].set_loop(ctx, run_turn)
