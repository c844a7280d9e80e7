"""The hooks around an agent's life: its start, its prompts, its stops, compaction and its end."""

import asyncio

from dsh.core.agent import TURN_STOPPING, Reject, Step, Turn
from dsh.core.llm import HUMAN, UserMessage, text_of
from dsh.core.session.events import ASSISTANT_MESSAGE, STEP_START
from dsh.features.compaction import AFTER_SUMMARY, Summarising
from dsh.features.hooks.engine import PARTING, SOURCE, Engine
from dsh.features.hooks.tool_calls import ToolCalls


class Lifecycle:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._agent = agent = engine.agent
        self._is_subagent = bool(agent.session.header.parent)
        #: Hooks can also appear in the middle of a session, which does not start it again.
        self._started = agent.session.last_seq(STEP_START) >= agent.session.opened_at
        self._stop_blocks = 0
        ctx = engine.ctx.scoped(agent.id)
        self._listeners = [
            ctx.on(TURN_STOPPING, self._stopping),
            ctx.on(AFTER_SUMMARY, self._after_summary),
            *ToolCalls(engine).listen(ctx),
        ]
        agent.ctx.defer(self._end, "hooks")

    async def admit(self, step: Step, entering: list[UserMessage]) -> list[UserMessage] | Reject:
        engine = self.engine
        if step.number == 1:
            self._stop_blocks = 0
        if not self._started:
            self._started = True
            source = "resume" if self._agent.session.last_seq(STEP_START) >= 0 else "startup"
            if self._is_subagent:
                await engine.fire("SubagentStart", engine.agent_type)
            else:
                await engine.fire("SessionStart", source, {"source": source})
        for prompt in [message for message in entering if message.source == HUMAN and not self._is_subagent]:
            if engine.halt:
                break
            verdicts = await engine.fire("UserPromptSubmit", None, {"prompt": text_of(prompt.content)})
            if objections := [
                each.halt or each.objection for each in verdicts if each.decision == "block" or each.halt
            ]:
                refusal = f"The prompt was not sent: {' '.join(objections)}"
                self._agent.inbox.remove([prompt])
                if step.number == 1:
                    return Reject(refusal, "hook", keep_input=True)
                self._agent.session.notice(refusal)
                entering = [message for message in entering if message is not prompt]
        return Reject(engine.halt, "hook", keep_input=True) if engine.halt else entering

    async def before_summary(self, summarising: Summarising) -> None:
        trigger = _trigger(summarising)
        await self.engine.fire("PreCompact", trigger, {"trigger": trigger, "custom_instructions": summarising.focus})

    async def _after_summary(self, summarising: Summarising) -> None:
        trigger = _trigger(summarising)
        await self.engine.fire("PostCompact", trigger, {"trigger": trigger, "compact_summary": summarising.summary})
        if not self._is_subagent:
            await self.engine.fire("SessionStart", "compact", {"source": "compact"})

    async def _stopping(self, turn: Turn) -> None:
        engine, said = self.engine, self._agent.session.last(ASSISTANT_MESSAGE)
        last_words = text_of(said.message.content) if said else ""
        fields = {"stop_hook_active": self._stop_blocks > 0, "last_assistant_message": last_words}
        event, subject = ("SubagentStop", engine.agent_type) if self._is_subagent else ("Stop", None)
        blocks = [verdict for verdict in await engine.fire(event, subject, fields) if verdict.decision == "block"]
        if engine.halt:
            engine.inform(engine.halt)
        elif blocks and self._stop_blocks >= engine.config.max_stop_blocks:
            self._agent.session.notice(
                f"The {blocks[0].hook} has kept this turn going {self._stop_blocks} times, and is now overruled. "
                "Have it check stop_hook_active."
            )
        elif blocks:
            self._stop_blocks += 1
            for verdict in blocks:
                engine.inform(f"Carrying on, since {verdict.objection}")
                self._agent.steer(f"You are not finished: {verdict.objection}", SOURCE)

    async def _end(self) -> None:
        if self._listeners[0].undone:  # The plugin has unloaded.
            return
        for listener in self._listeners:
            listener.undo()
        if not self._is_subagent:
            await self.engine.fire("SessionEnd", "other", {"reason": "other"})
        if running := self.engine.background:
            await asyncio.wait(running, timeout=PARTING)
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)


def _trigger(summarising: Summarising) -> str:
    return "manual" if summarising.trigger == "manual" else "auto"
