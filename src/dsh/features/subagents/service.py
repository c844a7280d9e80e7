"""Provides `subagents`: starts children, sees each to its end, and tells its parent."""

import asyncio
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from cordis import Context, CordisError, Effect, Options, Registry
from dsh.core.agent import AGENT_CANCELLED, AGENT_CREATED, AGENTS, AWAIT_WORK, Agent, Loop, finished
from dsh.core.llm import LLM, PARENT, Source, text_of
from dsh.core.prompt import PROMPT
from dsh.core.session import SESSIONS
from dsh.core.session.closing import INTERRUPTED
from dsh.core.session.events import ASSISTANT_MESSAGE, EndReason
from dsh.core.tools import TOOLS, ToolError
from dsh.features.subagents import (
    GENERAL,
    SUBAGENT_DESCRIPTOR,
    SUBAGENT_FINISHED,
    SUBAGENT_STARTED,
    SUBAGENT_STATE,
    SUBAGENTS,
    Assignment,
    Child,
    Children,
    Preset,
    Report,
    describe_report,
)
from dsh.features.subagents.presets import find_presets, pick
from dsh.features.subagents.setup import create_child, equip
from dsh.launch import HOST
from dsh.safety.approval import APPROVAL
from dsh.safety.sandbox import SANDBOX
from dsh.world.fs import FS
from dsh.world.subprocess import SUBPROCESS

inject = [AGENTS, APPROVAL, FS, HOST, LLM, PROMPT, SANDBOX, SESSIONS, SUBPROCESS, TOOLS]


class Config(Options):
    max_depth: int = 3
    #: For each parent.
    max_running: int = 100


class _Run(msgspec.Struct):
    parent: Agent
    agent: Agent
    in_background: bool
    task: asyncio.Task[Report] | None = None
    #: It takes no more input, and its session is being closed.
    closing: bool = False


