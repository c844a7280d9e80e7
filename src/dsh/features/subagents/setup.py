"""Making a subagent's session, and giving the agent what its descriptor says, whenever it is opened."""

from msgspec.structs import replace

from cordis import Context, CordisError, Next
from dsh.core.agent import AGENTS, Agent, Inbox, Loop, model_of
from dsh.core.data import new_id
from dsh.core.llm import LLM, ModelChoice, ModelError
from dsh.core.prompt import PROMPT, Section
from dsh.core.session import SESSIONS
from dsh.core.session.events import MODEL_CHOICE, TURN_END, WORKING_DIRECTORY, WorkingDirectory
from dsh.core.tools import TOOLS
from dsh.features.subagents import SUBAGENT_DESCRIPTOR, Assignment, Descriptor, Preset
from dsh.safety.approval import APPROVAL, APPROVAL_REQUEST, Answer, Asking
from dsh.safety.sandbox import MODES, SANDBOX, SANDBOX_MODE, Limit, ModeSet

_ROLE = """\
You are a subagent: your task comes from another agent, which sees only your last message. Put all it needs there, \
briefly. Nobody can answer questions. Leave nothing for it in $TMPDIR, which it may not see."""
_IN_WORKTREE = " You are in a git worktree of your own. Commit your work there."


async def create_child(ctx: Context, parent: Agent, assignment: Assignment, preset: Preset) -> Agent:
    sessions = ctx[SESSIONS]
    if inherited := parent.session.last(SUBAGENT_DESCRIPTOR):
        preset = _narrowed(preset, inherited.preset)
    model, worktree = _model(ctx, parent, preset), None
    if assignment.worktree or preset.worktree:
        from dsh.features.subagents.worktrees import plan_worktree

        worktree = await plan_worktree(ctx, parent, new_id()[:8])
    cwd = worktree.path if worktree else parent.session.cwd

    if assignment.fork:
        session = sessions.fork(parent.id, through=parent.session.last_seq(TURN_END), parent=parent.session)
        inbox = Inbox(session)
        inbox.remove(inbox.waiting())
    else:
        session = sessions.create(cwd, parent=parent.session)
    if session.cwd != cwd:
        session.append(WORKING_DIRECTORY, WorkingDirectory(cwd))
    session.append(SUBAGENT_DESCRIPTOR, Descriptor(assignment.description, preset, worktree))
    session.append(MODEL_CHOICE, model)
    # What is logged also binds the child if it is ever opened without its parent.
    mode = min(ctx[SANDBOX].mode(parent), preset.permission or MODES[-1], key=MODES.index)
    session.append(SANDBOX_MODE, ModeSet(mode))
    return await ctx[AGENTS].create(
        session, lambda child: ctx[APPROVAL].set_policy(child, ctx[APPROVAL].policy(parent))
    )


async def equip(ctx: Context, agent: Agent, descriptor: Descriptor, loop: Loop | None) -> None:
    preset, parent = descriptor.preset, ctx[AGENTS].get(agent.session.header.parent or "")
    if preset.own_loop and not loop:
        raise CordisError(f"no running plugin offers the subagent '{preset.name}' any more.")
    if descriptor.worktree:
        from dsh.features.subagents.worktrees import check_out

        await check_out(ctx, parent or agent, descriptor.worktree)

    async def ask_the_parents_user(asking: Asking, next: Next[Answer]) -> Answer:
        if not parent:
            return await next()
        if ctx[APPROVAL].policy(parent) == "never":
            return Answer("rejected")
        question = replace(asking.question, reason=f"Subagent “{descriptor.description}”: {asking.question.reason}")
        return await parent.ctx.waterfall(APPROVAL_REQUEST, Asking(parent, question), Answer("unavailable"))

    role = "\n\n".join([_ROLE + _IN_WORKTREE if descriptor.worktree else _ROLE, preset.prompt])
    ctx[PROMPT].section(agent.ctx, Section("subagent", role, order=10))
    agent.ctx.on(APPROVAL_REQUEST, ask_the_parents_user, prepend=True)
    if preset.tools is not None or preset.withheld_tools:
        ctx[TOOLS].mask(agent.ctx, allow=preset.tools, deny=preset.withheld_tools)
    if preset.permission == "read-only":
        limit = Limit("read-only", f"the subagent '{preset.name}' only reads.")
        ctx[SANDBOX].limit(agent.ctx, "preset", lambda _: limit)
        ctx[TOOLS].guard(agent.ctx, lambda call: None if call.tool.read_only or call.tool.confined else limit.reason)
    if preset.own_loop and loop:
        ctx[AGENTS].set_loop(agent.ctx, loop)


def _narrowed(preset: Preset, parents: Preset) -> Preset:
    """A subagent's own subagents get no more than it has."""
    if parents.tools is not None:
        preset = replace(preset, tools=[name for name in parents.tools if preset.tools is None or name in preset.tools])
    if parents.permission == "read-only":
        preset = replace(preset, permission="read-only")
    return replace(preset, withheld_tools=[*preset.withheld_tools, *parents.withheld_tools])


def _model(ctx: Context, parent: Agent, preset: Preset) -> ModelChoice:
    if preset.model:
        try:
            ctx[LLM].check(choice := ctx[LLM].choose(preset.model))
        except ModelError as error:
            parent.session.notice(f"The subagent '{preset.name}' uses this session's model instead of its own: {error}")
        else:
            return choice
    return model_of(parent, ctx[LLM])
