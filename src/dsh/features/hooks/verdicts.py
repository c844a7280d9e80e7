"""What a hook's exit code and output mean."""

from typing import Any, Literal

import msgspec

from dsh.core.data import Json
from dsh.features.hooks import Hook
from dsh.features.hooks.dialects import output_text
from dsh.features.hooks.process import Finished

MAX_TEXT = 10_000

Decision = Literal["", "allow", "ask", "block"]
_DECISIONS: dict[str, Decision] = {
    "": "", "allow": "allow", "approve": "allow", "ask": "ask", "defer": "ask", "deny": "block", "block": "block",
}  # fmt: skip
_PLAIN_TEXT_IS_CONTEXT = ("SessionStart", "SubagentStart", "UserPromptSubmit")
_CAN_BLOCK = ("UserPromptSubmit", "PreToolUse", "PostToolUse", "PostToolUseFailure", "Stop", "SubagentStop")


class Verdict(msgspec.Struct):
    hook: Hook
    decision: Decision = ""
    reason: str = ""
    #: For the model.
    context: str = ""
    #: For the user.
    message: str = ""
    #: How the hook went wrong, to follow its name.
    failure: str = ""
    #: Why the turn is to end.
    halt: str = ""
    updated_input: Json | None = None
    updated_output: str | None = None

    @property
    def objection(self) -> str:
        return f"the {self.hook} says: {self.reason or 'no.'}"


class _Permission(msgspec.Struct, rename="camel"):
    behavior: str | None = None
    message: str | None = None
    updated_input: Json | None = None


class _Specific(msgspec.Struct, rename="camel"):
    additional_context: str | None = None
    permission_decision: str | None = None
    permission_decision_reason: str | None = None
    updated_input: Json | None = None
    updated_tool_output: Any = None
    updated_mcp_output: Any = msgspec.field(default=None, name="updatedMCPToolOutput")
    decision: _Permission | None = None


class _Reply(msgspec.Struct, rename="camel"):
    carry_on: bool | None = msgspec.field(default=None, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: str | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


def judge(hook: Hook, finished: Finished) -> Verdict:
    verdict = Verdict(hook, failure=finished.mishap)
    if finished.mishap:
        return verdict
    is_context = finished.code == 0 and hook.event in _PLAIN_TEXT_IS_CONTEXT
    if finished.stdout.startswith("{"):
        try:
            _follow(verdict, msgspec.json.decode(finished.stdout, type=_Reply))
            is_context = False
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            verdict.failure = "" if is_context else f"printed JSON that cannot be used: {error}"
    if is_context:
        verdict.context = _cut(finished.stdout)
    if finished.code == 2 and (
        hook.event in _CAN_BLOCK or (hook.event, hook.dialect) == ("PermissionRequest", "codex")
    ):
        verdict.decision, verdict.reason = "block", _cut(finished.stderr) or verdict.reason
    elif finished.code:
        verdict.failure = f"failed with exit code {finished.code}: {finished.stderr[-500:]}".removesuffix(": ")
    return verdict


def _follow(verdict: Verdict, reply: _Reply) -> None:
    specific = reply.hook_specific_output or _Specific()
    permission = specific.decision or _Permission()
    word = permission.behavior or specific.permission_decision or reply.decision or ""
    if word not in _DECISIONS:
        raise ValueError(f"'{word}' is not a decision")
    verdict.decision = _DECISIONS[word]
    verdict.reason = _cut(permission.message or specific.permission_decision_reason or reply.reason)
    verdict.context, verdict.message = _cut(specific.additional_context), _cut(reply.system_message)
    verdict.updated_input = specific.updated_input or permission.updated_input
    if reply.carry_on is False:
        verdict.halt = f"The {verdict.hook} ended the turn. {_cut(reply.stop_reason)}".strip()
    output = specific.updated_mcp_output if specific.updated_tool_output is None else specific.updated_tool_output
    verdict.updated_output = None if output is None else output_text(output)
    if verdict.context and verdict.hook.event in ("Stop", "SubagentStop") and verdict.decision != "block":
        # The model can only act on it if the turn goes on.
        verdict.decision, verdict.reason, verdict.context = "block", verdict.context, ""


def _cut(text: str | None) -> str:
    return f"{text[:MAX_TEXT]}\n[cut]" if text and len(text) > MAX_TEXT else text or ""
