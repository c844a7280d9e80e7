"""What was refused because nobody could approve it, and the flags that would allow it."""

import re
import shlex
from collections.abc import Collection

from cordis import Context
from dsh.core.data import Data
from dsh.core.session import SESSION_EVENT, Logged
from dsh.core.tools import TOOLS_RESULT, Outcome
from dsh.safety.approval import APPROVAL_ASKED, APPROVAL_DECIDED, Question

_FULL_ACCESS = "danger-full-access"


class Refusal(Data):
    call_id: str
    tool: str
    reason: str
    flags: str

    def __str__(self) -> str:
        remedy = f"To allow it, add: {self.flags}" if self.flags else "It can only be approved by a person."
        if self.tool == "bash" and not self.flags:
            remedy = "No narrow rule covers it; --allow bash allows every command that your rules do not restrict."
        return f"refused {self.tool}: {self.reason} {remedy}"


def watch_refusals(ctx: Context, allowed: Collection[str]) -> list[Refusal]:
    """A list that fills as any agent, subagents included, is refused."""
    refusals: list[Refusal] = []
    asked: dict[str, Question] = {}

    def on_event(logged: Logged) -> None:
        if question := APPROVAL_ASKED.match(logged.event):
            asked[question.id] = question
        elif decided := APPROVAL_DECIDED.match(logged.event):
            question = asked.pop(decided.id)
            if decided.answer.outcome in ("unavailable", "rejected"):
                flags = " ".join(f"--allow {shlex.quote(rule)}" for rule in question.rules)
                refusals.append(Refusal(question.call_id, question.tool, question.reason, flags))

    def on_result(outcome: Outcome) -> None:
        call, result = outcome.call, outcome.result
        # A denial that names no permission, as in plan mode, is not for want of somebody to ask.
        needed = result.code == "SANDBOX_DENIED" and re.search(r'sandbox_permissions "([\w-]+)"', result.text)
        if needed and needed[1] not in allowed and _FULL_ACCESS not in allowed:
            reason = f"the sandbox does not allow writing {call.arguments.get('file_path', 'there')}."
            refusals.append(Refusal(call.id, call.tool.name, reason, f"--allow {needed[1]}"))

    ctx.on(SESSION_EVENT, on_event)
    ctx.on(TOOLS_RESULT, on_result)
    return refusals