class SubagentService:
    def __init__(self, ctx: Context, config: Config) -> None:
        self._ctx = ctx
        self._config = config
        self._offered = Registry[tuple[Preset, Loop | None]]("subagent preset")
        self._runs: dict[str, _Run] = {}
        self._resuming = asyncio.Lock()
        ctx.on(AGENT_CREATED, self._on_created)
        ctx.on(AGENT_CANCELLED, self._stop_children)
        ctx.on(AWAIT_WORK, self._await_a_child)

    def offer(self, owner: Context, preset: Preset, loop: Loop | None = None) -> Effect:
        return self._offered.add(owner, preset.name, (preset, loop))

    async def presets(self, agent: Agent) -> dict[str, Preset]:
        offered = {name: entry.value[0] for name, entry in self._offered.visible(agent.id).items()}
        return offered | await find_presets(self._ctx, agent)

    def may_delegate(self, agent: Agent) -> bool:
        return agent.session.header.depth < self._config.max_depth

    async def run(self, parent: Agent, assignment: Assignment) -> Report:
        child, task = await self._begin(parent, assignment, in_background=False)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if run := self._runs.get(child.id):
                run.agent.cancel("parent", keep_inbox=True)
            return await task

    async def start(self, parent: Agent, assignment: Assignment) -> Child:
        return (await self._begin(parent, assignment, in_background=True))[0]

    async def send(self, parent: Agent, child_id: str, text: str) -> None:
        if not (child := parent.session.view(Children).by_id.get(child_id)):
            raise ToolError(f"you have no subagent '{child_id}'. See list_agents.")
        async with self._resuming:
            if (run := self._runs.get(child_id)) and not run.closing:
                run.agent.followup(text, PARENT)
                return
            if run and run.task:
                await asyncio.wait([run.task])
            self._check_room(parent)
            agent = await self._ctx[AGENTS].create(self._ctx[SESSIONS].resume(child_id))
            self._launch(_Run(parent, agent, in_background=True), replace(child, reason=None), text)

    async def interrupt(self, ancestor: Agent, child_id: str) -> None:
        run = above = self._runs.get(child_id)
        while above and above.parent is not ancestor:
            above = self._runs.get(above.parent.id)
        if not (run and run.task and above):
            raise ToolError(f"no subagent of yours with the id '{child_id}' is running. See list_agents.")
        run.agent.cancel("parent", keep_inbox=True)
        await asyncio.wait([run.task])

    async def _begin(
        self, parent: Agent, assignment: Assignment, *, in_background: bool
    ) -> tuple[Child, asyncio.Task[Report]]:
        if not self.may_delegate(parent):
            raise ToolError(f"subagents can be nested only {self._config.max_depth} deep. Do it yourself.")
        self._check_room(parent)
        preset = pick(await self.presets(parent), assignment.preset) if assignment.preset else GENERAL
        agent = await create_child(self._ctx, parent, assignment, preset)
        child = Child(agent.id, assignment.description, assignment.call_id)
        return child, self._launch(_Run(parent, agent, in_background), child, assignment.prompt)

    def _check_room(self, parent: Agent) -> None:
        if len(self._running(parent)) >= self._config.max_running:
            raise ToolError(f"{self._config.max_running} of your subagents are running. Wait for some to finish.")

    def _running(self, parent: Agent) -> list[_Run]:
        return [run for run in self._runs.values() if run.parent is parent]

    def _launch(self, run: _Run, child: Child, text: str) -> asyncio.Task[Report]:
        async def stop() -> None:
            run.agent.cancel("parent", keep_inbox=True)
            await asyncio.wait([task])

        run.parent.session.append(SUBAGENT_STATE, child)
        run.parent.ctx.notify(SUBAGENT_STARTED, run.agent)
        run.agent.followup(text, PARENT)
        self._runs[child.id] = run
        effect = self._ctx.adopt(run.parent.ctx.defer(stop, f"subagent {child.id}"))
        task = run.task = asyncio.create_task(self._see_through(run, child))
        task.add_done_callback(lambda _: effect.forget())
        return task

    async def _see_through(self, run: _Run, child: Child) -> Report:
        agent, parent = run.agent, run.parent
        try:
            reason = await finished(agent) or EndReason("aborted", "parent")
            run.closing = True
            text = _last_words(agent)
            descriptor = agent.session.last(SUBAGENT_DESCRIPTOR)
            await agent.dispose()
            if descriptor and descriptor.worktree:
                from dsh.features.subagents.worktrees import put_away

                text += "\n\n" + await put_away(self._ctx, parent, descriptor.worktree)
        finally:
            del self._runs[child.id]
        report = Report(parent, replace(child, reason=reason), text.strip())
        with suppress(CordisError):  # The parent is closing, or its log is full.
            parent.session.append(SUBAGENT_STATE, report.child)
            parent.ctx.notify(SUBAGENT_FINISHED, report)
            if run.in_background:
                # After a limit too: the parent's next step then meets it, and the run ends as stopped, not as done.
                _tell(report, wake=reason.cause not in ("parent", "closed"))
        return report

    async def _on_created(self, agent: Agent) -> None:
        if descriptor := agent.session.last(SUBAGENT_DESCRIPTOR):
            offered = self._offered.visible(agent.id).get(descriptor.preset.name)
            await equip(self._ctx, agent, descriptor, offered.value[1] if offered else None)
        if agent.session.last_seq(SUBAGENT_STATE) < 0:
            return
        for child in list(agent.session.view(Children).by_id.values()):
            if not child.reason:  # A crash cut it off. Nothing is run again unasked.
                cut_off = replace(child, reason=INTERRUPTED)
                agent.session.append(SUBAGENT_STATE, cut_off)
                _tell(Report(agent, cut_off, f"(Its task was: {child.description})"), wake=False)

    def _stop_children(self, agent: Agent) -> None:
        for run in self._running(agent):
            run.agent.cancel("parent", keep_inbox=True)

    async def _await_a_child(self, agent: Agent) -> bool:
        if tasks := [run.task for run in self._running(agent) if run.task]:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return bool(tasks)


def _last_words(agent: Agent) -> str:
    replies = agent.session.all(ASSISTANT_MESSAGE, since=agent.session.opened_at)
    return next(filter(None, reversed([text_of(said.message.content) for said in replies])), "")


def _tell(report: Report, *, wake: bool) -> None:
    deliver = report.parent.steer if wake else report.parent.inject
    deliver(f"<subagent>\n{describe_report(report)}\n</subagent>", Source("subagent", report.child.id))


def apply(ctx: Context, config: Config) -> None:
    ctx.provide(SUBAGENTS, SubagentService(ctx, config))
