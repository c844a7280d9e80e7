"""Keeps known keys out of the log, and so from the model; and keeps their placeholders out of the user's files."""

import re
from functools import partial

from cordis import Context
from dsh.core.session import SESSIONS
from dsh.core.tools import TOOLS, Call
from dsh.safety.credentials import CREDENTIALS, MASKING, PLACEHOLDER, masked_json

inject = [CREDENTIALS, SESSIONS]

#: Where each tool takes the text that it may put in a file.
_NEW_TEXT = {
    "write": "content",
    "edit": "new_string",
    "bash": "command",
    "pwsh": "command",
    "terminal_open": "command",
    "terminal_send": "text",
}
_PLACEHOLDER_START = PLACEHOLDER.partition("{}")[0]
_ANY_PLACEHOLDER = r"\w+".join(map(re.escape, PLACEHOLDER.split("{}")))


def refuse_placeholder(call: Call) -> str | None:
    text = str(call.arguments.get(_NEW_TEXT.get(call.tool.name, ""), ""))
    if _PLACEHOLDER_START in text and (found := re.search(_ANY_PLACEHOLDER, text)):
        return (
            f"{found[0]} stands for a secret that you cannot see; writing it would destroy the real value. "
            "Use `edit` on the text around it, or ask the user to change that line."
        )
    return None


def apply(ctx: Context) -> None:
    ctx[SESSIONS].redact(ctx, "credentials", partial(masked_json, ctx[CREDENTIALS].mask))
    ctx.provide(MASKING, True)
    ctx.inject([TOOLS], lambda ctx: ctx[TOOLS].guard(ctx, refuse_placeholder))
