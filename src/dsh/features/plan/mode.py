"""Enforces plan mode with a guard and a read-only sandbox, for subagents too; and offers the way out of it."""

from cordis import Context
from dsh.core.agent import AGENTS, Agent, Step
from dsh.core.commands import COMMANDS, Command
from dsh.core.llm import Text
from dsh.core.prompt import PROMPT
from dsh.core.questions import QUESTIONS, Choice, Inquiry
from dsh.core.tools import TOOLS, Call, Result, ToolError, tool
from dsh.core.ui import CallView, TextCard
from dsh.features.plan import PLAN_MODE, PlanMode, is_planning
from dsh.safety.sandbox import SANDBOX, Limit

inject = [AGENTS, COMMANDS, PROMPT, QUESTIONS, SANDBOX, TOOLS]

APPROVE, REVISE = "Approve", "Keep planning"

_READ_ONLY = Limit("read-only", "plan mode is on until the user approves a plan.")
_BRIEF = "Plan mode is on: nothing can be changed. Investigate, and work out a concrete plan, and how to check it. "


def apply(ctx: Context) -> None:
    questions = ctx[QUESTIONS]

    def is_bound(agent: Agent) -> bool:
        parent = ctx[AGENTS].get(agent.session.header.parent or "")
        return is_planning(agent.session) or bool(parent and is_bound(parent))

    def guard(call: Call) -> str | None:
        if call.tool.read_only or call.tool.confined or not is_bound(call.agent):
            return None
        return f"{call.tool.name} can change things, and {_READ_ONLY.reason}"

    def fact(step: Step) -> str:
        if not is_bound(step.agent):
            return ""
        can_submit = questions.can_ask(step.agent)
        return _BRIEF + ("Then submit it with exit_plan_mode." if can_submit else "Give it as your answer.")

    @tool(read_only=True, when=questions.can_ask, view=lambda _: CallView("review of the plan", "think"))
    async def exit_plan_mode(call: Call, plan: str) -> Result:
        """In plan mode only: put your finished plan, in Markdown, to the user. If they approve, carry it out."""
        if not is_planning(call.agent.session):
            raise ToolError("plan mode is off. Just do the work.")
        card = TextCard(plan, markdown=True)
        inquiry = Inquiry("Carry out this plan?", [Choice(APPROVE), Choice(REVISE)], kind="plan", cards=[card])
        response = await questions.ask(call.agent, inquiry)
        remark = f" They said: {response.text}" if response and response.text else ""
        if response and response.picked == [APPROVE]:
            call.agent.session.append(PLAN_MODE, PlanMode(on=False))
            return Result.of(f"The user approved. Plan mode is off.{remark}", card)
        verdict = Text(f"The user did not approve. Plan mode is still on.{remark}")
        return Result([verdict], card, concludes=not remark)  # With no remark, there is nothing to go on.

    async def command(agent: Agent, text: str) -> str:
        on = text != "off" if text else not is_planning(agent.session)
        agent.session.append(PLAN_MODE, PlanMode(on))
        if text not in ("", "on", "off"):
            agent.followup(text)
        return "Plan mode is on: nothing is changed until you approve a plan." if on else "Plan mode is off."

    ctx[SANDBOX].limit(ctx, "plan", lambda agent: _READ_ONLY if is_planning(agent.session) else None)
    ctx[TOOLS].guard(ctx, guard)
    ctx[TOOLS].register(ctx, exit_plan_mode)
    ctx[PROMPT].fact(ctx, "plan-mode", fact)
    summary = "Plan before changing anything"
    ctx[COMMANDS].register(ctx, Command("plan", summary, command, "[on|off|TASK]", suggest=lambda _: ("on", "off")))
