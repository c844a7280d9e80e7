"""The hooks around a call: before it, when it needs approval, and after it."""

import msgspec
from msgspec.structs import replace

from cordis import Context, Effect, Next
from dsh.core.data import Json
from dsh.core.llm import Text
from dsh.core.tools import (
    TOOLS_EXECUTE,
    TOOLS_POST_EXECUTE,
    TOOLS_PRE_EXECUTE,
    TOOLS_RESULT,
    TOOLS_REWRITE,
    Ask,
    Call,
    Decision,
    Deny,
    Outcome,
    Result,
)
from dsh.core.ui import TerminalCard, TextCard
from dsh.features.hooks.dialects import Use
from dsh.features.hooks.engine import Engine
from dsh.safety.approval import APPROVAL_REQUEST, Answer, Asking
from dsh.safety.sandbox import GRANTS
from dsh.world.subprocess import SUBPROCESS


class _Passing(msgspec.Struct):
    use: Use
    decision: Ask | Deny | None = None
    #: Exactly the arguments that a hook has allowed.
    allowed: list[Json] = []
    began: bool = False


class ToolCalls:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._calls: dict[str, _Passing] = {}
        self._user_home = engine.ctx[SUBPROCESS].environment().get("HOME", "/nonexistent")

    def listen(self, ctx: Context) -> list[Effect]:
        return [
            ctx.on(TOOLS_REWRITE, self._before, priority=900),
            ctx.on(TOOLS_PRE_EXECUTE, self._decide, priority=900),
            ctx.on(APPROVAL_REQUEST, self._answer, priority=900),
            ctx.on(TOOLS_EXECUTE, self._execute),
            ctx.on(TOOLS_POST_EXECUTE, self._after),
            ctx.on(TOOLS_RESULT, self._forget),
        ]

    def _forget(self, outcome: Outcome) -> None:
        self._calls.pop(outcome.call.id, None)

    async def _before(self, call: Call, next: Next[Json]) -> Json:
        """PreToolUse runs once, here. Its decision waits for the next stage."""
        engine, arguments = self._engine, await next()
        use = Use(call.id, call.tool, arguments, call.agent.session.cwd, self._user_home)
        passing = self._calls[call.id] = _Passing(use)
        for verdict in await engine.fire("PreToolUse", use):
            hook = verdict.hook
            try:
                changes = use.updated(hook.dialect, verdict.updated_input or {})
            except ValueError as error:
                changes, verdict.decision, verdict.reason = {}, "block", f"a rewrite that cannot be followed: {error}."
            if verdict.decision == "block":
                passing.decision = Deny(verdict.objection)
            elif changes:
                arguments = arguments | changes
                engine.inform(f"The {hook} changed the call's {', '.join(changes)}.")
            if verdict.decision == "ask":
                passing.decision = passing.decision or Ask(f"The {hook} wants you asked. {verdict.reason}".strip())
            elif verdict.decision == "allow" and hook.dialect != "codex":  # In Codex it only goes with a rewrite.
                passing.allowed.append(use.arguments | changes)
        if engine.halt:
            passing.decision = Deny(engine.halt)
        return arguments

    async def _decide(self, call: Call, next: Next[Decision]) -> Decision:
        decision = await next()
        if not (passing := self._calls.get(call.id)):
            return decision
        passing.use = replace(passing.use, arguments=dict(call.arguments))
        ours = passing.decision
        if not ours or isinstance(decision, Deny):
            return decision
        if isinstance(ours, Deny):
            return ours
        if isinstance(decision, Ask):
            return Ask(f"{ours.reason} {decision.reason}", card=decision.card)
        return replace(ours, card=TextCard(call.tool.view(call.arguments).subject) if call.tool.view else None)

    async def _answer(self, asking: Asking, next: Next[Answer]) -> Answer:
        question = asking.question
        # A subagent's question passes here too, and a provider may have given its call the same id as ours.
        if not (passing := self._calls.get(question.call_id)) or passing.use.tool.name != question.tool:
            return await next()
        verdicts = await self._engine.fire("PermissionRequest", passing.use)
        if refusals := [verdict.objection for verdict in verdicts if verdict.decision == "block"]:
            return Answer("rejected", " ".join(refusals))
        # It is too late for a rewrite, so a yes that depends on one is no yes.
        allowed = any(verdict.decision == "allow" and not verdict.updated_input for verdict in verdicts)
        widens = question.in_person or any(rule in GRANTS or rule.startswith("env:") for rule in question.rules)
        if (allowed or passing.use.arguments in passing.allowed) and not widens and not passing.decision:
            self._engine.inform(f"A hook allowed this without asking you: {question.reason}")
            return Answer("allowed-once")
        notification = {"notification_type": "permission_prompt", "title": "dsh", "message": question.reason}
        await self._engine.fire("Notification", "permission_prompt", notification)
        return await next()

    async def _execute(self, call: Call, next: Next[Result]) -> Result:
        if passing := self._calls.get(call.id):
            passing.began = True
        return await next()

    async def _after(self, outcome: Outcome, next: Next[Result]) -> Result:
        result, passing = await next(), self._calls.get(outcome.call.id)
        if not passing or not passing.began or result.code in ("DENIED", "ABORTED"):
            return result
        use = replace(passing.use, result=result)
        if result.code or (isinstance(result.card, TerminalCard) and result.card.exit_code):
            verdicts = await self._engine.fire("PostToolUseFailure", use, {"error": result.text, "is_interrupt": False})
            verdicts += await self._engine.fire(
                "PostToolUse", use, dialects=("codex",)
            )  # Codex has one event for both.
        else:
            verdicts = await self._engine.fire("PostToolUse", use)
        for verdict in verdicts:
            output = verdict.updated_output
            if verdict.decision == "block":
                self._engine.inform(f"About that call, {verdict.objection}")
                if verdict.hook.dialect == "codex":
                    output = verdict.objection
                else:
                    self._engine.add_context(verdict.hook, f"About your {use.tool.name} call, {verdict.objection}")
            if output is not None:
                result = replace(result, content=[Text(output)])
        return result
